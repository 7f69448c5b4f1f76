"""Races the image steps against Pillow with NumPy, on one thread, from a file to a normalized 224x224 tensor.

Each entrant is a new process, which makes one pass to warm up and is then timed in CPU seconds, one image a call.
The photos are scikit-image's. The run fails if a tensor differs in any bit, or if a ratio for JPEG is under the goal.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import distribution, version
from pathlib import Path
from statistics import median
from typing import Any

from PIL import ExifTags, Image

HERE = Path(__file__).resolve().parent
PHOTOS = Path(str(distribution("scikit-image").locate_file("skimage/data")))
GOAL = 0.7
ONE_THREAD = {"GOMAXPROCS": "1", "OPENBLAS_NUM_THREADS": "1"}
STEPS = "decode", "resize", "normalize"


def make_sets(folder: Path) -> dict[str, tuple[int, list[Path]]]:
    """Returns each set's number of passes, and its files."""
    originals = [PHOTOS / f"{name}.png" for name in ("astronaut", "chelsea", "coffee", "motorcycle_left", "ihc")]
    photos: list[Image.Image] = [Image.open(path) for path in originals]
    numbers = itertools.count()

    def save(images: list[Image.Image], suffix: str, **options: Any) -> list[Path]:
        paths = [folder / f"{next(numbers)}.{suffix}" for _ in images]
        for image, path in zip(images, paths, strict=True):
            image.save(path, **options)
        return paths

    # Tiles keep the detail of a real photo, which an enlargement would lack.
    mosaic, sideways = Image.new("RGB", (4032, 3024)), Image.Exif()
    for corner, photo in zip(itertools.product(range(0, 4032, 450), range(0, 3024, 300)), itertools.cycle(photos)):
        mosaic.paste(photo, corner)
    sideways[ExifTags.Base.Orientation] = 6
    return {
        "JPEG, 0.25 MP": (30, save(photos, "jpg", quality=90)),
        "JPEG, as shipped": (10, sorted(PHOTOS.glob("*.jpg"))),
        "JPEG, progressive": (20, save(photos, "jpg", quality=90, progressive=True)),
        "JPEG, 12 MP": (4, save([mosaic], "jpg", quality=92)),
        "JPEG, 12 MP, turned": (4, save([mosaic], "jpg", quality=92, exif=sideways)),
        "PNG, 0.25 MP": (6, originals),
        "WebP, 0.25 MP": (6, save(photos, "webp", quality=80)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--portable", action="store_true", help="without assembly, as on other processors; no goal")
    args = parser.parse_args()
    print(f"The peer is Pillow {version('pillow')} with NumPy {version('numpy')}. Times are ms an image: tutti, peer.")
    print(f"{'':26} {'ratio':>5} {'range':>9}" + "".join(f"{name:>15}" for name in ("in all", *STEPS)) + "  tensors")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "images")
        tags = ["-tags", "purego"] if args.portable else []
        subprocess.run(["go", "build", *tags, "-o", program, "."], cwd=HERE, check=True)
        entrants = [str(program)], [sys.executable, str(HERE / "peer.py")]
        for (name, (passes, paths)), ensemble in itertools.product(make_sets(Path(folder)).items(), ("vit", "clip")):
            both: list[list[Any]] = [[], []]
            for turn in range(args.rounds):
                for i in turn % 2, 1 - turn % 2:
                    command = [*entrants[i], ensemble, str(passes), *map(str, paths)]
                    result = json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))
                    result["seconds"]["in all"] = sum(result["seconds"].values())
                    both[i].append(result)
            ratios = [peer["seconds"]["in all"] / ours["seconds"]["in all"] for ours, peer in zip(*both, strict=True)]
            equal = all(ours["digests"] == peer["digests"] for ours, peer in zip(*both, strict=True))
            line = f"{name:21} {ensemble:4} {median(ratios):5.2f} {min(ratios):.2f}-{max(ratios):.2f}"
            for step in "in all", *STEPS:
                times = (1000 * median(r["seconds"][step] for r in results) / passes / len(paths) for results in both)
                line += f"{', '.join(f'{ms:.3g}' for ms in times):>15}"
            print(line, " equal" if equal else " DIFFER", flush=True)
            failed |= not equal or (name.startswith("JPEG") and not args.portable and median(ratios) < GOAL)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
