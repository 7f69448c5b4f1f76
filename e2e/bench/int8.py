"""Races tutti's int8 on MiniLM against ONNX Runtime alone in fp32, and against a service that runs the quantized file.

The run fails if any of tutti's embeddings is too far from that of fp32.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import lab
import minilm
import race
import targets
from lab import Figures

PEER, FP32 = "fastapi, int8 file", "tutti, fp32"
INT8_STEPS = {
    "tutti, int8 transformer": race.TRANSFORMER | {"precision": "int8"},
    "tutti, int8 onnx": race.ONNX | {"precision": "int8"},
}
TARGET = 2.8  # of the bare runtime's rate, with AVX-512 VNNI
LEAST_COSINE = 0.99


def entrants(load: race.Race, binary: Path) -> race.Entrants:
    found: race.Entrants = {PEER: lambda: lab.fastapi(min(load.connections, lab.CORES), lab.quantized())}
    for who, step in {FP32: race.TRANSFORMER | {"precision": "fp32"}, **INT8_STEPS}.items():
        found[who] = partial(lab.tutti, binary, race.tutti_config(step))
    return found


def exact_embeddings(texts: list[str]) -> minilm.Array:
    tokenizer, model = minilm.load_tokenizer(), minilm.load_model(1)
    rows = [minilm.tokenize(tokenizer, [text]) for text in texts]
    with ThreadPoolExecutor(lab.CORES) as cores:
        return np.concatenate(list(cores.map(lambda ids: minilm.pool(minilm.encode(model, ids), ids), rows)))


def run(load: race.Race, binary: Path, seed: int, rounds: int) -> dict[str, Figures]:
    """An int8 entrant's figures include its mean and its worst cosine to fp32, over all the race's texts."""
    texts = lab.texts(seed, load.texts)
    exact = exact_embeddings(texts)
    closeness: dict[str, Figures] = {}

    def check(who: str, server: lab.Server, ensemble: str, some: list[str]) -> None:
        if who == FP32:
            race.check_answers(who, server, ensemble, some)
            return
        got = [server.ask(ensemble, texts[i : i + load.rows]) for i in range(0, len(texts), load.rows)]
        cosines = (np.concatenate(got) * exact).sum(1)
        closeness[who] = {"cosine": float(cosines.mean()), "worst": float(cosines.min())}

    results = race.run(replace(load, bare=(targets.RUNTIME,)), entrants(load, binary), seed, rounds, check)
    return {who: figures | closeness.get(who, {}) for who, figures in results.items()}


def print_results(title: str, results: dict[str, Figures]) -> None:
    print()
    race.print_row(title, "texts/s", "x peer", "x fp32", "x bare", "spread %", "cosine", "at worst")
    for who, r in results.items():
        ratios = (f"{r['rate'] / results[rival]['rate']:.2f}" for rival in (PEER, FP32, targets.RUNTIME))
        cosines = (f"{r[key]:.4f}" for key in ("cosine", "worst") if key in r)
        race.print_row(who, f"{r['rate']:.0f}", *ratios, f"{r['spread']:.1f}", *cosines)
    for who in INT8_STEPS:
        if targets.HAS_VNNI:
            ratio = results[who]["rate"] / results[targets.RUNTIME]["rate"]
            targets.print_at_least(f"{who} over {targets.RUNTIME}", ratio, TARGET)
        print(f"{who}, worst cosine: {results[who]['worst']:.4f}, which must be at least {LEAST_COSINE}", flush=True)


def main() -> None:
    names = ["online", "bulk"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--seed", type=int, default=1, help="chooses the texts")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    parser.add_argument("--loads", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    lab.prepare()
    too_far = []
    for name in args.loads:
        results = run(race.RACES[name], args.tutti, args.seed, args.rounds)
        print_results(f"int8, {name}", results)
        too_far += [f"{who} ({name})" for who in INT8_STEPS if not results[who]["worst"] >= LEAST_COSINE]
    if too_far:
        sys.exit(f"The worst cosine to fp32 is below {LEAST_COSINE}: {'; '.join(too_far)}")


if __name__ == "__main__":
    main()
