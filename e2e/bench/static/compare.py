"""Races tutti run against model2vec on static embeddings, from a file of JSON lines to another.

The model is MiniLM, distilled to 256 dimensions in fp32, which is the size of potion-base-8M. The peer reads and writes
with orjson, and runs at the best of several batch sizes, in one process or in one for each core. Loading is left out
of both times. The last column is against model2vec's encode alone, which reads and writes nothing.
"""

import argparse
import functools
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import lab  # noqa: E402
import targets  # noqa: E402

MODEL = HERE.parents[2] / ".cache" / "embedder-peers" / "minilm-static"
BATCHES = [64, 256, 1024, 4096]


def distil(folder: Path) -> None:
    from model2vec.distill import distill

    distill("sentence-transformers/all-MiniLM-L6-v2", pca_dims=256, quantize_to="float32").save_pretrained(folder)


def workloads() -> dict[str, list[str]]:
    """Returns sayings of about 30 tokens, and documents of them that are near the model's limit of 512."""
    sayings = [text for text in lab.texts(1, 15_000) if len(text) < 400]
    chosen = random.Random(1)
    return {
        "short": chosen.choices(sayings, k=100_000),
        "long": ["\n".join(chosen.choices(sayings, k=14)) for _ in range(40_000)],
    }


def time_tutti(tutti: Path, config: Path, rows: Path, out: Path) -> float:
    with out.open("wb") as file:
        start = time.perf_counter()
        subprocess.run([tutti, "run", config, "--input", rows], stdout=file, stderr=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start


def time_peer(model: Path, rows: Path, *flags: object) -> float:
    return float(subprocess.check_output([sys.executable, HERE / "peer.py", model, rows, *map(str, flags)]))


def fastest(settings: list[Callable[[], float]]) -> Callable[[], float]:
    return min(settings, key=lambda run: run())


def largest_difference(ours: Path, theirs: Path) -> float:
    """Compares every hundredth line. The files must have as many."""
    with ours.open("rb") as first, theirs.open("rb") as second:
        lines = itertools.islice(zip(first, second, strict=True), 0, None, 100)
        vectors = ([json.loads(line)["embedding"] for line in pair] for pair in lines)
        return float(max(abs(a - b) for got, want in vectors for a, b in zip(got, want, strict=True)))


def race(name: str, texts: list[str], args: argparse.Namespace, folder: Path) -> float:
    """Prints one line of the table, and returns how many times as fast as the peer tutti is."""
    rows, one, ours, theirs = (folder / f"{file}.jsonl" for file in ("rows", "one", "ours", "theirs"))
    rows.write_text("".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts), encoding="utf-8")
    one.write_text('{"text": "a"}\n')
    tutti = functools.partial(time_tutti, args.tutti.resolve(), folder / "model.yaml")
    peer = functools.partial(time_peer, args.model, rows)

    def tutti_once_loaded() -> float:
        loading = min(tutti(one, ours) for _ in range(3))
        return tutti(rows, ours) - loading

    settings = [("--batch", size, "--processes", count) for size in BATCHES for count in sorted({1, lab.CORES})]
    entrants = [
        tutti_once_loaded,
        fastest([functools.partial(peer, "--output", theirs, *flags) for flags in settings]),
        fastest([functools.partial(peer, "--batch", size) for size in BATCHES]),
    ]
    rounds = [[run() for run in entrants] for _ in range(args.rounds)]
    difference = largest_difference(ours, theirs)
    if difference > 1e-4:
        sys.exit(f"On {name} texts, the answers differ by {difference:.2g}.")

    rates: list[float] = [len(texts) / median(seconds) for seconds in zip(*rounds, strict=True)]
    ratios = [rates[0] / rate for rate in rates[1:]]
    print(f"{name:<8}{rates[0]:>10.0f}{rates[1]:>12.0f}{ratios[0]:>8.2f}{rates[2]:>14.0f}{ratios[1]:>8.2f}", flush=True)
    return ratios[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", type=Path, default=MODEL, help="a model2vec folder, which is distilled if missing")
    args = parser.parse_args()
    if not args.model.exists():
        distil(args.model)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run([args.tutti, "config", "--model", args.model, "-o", folder / "model.yaml"], check=True)
        print(f"Texts a second on {lab.CORES} cores; the peer is model2vec {version('model2vec')}")
        print(f"{'':<8}{'tutti':>10}{'model2vec':>12}{'ratio':>8}{'encode alone':>14}{'ratio':>8}")
        ratios = {name: race(name, texts, args, folder) for name, texts in workloads().items()}
    for name, ratio in ratios.items():
        targets.print_at_least(f"static, {name} texts, against model2vec", ratio, targets.STATIC)


if __name__ == "__main__":
    main()
