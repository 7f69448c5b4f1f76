"""Prints cases for the image steps, with what OpenCV and NumPy make of them. Records are in Data JSON."""

import base64
import json

import cv2
import numpy as np

rng = np.random.default_rng(1)
cases = []
F = np.float32
TYPES = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "FLOAT16", "uint8": "UINT8", "int32": "INT32"}
RED, BLUE, LIME = (255, 0, 0), (0, 0, 255), (0, 255, 0)


def noise(width, height, channels=3):
    return rng.integers(0, 256, (height, width, channels), dtype=np.uint8)


def image(rgb):
    order = {1: [0], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[rgb.shape[2]]
    return {"@ImageFormat": "PNG", "@ImageData": base64.b64encode(cv2.imencode(".png", rgb[..., order])[1]).decode()}


def array(a):
    data = base64.b64encode(a.tobytes()).decode()
    return {"@NDArrayType": TYPES[a.dtype.name], "@NDArrayShape": a.shape, "@NDArrayDataBase64": data}


def box(x1, y1, x2, y2, **more):
    return {"@x1": float(x1), "@x2": float(x2), "@y1": float(y1), "@y2": float(y2), **more}


def case(name, kind, fields, given, want, tolerance=0):
    cases.append({"name": name, "step": {"@type": kind, **fields}, "in": given, "out": want, "tolerance": tolerance})


def planes(rgb):
    return rgb.transpose(2, 0, 1)[None].astype(F)


def convert(name, rgb, want, tolerance=0, **config):
    case(name, "IMAGE_TO_NDARRAY", {"config": config}, {"x": image(rgb)}, {"x": array(want)}, tolerance)


wide, tall = noise(40, 20), noise(21, 38)

convert("defaults", wide, planes(wide))
convert("crop of a wide image", wide, planes(cv2.resize(wide[:, 7:33], (12, 9))), width=12, height=9)
convert("crop of a tall image", tall, planes(cv2.resize(tall[8:29], (32, 32))), width=32, height=32)
convert("one side", wide, planes(wide[:, 15:25]), width=10)
size = {"width": 8, "height": 8}
convert("stretch", tall, planes(cv2.resize(tall, (8, 8))), aspectRatioHandling="STRETCH", **size)
for name, rgb, pads in ("wide", wide, [(10, 10), (0, 0)]), ("tall", tall, [(0, 0), (8, 9)]):
    padded = cv2.resize(np.pad(rgb, [*pads, (0, 0)]), (8, 8))
    convert("padding of a " + name + " image", rgb, planes(padded), aspectRatioHandling="PAD", **size)
last = {"format": "CHANNELS_LAST", "includeMinibatchDim": False}
convert("BGR bytes", wide, wide[..., ::-1], channelLayout="BGR", dataType="UINT8", **last)
luma = cv2.cvtColor(wide, cv2.COLOR_RGB2GRAY)[..., None]
convert("luma", wide, planes(luma), tolerance=1, channelLayout="GRAYSCALE")
convert("a grey file as grey", luma, planes(luma), channelLayout="GRAYSCALE")
convert("a grey file as RGB", luma, planes(luma.repeat(3, 2)))
clear = noise(5, 4, 4)
convert("alpha is dropped", clear, planes(clear[..., :3]))

x, mean, std = wide.astype(F), [10.5, 120, 200], [2, 57.1, 30]
for kind, fields, want in [
    ("NONE", {}, x),
    ("SCALE", {}, x / F(127.5) - 1),
    ("SCALE", {"maxValue": 100}, x / 50 - 1),
    ("SCALE_01", {}, x / 255),
    ("SUBTRACT_MEAN", {"meanRgb": mean}, x - F(mean)),
    ("STANDARDIZE", {"meanRgb": mean, "stdRgb": std}, (x - F(mean)) / F(std)),
    ("INCEPTION", {}, (x / 255 - F(0.5)) * 2),
    ("VGG_SUBTRACT_MEAN", {}, x - F([123.68, 116.779, 103.939])),
    ("IMAGE_NET", {}, (x / 255 - F([0.485, 0.456, 0.406])) / F([0.229, 0.224, 0.225])),
]:
    convert(kind, wide, planes(want), normalization={"type": kind, **fields})
    convert(
        kind + " in BGR", wide, want[..., ::-1], normalization={"type": kind, **fields}, channelLayout="BGR", **last
    )
for dtype in np.float64, np.float16, np.int32:
    want = planes(x - F(mean)).astype(dtype)
    shift = {"type": "SUBTRACT_MEAN", "meanRgb": mean}
    convert(want.dtype.name, wide, want, dataType=TYPES[want.dtype.name], normalization=shift)

small = [planes(cv2.resize(rgb, (8, 8))) for rgb in (wide, tall)]
for handling, images, want in [
    ("FIRST", [wide, tall], array(small[0])),
    ("LIST_OUT", [wide, tall], [array(a) for a in small]),
    ("BATCH", [wide, tall], array(np.concatenate(small))),
    ("BATCH", [], array(small[0][:0])),
    ("FIRST", [], array(small[0][:0])),
]:
    fields = {"config": {"listHandling": handling, "aspectRatioHandling": "STRETCH", **size}, "keys": ["x"]}
    case(handling, "IMAGE_TO_NDARRAY", fields, {"n": 1, "x": [image(i) for i in images]}, {"x": want, "n": 1})
fields = {"config": {"listHandling": "BATCH", "includeMinibatchDim": False}}
case("a batch of one", "IMAGE_TO_NDARRAY", fields, {"x": [image(wide)]}, {"x": array(planes(wide))})
both = {"a": image(wide), "n": 1, "b": image(tall)}
fields = {"keys": ["b"], "outputNames": ["n"]}
case("chosen keys", "IMAGE_TO_NDARRAY", fields, both, {"n": array(planes(tall)), "a": image(wide)})
origin = {"in_name": "a", "out_name": "a", "image_height": 20, "image_width": 40, "crop_region": box(0.25, 0, 0.75, 1)}
fields = {"keys": ["a"], "config": {"width": 20}, "metadata": True, "metadataKey": "m", "keepOtherValues": False}
case("metadata", "IMAGE_TO_NDARRAY", fields, both, {"a": array(planes(wide[:, 10:30])), "@Metadata": {"m": origin}})
origin = {"in_name": ["a", "b"], "out_name": ["a", "b"], "image_height": [20, 38], "image_width": [40, 21]}
meta = {"@ImageToNDArrayStepMetadata": {**origin, "crop_region": [box(0, 0, 1, 1)] * 2}}
want = {"a": array(planes(wide)), "b": array(planes(tall)), "n": 1, "@Metadata": meta}
case("metadata of two", "IMAGE_TO_NDARRAY", {"metadata": True}, both, want)

square = {"imageToNDArrayConfig": size}
one = {"n": 1, "i": image(wide), "b": box(0.25, 0.25, 0.5, 0.75)}
for name, fields, want in [
    ("a box", {}, {"i": image(wide[5:15, 10:20]), "n": 1}),
    ("its aspect", {"aspectRatio": 2, "outputName": "o", "keepOtherFields": False}, {"o": image(wide[5:15, 5:25])}),
    ("resized", {"resizeW": 7, "resizeH": 15}, {"i": image(cv2.resize(wide[5:15, 10:20], (7, 15))), "n": 1}),
    ("after a crop", square, {"i": image(wide[5:15, 15:20]), "n": 1}),
]:
    case(name, "EXTRACT_BOUNDING_BOX", fields, one, want)
listed = [{"@cx": 0.5, "@cy": 0.5, "@w": 0.1, "@h": 1.0}, box(1, 1, 0.5, 0.5), box(0.015, 0, 0.13, 0.1)]
want = {"i": [image(wide[:, 18:22]), image(wide[10:, 20:]), image(wide[:2, 1:6])]}
case("a list", "EXTRACT_BOUNDING_BOX", {}, {"i": image(wide), "b": listed}, want)
case("no boxes", "EXTRACT_BOUNDING_BOX", {"bboxName": "b"}, {"i": image(wide), "b": []}, {"i": []})


def outlined(rgb, *rectangles, thickness=1):
    out = rgb.copy()
    for rectangle, color in rectangles:
        cv2.rectangle(out, rectangle, color, thickness)
    return {"i": image(out)}


case("a box", "DRAW_BOUNDING_BOX", {}, one, outlined(wide, ((10, 5, 10, 10), LIME)))
case("thick", "DRAW_BOUNDING_BOX", {"lineThickness": 2}, one, outlined(wide, ((10, 5, 10, 10), LIME), thickness=2))
listed = [box(0.07, 0.13, 0.5, 0.6, label="cat"), box(0.75, -0.5, 1.5, 0.5, label="dog")]
fields = {"classColors": {"cat": "#FF8000"}, "color": "rgb(1,2,3)"}
want = outlined(wide, ((2, 2, 17, 9), (255, 128, 0)), ((30, -10, 30, 20), (1, 2, 3)))
case("colours", "DRAW_BOUNDING_BOX", fields, {"i": image(wide), "b": listed}, want)
want = outlined(wide, ((15, 5, 5, 10), LIME), ((10, 0, 20, 20), BLUE))
case("after a crop", "DRAW_BOUNDING_BOX", {"drawCropRegion": True, **square}, one, want)
for scale, side, (w, h) in [
    ("AT_LEAST", 40, (80, 40)),
    ("AT_LEAST", 10, (40, 20)),
    ("AT_MOST", 24, (24, 12)),
    ("AT_MOST", 99, (40, 20)),
]:
    want = outlined(cv2.resize(wide, (w, h)), ((w // 4, h // 4, w // 4, h // 2), LIME))
    case(scale, "DRAW_BOUNDING_BOX", {"scale": scale, "resizeW": side, "resizeH": side}, one, want)


def grid(name, verb, corners, fields, want, kept):
    """Adds a case for the step that is sent its corners, and one for that with fixed ones."""
    given = {"i": image(wide), "p": [{"@Coords": [float(x), float(y)]} for x, y in corners]}
    want = {**given, **want} if kept else want
    case(name, verb + "_GRID", fields, given, want)
    case(name, verb + "_FIXED_GRID", {"points": [{"coords": c} for c in corners], **fields}, given, want)


whole, slanted = [(0, 0), (1, 0), (0, 1), (1, 1)], [(4, 2), (32, 4), (2, 16), (38, 18)]
want = {"crops": [image(wide[y : y + 10, x : x + 13]) for y in (0, 10) for x in (0, 13, 26)]}
grid("upright", "CROP", whole, {"gridX": 3, "gridY": 2}, want, kept=False)
two = {"gridX": 2, "gridY": 1, "coordsArePixels": True}
want = {"c": [image(wide[2:17, 2:20]), image(wide[3:18, 18:38])]}
want["b"] = [box(0.05, 0.1, 0.5, 0.85), box(0.45, 0.15, 0.95, 0.9)]
fields = {"outputName": "c", "boundingBoxName": "b", "keepOtherFields": True, **two}
grid("slanted", "CROP", slanted, fields, want, kept=True)
want = {"crops": [image(wide[:, :30]), image(wide[:, 10:])]}
grid("grown and clipped", "CROP", whole, {"gridX": 2, "gridY": 1, "aspectRatio": 2}, want, kept=False)

drawn = wide.copy()
for a, b in (0, 1), (0, 2), (1, 3), (2, 3):
    cv2.line(drawn, slanted[a], slanted[b], BLUE)
cv2.line(drawn, (18, 3), (20, 17), RED)
cv2.line(drawn, (3, 9), (35, 11), RED)
fields = {**two, "gridY": 2, "borderColor": "blue", "gridColor": "red"}
grid("slanted", "DRAW", slanted, fields, {"i": image(drawn)}, kept=True)
drawn = wide.copy()
cv2.rectangle(drawn, (10, 5), (30, 15), LIME, 2)
cv2.line(drawn, (20, 5), (20, 15), LIME, 2)
inner = [(0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.75, 0.75)]
grid("thick", "DRAW", inner, {"gridX": 2, "gridY": 1, "borderThickness": 2}, {"i": image(drawn)}, kept=True)


def java_colors(count):
    """The generator that the specification of java.util.Random gives, with the seed 12345."""
    state, draws = 12345 ^ 0x5DEECE66D, []
    for _ in range(3 * count):
        state = (state * 0x5DEECE66D + 11) % (1 << 48)
        draws.append((state >> 17) % 255)
    return np.array(draws, np.uint8).reshape(count, 3)


palette = java_colors(50)
palette[:2] = RED, BLUE
classes = rng.integers(0, 50, (20, 40), dtype=np.int32)
masked = {"segmentArray": "s", "classColors": ["red", "blue"]}
given = {"s": array(classes[None]), "i": image(wide)}
case("colours alone", "DRAW_SEGMENTATION", masked, given, {"image": image(palette[classes])})
blend = np.where(classes[..., None] == 1, wide, 0.25 * palette[classes] + 0.75 * wide).astype(np.uint8)
fields = {"image": "i", "opacity": 0.25, "backgroundClass": 1, "outputName": "o", **masked}
case("blended", "DRAW_SEGMENTATION", fields, given, {"o": image(blend)})
for name, fields, coarse, columns in (
    ("enlarged", {}, classes[:5, :10], 0),
    ("after a crop", square, classes[:5, :5], 10),
):
    blend, part = wide.copy(), np.s_[:, columns : 40 - columns]
    blend[part] = 0.5 * palette[coarse].repeat(4, 0).repeat(4, 1) + 0.5 * wide[part]
    given = {"s": [coarse.tolist()], "i": image(wide)}
    case(name, "DRAW_SEGMENTATION", {"image": "i", **masked, **fields}, given, {"image": image(blend)})

print(json.dumps(cases))
