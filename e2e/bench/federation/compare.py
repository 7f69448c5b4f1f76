"""Races calls through tutti's triton step against direct ones, and shared memory against inline gRPC."""

import argparse
import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
sys.path.insert(0, str(ROOT / "e2e/bench"))

import lab  # noqa: E402


def config(server: str) -> object:
    """One step, with no tuning."""
    steps = [{"name": "model", "kind": "triton", "model": "echo"}]
    echo = {"inputs": {"text": "string"}, "steps": steps, "outputs": {"echo": "model.echo"}}
    return {"version": 1, "triton": {"pool": {"servers": [server]}}, "ensembles": {"echo": echo}}


def echo(binary: Path, rounds: int) -> None:
    texts = lab.texts(1, 1024)
    with contextlib.ExitStack() as stack:
        # The lab serves the folder triton of its own directory.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (home / "triton").symlink_to(ROOT / "internal/testenv/tritonrepo")
        lab.HERE = home
        entrants = {"direct": stack.enter_context(lab.triton("echo"))}
        for scheme, port in re.findall(r"--(grpc|http)-port=(\d+)", str(entrants["direct"].process.args)):
            entrants[f"tutti, {scheme}"] = stack.enter_context(
                lab.tutti(binary, config(f"{scheme}://127.0.0.1:{port}"))
            )
        for who, server in entrants.items():
            if server.ask("echo", texts[:64]) != texts[:64]:
                raise RuntimeError(f"{who} does not return the texts")
        for callers in (1, 32):
            runs: dict[str, list[lab.Figures]] = {who: [] for who in entrants}
            for _ in range(rounds):
                for who, server in entrants.items():
                    runs[who].append(server.load("echo", [[text] for text in texts], callers, 2))
            rate, wait = (
                {who: statistics.median(r[key] for r in runs[who]) for who in runs} for key in ("rate", "p50")
            )
            print(f"\n{f'echo, {callers} at once':<24}{'calls/s':>10}{'x direct':>10}{'p50 ms':>10}{'x direct':>10}")
            for who in runs:
                rates = f"{rate[who]:>10.0f}{rate[who] / rate['direct']:>10.2f}"
                print(f"{who:<24}{rates}{wait[who]:>10.2f}{wait[who] / wait['direct']:>10.2f}", flush=True)


def image(rounds: int) -> None:
    """Runs the step without a door, where JSON would take most of the time."""
    command = ["go", "test", "-run", "^$", "-bench", "Image", "-count", str(rounds), "./backends/triton"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    millis = {
        way: statistics.median(float(ns) / 1e6 for ns in re.findall(rf"/{way}\S*\s+\d+\s+([\d.]+) ns/op", output))
        for way in ("inline", "shared")
    }
    print(f"\n{'4.9 MB over gRPC':<24}{'ms':>10}{'x faster':>10}")
    for way, took in millis.items():
        print(f"{way:<24}{took:>10.2f}{millis['inline'] / took:>10.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    echo(args.tutti, args.rounds)
    image(args.rounds)


if __name__ == "__main__":
    main()
