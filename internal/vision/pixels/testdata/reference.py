"""Writes files and what Pillow and OpenCV make of them to a folder, with cases.json that lists them."""

import io
import itertools
import json
import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

FOLDER, PHOTOS = Path(sys.argv[1]), Path(sys.argv[2])
RANDOM = np.random.default_rng(1)
CAT = Image.open(PHOTOS / "chelsea.png").convert("RGB")
FACE = CAT.resize((75, 53))
NUMBERS = itertools.count()
CASES = {"decode": [], "resize": []}


def store(data):
    path = FOLDER / str(next(NUMBERS))
    path.write_bytes(data)
    return str(path)


def pixels(image):
    array = np.atleast_3d(np.asarray(image))
    return {"shape": array.shape, "path": store(array.tobytes())}


def noise(width, height, channels=3):
    return Image.fromarray(RANDOM.integers(0, 256, (height, width, channels)[: 2 + (channels > 1)], dtype=np.uint8))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def by_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def decodes(name, data, *ways):
    """Each way is one of Decode's options, beside the default."""
    stored, path = Image.open(io.BytesIO(data)), store(data)
    image = ImageOps.exif_transpose(stored)

    def on_background():
        back, rgba = Image.new("RGB", image.size, (250, 128, 3)), image.convert("RGBA")
        back.paste(rgba, mask=rgba)
        return back

    answers = {
        "rgb": lambda: image.convert("RGB"),
        "gray": lambda: image.convert("RGB").convert("L"),
        "bgr": lambda: by_opencv(data),
        "stored": lambda: stored.convert("RGB"),
        "background": on_background,
    }
    for way in ways or ["rgb"]:
        CASES["decode"].append({"name": f"{name} {way}", "path": path, "way": way, "want": pixels(answers[way]())})


def without_tables(data):
    while (at := data.find(b"\xff\xc4", 0, data.index(b"\xff\xda"))) >= 0:
        data = data[:at] + data[at + 2 + int.from_bytes(data[at + 2 : at + 4]) :]
    return data


def jpegs():
    for name in "rocket.jpg", "retina.jpg":
        decodes(name, (PHOTOS / name).read_bytes())
    sizes = (1, 1), (2, 3), (4, 4), (5, 2), (16, 16), (17, 33), (70, 9)
    for sampling, progressive in itertools.product(("444", "422", "420", "440", "411"), (0, 1)):
        factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
        for image, quality, restart in [(FACE, 75, 0), (FACE, 100, 3), (FACE, 5, 1)] + [
            (noise(*s), 95, 0) for s in sizes
        ]:
            options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor, cv2.IMWRITE_JPEG_PROGRESSIVE, progressive]
            options += [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, restart]
            data = cv2.imencode(".jpg", np.asarray(image), options)[1].tobytes()
            decodes(f"jpeg {sampling} {image.size} q{quality} progressive={progressive}", data, "rgb", "bgr")
    for progressive in False, True:
        decodes("jpeg cat", saved(CAT, "JPEG", quality=90, optimize=True, progressive=progressive), "rgb", "gray")
        decodes("jpeg grey", saved(FACE.convert("L"), "JPEG", progressive=progressive), "rgb", "gray", "bgr")
        decodes("jpeg grey 2x2", saved(FACE.convert("L"), "JPEG", progressive=progressive, subsampling=2))
        cmyk = saved(Image.merge("CMYK", noise(20, 19, 4).split()), "JPEG", progressive=progressive)
        decodes("jpeg cmyk", cmyk)
        transform = cmyk.index(b"Adobe") + 11
        decodes("jpeg ycck", cmyk[:transform] + b"\2" + cmyk[transform + 1 :])
    plain = saved(FACE, "JPEG")
    decodes("jpeg rgb", saved(FACE, "JPEG", keep_rgb=True))
    decodes("jpeg 16-bit tables", saved(FACE, "JPEG", qtables=[[2] * 32 + [300] * 32]))
    decodes("jpeg with no tables", without_tables(plain))
    decodes("jpeg with a tail", plain + b"a phone's video")
    decodes("jpeg with junk", plain.replace(b"\xff\xdb", b"\0\0\xff\xff\xdb", 1))
    decodes("jpeg of two pictures", saved(FACE, "MPO", save_all=True, append_images=[noise(9, 9)]))


def orientations():
    for turn, kind in itertools.product(range(10), ("JPEG", "PNG", "WEBP")):
        exif = Image.Exif()
        exif.endian = "<>"[turn % 2]
        exif[0x010F], exif[0x0112] = "maker", turn
        decodes(f"{kind} turned {turn}", saved(FACE, kind, exif=exif), "rgb", "gray", "stored")


def interlaced_png(array):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    passes = (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)
    rows = b"".join(b"\0" + row.tobytes() for x, y, dx, dy in passes for row in array[y::dy, x::dx])
    header = struct.pack(">IIBBBBB", array.shape[1], array.shape[0], 8, 2, 0, 0, 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def others():
    every = "rgb", "gray", "background"
    clear, palette = noise(21, 14, 4), FACE.quantize(200)
    for mode in "1", "L", "LA", "RGB", "RGBA":
        decodes(f"png {mode}", saved(clear.convert(mode), "PNG"), *every, "bgr")
    decodes("png palette", saved(palette, "PNG"), *every)
    decodes("png 2 bits", saved(FACE.quantize(4), "PNG", bits=2), *every)
    decodes("png palette with alpha", saved(palette, "PNG", transparency=bytes(range(150))), *every)
    decodes("png colour key", saved(FACE, "PNG", transparency=FACE.getpixel((3, 3))), *every)
    decodes("png interlaced", interlaced_png(np.asarray(FACE)))
    decodes("png animated", saved(FACE, "PNG", save_all=True, append_images=[noise(*FACE.size)]))
    for channels in 1, 3, 4:  # Pillow clips 16 bits of grey, and does not scale them.
        deep = cv2.imencode(".png", RANDOM.integers(0, 65536, (9, 11, channels), dtype=np.uint16))[1].tobytes()
        decodes(f"png 16 bits {channels}", deep, "bgr", *(every if channels > 1 else ()))
    for mode in "1", "L", "P", "RGB", "RGBA":
        decodes(f"bmp {mode}", saved(clear.convert(mode), "BMP"))
    decodes("gif", (PHOTOS / "no_time_for_that_tiny.gif").read_bytes(), *every)
    decodes("gif interlaced", saved(palette, "GIF", interlace=True))
    for options in {}, {"transparency": 7}:
        data = saved(palette, "GIF", comment=b"a comment", **options)
        decodes(f"gif {options}", data, *every)
        decodes(f"gif on a larger canvas {options}", data[:6] + struct.pack("<HH", 80, 60) + data[10:], *every)
    spot = Image.new("RGBA", (40, 30))
    spot.paste(clear, (6, 4))
    for lossless in False, True:
        for image in FACE, clear, noise(1, 1), noise(16, 18):
            decodes(f"webp {image.size} lossless={lossless}", saved(image, "WEBP", lossless=lossless), *every, "bgr")
        for image in FACE, spot:
            data = saved(image, "WEBP", lossless=lossless, save_all=True, append_images=[noise(*image.size, 4)])
            decodes(f"webp animated {image.mode} lossless={lossless}", data, *every)


def resizes():
    pillow = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4, "hamming": 5}
    opencv = {"nearest": 0, "linear": 1, "cubic": 2, "area": 3}
    jobs = [(CAT, (224, 224)), (FACE, (224, 160)), (noise(64, 48), (32, 24)), (noise(63, 48, 1), (21, 12))]
    jobs += [
        (noise(64, 48, 1), (32, 24)),
        (noise(40, 30), (40, 11)),
        (noise(40, 30), (13, 30)),
        (noise(49, 98), (1, 2)),
    ]
    for i in range(int(sys.argv[3])):
        width, height, *size = (int(2 ** RANDOM.uniform(0, 7.5)) for _ in range(4))
        jobs.append((noise(width, height, 1 if i % 3 == 0 else 3), tuple(size)))
    for image, size in jobs:
        given, array = pixels(image), np.asarray(image)
        answers = {f"pillow {name}": image.resize(size, number) for name, number in pillow.items()}
        answers |= {f"opencv {name}": cv2.resize(array, size, interpolation=number) for name, number in opencv.items()}
        CASES["resize"] += [{"way": way, "given": given, "want": pixels(answer)} for way, answer in answers.items()]


jpegs()
orientations()
others()
resizes()
(FOLDER / "cases.json").write_text(json.dumps(CASES))
