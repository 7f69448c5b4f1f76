"""Answers with OpenCV's suppression and drawing, for the jobs on standard input."""

import base64
import json
import sys

import cv2
import numpy as np


def suppress(job):
    rects = [(b["X1"], b["Y1"], b["X2"] - b["X1"], b["Y2"] - b["Y1"]) for b in job["Found"]]
    scores, classes = ([b[key] for b in job["Found"]] for key in ("Score", "Class"))
    if job["Across"]:
        return [int(i) for i in cv2.dnn.NMSBoxes(rects, scores, 0, job["Overlap"])]
    return [int(i) for i in cv2.dnn.NMSBoxesBatched(rects, scores, classes, 0, job["Overlap"])]


def draw(job):
    image = np.zeros((job["Side"], job["Side"], 3), np.uint8)
    (x1, y1), (x2, y2) = ((job[end]["X"], job[end]["Y"]) for end in "AB")
    if job["Box"]:
        cv2.rectangle(image, (x1, y1), (x2 - 1, y2 - 1), (0, 255, 0), job["Thickness"])
    else:
        cv2.line(image, (x1, y1), (x2, y2), (0, 255, 0), job["Thickness"])
    return base64.b64encode(image.tobytes()).decode()


json.dump([suppress(job) if "Found" in job else draw(job) for job in json.load(sys.stdin)], sys.stdout)
