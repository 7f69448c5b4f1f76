"""Prepares some photos in the usual ways, with Pillow, OpenCV and NumPy, and prints the SHA-256 of each tensor."""

import hashlib
import json
import sys

import cv2
import numpy as np
from PIL import Image

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def shortest(image, edge, resample):
    long = int(edge * max(image.size) / min(image.size))
    return image.resize((edge, long) if image.width <= image.height else (long, edge), resample)


def centre(image, size, rounding):
    left, top = (rounding((side - size) / 2) for side in image.size)
    return np.asarray(image.crop((left, top, left + size, top + size)))


def prepare(path):
    image, bgr = Image.open(path).convert("RGB"), cv2.imread(path)
    rescaled = (np.asarray(image.resize((224, 224), Image.BILINEAR)).astype(np.float64) * (1 / 255)).astype(np.float32)
    yield ((rescaled - np.float32(0.5)) / np.float32(0.5)).transpose(2, 0, 1)
    cropped = centre(shortest(image, 256, Image.BILINEAR), 224, round)
    yield ((cropped.astype(np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)
    cropped = centre(shortest(image, 101, Image.BICUBIC), 100, int)
    yield ((cropped.astype(np.float32) / 255 - MEAN) / STD).astype(np.float16)
    yield cv2.resize(bgr, (120, 90)).astype(np.float32) - np.float32([103.939, 116.779, 123.68])
    scale = min(160 / image.width, 160 / image.height)
    width, height = round(image.width * scale), round(image.height * scale)
    left, top = (160 - width) // 2, (160 - height) // 2
    scaled = cv2.resize(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), (width, height))
    bars = top, 160 - height - top, left, 160 - width - left
    yield cv2.copyMakeBorder(scaled, *bars, cv2.BORDER_CONSTANT, value=(114,) * 3).transpose(2, 0, 1)
    yield np.asarray(image.convert("L").resize((28, 28), Image.LANCZOS)).astype(np.float32) / 255
    yield np.asarray(image.resize((400, image.height), Image.BICUBIC).resize((400, 20), Image.BICUBIC))


json.dump(
    [[hashlib.sha256(array.tobytes()).hexdigest() for array in prepare(path)] for path in sys.argv[1:]], sys.stdout
)
