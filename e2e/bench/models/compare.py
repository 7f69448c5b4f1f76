"""Races tutti at its default precision against itself with precision: fp32, over HTTP, on four kinds of model.

The two answer a third of the requests first, and the run fails if their answers are too far apart.
"""

import argparse
import contextlib
import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import closeness
import lab
from cases import MODELS, Keys, Load, Model

PATH = "/predict/model"
PRECISIONS: dict[str, Keys] = {"default": {}, "fp32": {"precision": "fp32"}}
TARGET = 1.7  # of the rate in fp32, with AVX-512 VNNI


def answers(server: lab.Server, model: Model, load: Load, requests: list[Keys]) -> list[Any]:
    def ask(request: Keys) -> Any:
        status, body = server.call(PATH, request)
        if status != 200:
            raise RuntimeError(f"the server answered {status}: {body[:200]!r}")
        reply = json.loads(body)
        if load.tokens and len(reply["input_ids"]) != load.tokens:
            raise RuntimeError(f"a request has {len(reply['input_ids'])} tokens, and not {load.tokens}")
        return reply[model.compared]

    with ThreadPoolExecutor(load.callers * lab.CORES) as callers:
        return list(callers.map(ask, requests))


def print_row(name: str, *cells: str, remark: str) -> None:
    print(f"{name:<24}" + "".join(f"{cell:>10}" for cell in cells) + f"  {remark}", flush=True)


def race(title: str, servers: dict[str, lab.Server], model: Model, load: Load, seed: int, rounds: int) -> None:
    requests = load.requests(seed, load.count * lab.CORES)
    # This also warms the servers up.
    got = {who: answers(server, model, load, requests[::3]) for who, server in servers.items()}
    difference = closeness.BY_OUTPUT[model.compared](got["default"], got["fp32"])
    if not difference.allowed:
        sys.exit(f"{title}: the default precision is too far from fp32: {difference.worst}")

    timed = [request | {"_outputs": [model.answer]} for request in requests]
    rates: dict[str, list[float]] = {who: [] for who in servers}
    for _ in range(rounds):
        for who, server in servers.items():
            rates[who].append(server.post_all(PATH, timed, load.callers * lab.CORES)["rate"])
    default, fp32 = (statistics.median(rates[who]) for who in PRECISIONS)
    spread = max((max(turns) - min(turns)) / statistics.median(turns) for turns in rates.values())
    cells = f"{default:.1f}", f"{fp32:.1f}", f"{default / fp32:.2f}", str(TARGET), f"{100 * spread:.1f}"
    print_row(title, *cells, remark=difference.worst)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--seed", type=int, default=1, help="chooses the inputs")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    print(f"\nCores: {lab.CORES}. Rounds: {args.rounds}. Rates are requests a second. The target needs AVX-512 VNNI.")
    print_row("models", *PRECISIONS, "x fp32", "target", "spread %", remark="worst difference")
    for name in args.models:
        model = MODELS[name]
        with contextlib.ExitStack() as stack:
            servers = {}
            for who, keys in PRECISIONS.items():
                config = {"version": 1, "ensembles": {"model": model.ensemble(keys | {"device": "cpu"})}}
                servers[who] = stack.enter_context(lab.tutti(args.tutti, config))
            for load in model.loads:
                race(f"{name}, {load.name}", servers, model, load, args.seed, args.rounds)


if __name__ == "__main__":
    main()
