"""Races one Triton repository under Triton, under tutti as it is, and rebound, beside tutti's native config."""

import argparse
import contextlib
import dataclasses
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import lab
import race

UNCHANGED, REBOUND, NATIVE = "tutti, unchanged", "tutti, rebound", "tutti, native"
MODELS = {
    "tokenize": {"kind": "tokenize", "tokenizer": f"hf://{lab.MINILM}/tokenizer.json", "max_length": 256},
    "encoder": {"kind": "onnx", "model": race.ONNX["model"]},
    "pool": {"kind": "pool", "mode": "mean", "normalize": True},
}


@contextlib.contextmanager
def tutti(binary: Path, ensemble: str, rebound: bool) -> Iterator[lab.Server]:
    """Serves the copy of triton_models/ that Triton gets, with the same Python and over the same protocol."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(lab.HERE / "triton_models", folder, dirs_exist_ok=True)
        for config in Path(folder).glob("*/config.pbtxt"):
            config.write_text(config.read_text().replace("$CORES", str(lab.CORES)))
        if rebound:
            started = lab.tutti(binary, {"version": 1, "repository": {"path": folder, "models": MODELS}})
        else:
            port = lab.free_port()
            flags = f"--http 127.0.0.1:{port} --grpc 127.0.0.1:0 --model-control-mode explicit --load-model {ensemble}"
            env = {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}", "PYTHONPATH": str(lab.HERE)}
            started = lab.serving([binary.resolve(), "serve", folder, *flags.split()], port, env)
        with started as server:
            yield dataclasses.replace(server, speaks_kserve=True)


@contextlib.contextmanager
def native(binary: Path) -> Iterator[lab.Server]:
    with lab.tutti(binary, race.tutti_config(race.ONNX)) as server:
        yield dataclasses.replace(server, speaks_kserve=True)


def run(name: str, binary: Path, rounds: int) -> None:
    load = dataclasses.replace(race.RACES[name], bare=())
    entrants: race.Entrants = {
        "triton": lambda: lab.triton(load.ensemble),
        UNCHANGED: lambda: tutti(binary, load.ensemble, rebound=False),
        REBOUND: lambda: tutti(binary, load.ensemble, rebound=True),
        NATIVE: lambda: native(binary),
    }
    results = race.run(load, entrants, 1, rounds)
    print()
    race.print_row(f"repository, {name}", "texts/s", "x triton", "x native", "spread %", "p50 ms", "p99 ms")
    for who, r in results.items():
        ratios = (f"{r['rate'] / results[rival]['rate']:.2f}" for rival in ("triton", NATIVE))
        race.print_row(who, f"{r['rate']:.0f}", *ratios, *(f"{r[key]:.1f}" for key in ("spread", "p50", "p99")))


def main() -> None:
    names = ["light", "online", "bulk", "single"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    parser.add_argument("--loads", nargs="+", choices=names, default=names, help="light asks ids, and the others embed")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    lab.prepare()
    for name in args.loads:
        run(name, args.tutti, args.rounds)


if __name__ == "__main__":
    main()
