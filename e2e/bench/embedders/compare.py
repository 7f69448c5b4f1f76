"""Races ModernBERT-base and SmolLM2 as embedders, through HTTP, against sentence-transformers, which has no server.

tutti has the config that `tutti config` writes. Each peer has every core, and its best batch size.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import peers

import lab

MODELS = {"modernbert": "answerdotai/ModernBERT-base", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
MAX_TOKENS = 2048
# The most that 1 minus the cosine may be, between tutti's answer and that of the peer in fp32.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Load:
    name: str
    texts: list[str]
    # How tutti is asked.
    rows: int
    callers: int
    # Among these, a peer takes its best.
    batch_sizes: list[int]
    # The least that tutti's rate should be of the stock peer's, with AVX-512 VNNI.
    target: float


def loads(seed: int) -> list[Load]:
    joined = 100  # which comes to more than MAX_TOKENS
    texts = lab.texts(seed, (128 + joined) * lab.CORES)
    short, rest = texts[: 128 * lab.CORES], texts[128 * lab.CORES :]
    long = [" ".join(rest[first : first + joined]) for first in range(0, len(rest), joined)]
    return [
        Load("short texts", short, rows=16, callers=2 * lab.CORES, batch_sizes=[4, 8, 16, 32], target=4.0),
        Load(f"{MAX_TOKENS} tokens", long, rows=1, callers=lab.CORES, batch_sizes=[1, 2], target=3.0),
    ]


def config(binary: Path, model: str) -> Any:
    written = json.loads(subprocess.check_output([binary, "config", "--model", f"hf://{model}"]))
    for ensemble in written["ensembles"].values():
        for step in ensemble["steps"]:
            if step["kind"] == "tokenize":
                step["max_length"] = MAX_TOKENS
            if step["kind"] == "transformer":
                step["device"] = "cpu"
    return written


def worst_distance(got: Any, want: Any) -> float:
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    cosines = (got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1)
    return float(1 - cosines.min())


def race(title: str, server: lab.Server, rivals: dict[str, peers.Peer], load: Load, rounds: int) -> None:
    batches = [load.texts[first : first + load.rows] for first in range(0, len(load.texts), load.rows)]
    answers = {who: peer.tune(load.texts, load.batch_sizes) for who, peer in rivals.items()}
    answers["tutti"] = [row for batch in batches for row in server.ask("embed", batch)]
    distances = {who: worst_distance(got, answers[peers.STOCK]) for who, got in answers.items()}
    if not distances["tutti"] <= TOLERANCE:
        sys.exit(f"{title}: 1 minus the cosine to the peer's answer is {distances['tutti']:.2g}")

    rates: dict[str, list[float]] = {who: [] for who in ["tutti", *rivals]}
    for _ in range(rounds):
        time.sleep(0.3)  # the threads of the entrant before may still spin
        rates["tutti"].append(server.load("embed", batches, load.callers)["rate"])
        for who, peer in rivals.items():
            rates[who].append(peer.rate(load.texts))

    rate = {who: statistics.median(turns) for who, turns in rates.items()}
    print(f"\n{title:<32}{'batch':>8}{'texts/s':>10}{'tutti is':>10}{'target':>8}{'1 - cosine':>12}")
    for who in rate:
        batch = rivals[who].batch_size if who in rivals else ""
        target = load.target if who == peers.STOCK else ""
        ratio = rate["tutti"] / rate[who]
        print(f"{who:<32}{batch:>8}{rate[who]:>10.2f}{ratio:>10.2f}{target:>8}{distances[who]:>12.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--seed", type=int, default=1, help="chooses the texts")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    print(f"\nCores: {lab.CORES}. Rounds: {args.rounds}. The targets need AVX-512 VNNI.")
    for name in args.models:
        rivals = peers.load(MODELS[name], MAX_TOKENS, lab.CORES)
        with lab.tutti(args.tutti, config(args.tutti, MODELS[name])) as server:
            for load in loads(args.seed):
                race(f"{name}, {load.name}", server, rivals, load, args.rounds)


if __name__ == "__main__":
    main()
