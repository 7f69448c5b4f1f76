"""Embeds a file of JSON lines with model2vec, as tutti run does, and prints the seconds that took after loading."""

import argparse
import itertools
import multiprocessing
import os
import time
from collections.abc import Iterator
from pathlib import Path

import orjson
from model2vec import StaticModel

OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
model: StaticModel


def batches(path: Path, size: int) -> Iterator[list[bytes]]:
    with path.open("rb") as lines:
        while batch := list(itertools.islice(lines, size)):
            yield batch


def texts_of(lines: list[bytes]) -> list[str]:
    return [orjson.loads(line)["text"] for line in lines]


def answer(lines: list[bytes]) -> bytes:
    return b"".join([orjson.dumps({"embedding": vector}, option=OPTIONS) for vector in model.encode(texts_of(lines))])


def time_file(rows: Path, out: Path, size: int, processes: int) -> float:
    with multiprocessing.get_context("fork").Pool(processes) as pool, out.open("wb") as file:
        start = time.perf_counter()
        file.writelines((pool.imap if processes > 1 else map)(answer, batches(rows, size)))
        file.flush()
        return time.perf_counter() - start


def time_encode(rows: Path, size: int) -> float:
    texts = [texts_of(batch) for batch in batches(rows, size)]
    start = time.perf_counter()
    for batch in texts:
        model.encode(batch)
    return time.perf_counter() - start


def main() -> None:
    global model
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--output", type=Path, help="without it, only encode is timed, on texts that are in memory")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--processes", type=int, default=1, help="of one thread each; a single process uses all cores")
    args = parser.parse_args()
    if args.processes > 1:
        os.environ["RAYON_NUM_THREADS"] = "1"
    model = StaticModel.from_pretrained(args.model)
    _ = model.rust_tokenizer  # which finishes the loading, and starts no thread that a fork would lose
    if args.output:
        print(time_file(args.rows, args.output, args.batch, args.processes))
    else:
        print(time_encode(args.rows, args.batch))


if __name__ == "__main__":
    main()
