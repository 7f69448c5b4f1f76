"""Does what main.go does, with Pillow and NumPy. It makes no copy that it can do without."""

import hashlib
import io
import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

SIZE = 224
MOMENTS = {
    "vit": np.array([[0.5] * 3] * 2, np.float32).reshape(2, 3, 1, 1),
    "clip": np.array([[0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758]], np.float32).reshape(2, 3, 1, 1),
}


def prepare(ensemble: str, file: bytes, lap: Callable[[str], None]) -> NDArray[np.float32]:
    image: Image.Image = Image.open(io.BytesIO(file))
    ImageOps.exif_transpose(image, in_place=True)  # This also decodes it.
    if image.mode != "RGB":
        image = image.convert("RGB")
    lap("decode")
    if ensemble == "vit":
        image = image.resize((SIZE, SIZE), Image.Resampling.BILINEAR)
        lap("resize")
    else:
        width, height = (SIZE * side // min(image.size) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BICUBIC)
        lap("resize")
        left, top = (width - SIZE) // 2, (height - SIZE) // 2
        image = image.crop((left, top, left + SIZE, top + SIZE))
        lap("crop")
    values = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
    values /= 255
    values -= MOMENTS[ensemble][0]
    values /= MOMENTS[ensemble][1]
    lap("normalize")
    return values


def main(ensemble: str, passes: str, *paths: str) -> None:
    files = [Path(path).read_bytes() for path in paths]
    digests = [hashlib.sha256(prepare(ensemble, file, lambda _: None).tobytes()).hexdigest() for file in files]
    seconds: dict[str, float] = defaultdict(float)
    last = time.process_time()

    def lap(step: str) -> None:
        nonlocal last
        now = time.process_time()
        seconds[step], last = seconds[step] + now - last, now

    for file in files * int(passes):
        prepare(ensemble, file, lap)
    json.dump({"seconds": seconds, "digests": digests}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
