"""Runs tutti and its peers on the same texts, turn by turn, checks their answers and prints each one's median rate."""

import argparse
import contextlib
import statistics
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import bare
import lab
import minilm
import targets
from lab import Figures

Check = Callable[[str, lab.Server, str, list[str]], None]
Entrants = dict[str, Callable[[], contextlib.AbstractContextManager[lab.Server]]]

BARE = targets.RUNTIME, targets.OPENVINO
ONNX = {"name": "encoder", "kind": "onnx", "model": f"hf://{lab.MINILM}/onnx/model.onnx"}
TRANSFORMER = {"name": "encoder", "kind": "transformer", "model": "hf://sentence-transformers/all-MiniLM-L6-v2"}


@dataclass(frozen=True)
class Race:
    ensemble: str
    rows: int  # texts in a request
    connections: int
    texts: int
    seconds: float | None = None  # repeat the texts for this long, instead of sending each once
    bare: tuple[str, ...] = ()  # the runtimes that also run alone, where the load fills every core with the model
    cached: bool = False  # every text has been answered before


RACES = {
    "online": Race("embed", rows=1, connections=32, texts=512, bare=BARE),
    "bulk": Race("embed", rows=32, connections=8, texts=1024, bare=BARE),
    "single": Race("embed", rows=1, connections=1, texts=256),
    "light": Race("ids", rows=1, connections=32, texts=4096, seconds=2),
    "cached": Race("embed", rows=1, connections=32, texts=128, seconds=2, cached=True),
    "redis": Race("embed", rows=32, connections=1, texts=512),
}


def tutti_config(encoder: dict[str, str], cache: dict[str, object] | None = None) -> object:
    """One config for every race, with no tuning."""
    tokens = {"name": "tokens", "kind": "tokenize", "tokenizer": f"hf://{lab.MINILM}/tokenizer.json", "max_length": 256}
    vector = {"name": "vector", "kind": "pool", "mode": "mean", "normalize": True}
    text = {"text": "string"}
    embed = {"inputs": text, "steps": [tokens, encoder, vector], "outputs": {"embedding": "vector.embedding"}}
    ids = {"inputs": text, "steps": [tokens], "outputs": {"input_ids": "tokens.input_ids"}}
    ensembles = {"embed": {**embed, "cache": cache is not None}, "ids": ids}
    return {"version": 1, "default": "embed", "cache": cache or {}, "ensembles": ensembles}


def servers(race: Race, binary: Path | None) -> Entrants:
    found: Entrants = {"triton": lambda: lab.triton(race.ensemble, race.cached)}
    if not race.cached:
        found["fastapi"] = lambda: lab.fastapi(workers=min(race.connections, lab.CORES))
    if binary:
        found["tutti"] = lambda: lab.tutti(binary, tutti_config(ONNX, {} if race.cached else None))
    return found


def sharers(binary: Path, texts: list[str]) -> Entrants:
    @contextlib.contextmanager
    def second_gateway() -> Iterator[lab.Server]:
        """It keeps nothing in memory, so in every round each row comes from Redis, where the first one left it."""
        with lab.redis() as url:
            config = tutti_config(ONNX, {"redis": url, "max_bytes": 0})
            with lab.tutti(binary, config) as first:
                show = [str(binary.resolve()), "cache", "show", "--redis", url]
                for _ in range(10):
                    first.ask("embed", texts)
                    if str(len(texts)) in subprocess.check_output(show, text=True).split():
                        break
                else:
                    raise RuntimeError("the first gateway's answers did not reach Redis")
            with lab.tutti(binary, config) as second:
                yield second

    return {"tutti, computing": lambda: lab.tutti(binary, tutti_config(ONNX)), "tutti, from Redis": second_gateway}


def encoders(binary: Path) -> Entrants:
    return {
        "tutti, onnx": lambda: lab.tutti(binary, tutti_config(ONNX)),
        "tutti, transformer": lambda: lab.tutti(binary, tutti_config(TRANSFORMER)),
    }


def check_answers(who: str, server: lab.Server, ensemble: str, texts: list[str]) -> None:
    """Each text must get its own answer, whether it comes beside other requests or in one with them."""
    tokenizer, model = minilm.load_tokenizer(), minilm.load_model(1)
    texts = [*texts, "a very long text " * 100]
    expected = [minilm.tokenize(tokenizer, [text]) for text in texts]
    if ensemble == "embed":
        expected = [minilm.pool(minilm.encode(model, ids), ids) for ids in expected]
        np.testing.assert_allclose(np.ravel(server.ask(ensemble, texts)), np.ravel(expected), atol=1e-4, err_msg=who)
    with ThreadPoolExecutor(len(texts)) as callers:
        for got, wanted in zip(callers.map(lambda text: server.ask(ensemble, [text]), texts), expected, strict=True):
            np.testing.assert_allclose(np.ravel(got), wanted.ravel(), atol=1e-4, err_msg=who)


def run(race: Race, entrants: Entrants, seed: int, rounds: int, check: Check = check_answers) -> dict[str, Figures]:
    texts = lab.texts(seed, race.texts)
    batches = [texts[i : i + race.rows] for i in range(0, len(texts), race.rows)]
    results: dict[str, list[Figures]] = {}
    with contextlib.ExitStack() as stack:
        running = {who: stack.enter_context(start()) for who, start in entrants.items()}
        for server in running.values():
            server.load(race.ensemble, batches if race.cached else batches[: 64 // race.rows], race.connections)
        alone = {who: bare.entrant(who, texts) for who in race.bare}
        for _ in range(rounds):
            for who, server in running.items():
                results.setdefault(who, []).append(server.load(race.ensemble, batches, race.connections, race.seconds))
            for who, rate in alone.items():
                results.setdefault(who, []).append({"rate": rate()})
        for who, server in running.items():
            check(who, server, race.ensemble, texts[:24])
    return {who: summarize(runs) for who, runs in results.items()}


def summarize(runs: list[Figures]) -> Figures:
    medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    rates = [run["rate"] for run in runs]
    return medians | {"spread": 100 * (max(rates) - min(rates)) / medians["rate"]}


def footprint(binary: Path | None, seed: int) -> dict[str, Figures]:
    """Each server alone: its quickest of three starts, and its memory after the online load."""
    race, found = RACES["online"], {}
    for who, start in servers(race, binary).items():
        seconds = []
        for last in (False, False, True):
            with start() as server:
                seconds.append(server.startup_seconds)
                if last:
                    server.load(race.ensemble, [[text] for text in lab.texts(seed, race.texts)], race.connections)
                    found[who] = {"start": min(seconds), "mb": server.megabytes()}
    return found


def print_row(name: str, *cells: str) -> None:
    print(f"{name:<24}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def print_rates(title: str, results: dict[str, Figures], rival: str, rival_rate: float) -> None:
    print()
    print_row(title, "texts/s", f"x {rival}", "x bare", "spread %", "p50 ms", "p99 ms")
    for who, r in results.items():
        to_bare = f"{r['rate'] / results[targets.RUNTIME]['rate']:.2f}" if targets.RUNTIME in results else "-"
        rest = (f"{r[key]:.1f}" for key in ("spread", "p50", "p99") if key in r)
        print_row(who, f"{r['rate']:.0f}", f"{r['rate'] / rival_rate:.2f}", to_bare, *rest)


def print_against_peers(name: str, results: dict[str, Figures]) -> None:
    rates = {who: r["rate"] for who, r in results.items()}
    rates[targets.PEER] = max(rates["triton"], rates.get("fastapi", 0))
    print_rates(name, results, "peer", rates[targets.PEER])
    if "tutti" in rates:
        for rival, target in targets.RATES[name].items():
            targets.print_at_least(f"tutti over {rival}", rates["tutti"] / rates[rival], target)


def print_footprint(results: dict[str, Figures]) -> None:
    print()
    print_row("footprint", "MB", "x triton", "start s", "x triton")
    for who, r in results.items():
        memory, start = (f"{r[key] / results['triton'][key]:.2f}" for key in ("mb", "start"))
        print_row(who, f"{r['mb']:.0f}", memory, f"{r['start']:.2f}", start)
    if "tutti" in results:
        ours, theirs = results["tutti"], results["triton"]
        targets.print_at_most("tutti's memory over Triton's", ours["mb"] / theirs["mb"], targets.MEMORY)
        targets.print_at_most("tutti's start over Triton's", ours["start"] / theirs["start"], targets.START)


def main() -> None:
    names = [*RACES, "footprint", "transformer"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="+", choices=names)
    parser.add_argument("--tutti", type=Path, help="the binary; without it only the peers run")
    parser.add_argument("--seed", type=int, default=1, help="chooses the texts")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    args = parser.parse_args()
    if {"transformer", "redis"} & set(args.races) and not args.tutti:
        parser.error("the races transformer and redis need --tutti")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    lab.prepare()
    print(f"Cores: {lab.CORES}. Rounds: {args.rounds}. Rates are medians, and the peer is the faster of the two.")
    print(f"Targets are those for a processor {'with' if targets.HAS_VNNI else 'without'} AVX-512 VNNI.")
    for name in args.races:
        if name == "footprint":
            print_footprint(footprint(args.tutti, args.seed))
        elif name == "transformer":
            for load in ("online", "bulk", "single"):
                race = replace(RACES[load], bare=() if load == "single" else (targets.RUNTIME,))
                results = run(race, encoders(args.tutti), args.seed, args.rounds)
                print_rates(f"transformer, {load}", results, "onnx", results["tutti, onnx"]["rate"])
        elif name == "redis":
            entrants = sharers(args.tutti, lab.texts(args.seed, RACES[name].texts))
            results = run(RACES[name], entrants, args.seed, args.rounds)
            print_rates(name, results, "compute", results["tutti, computing"]["rate"])
        else:
            results = run(RACES[name], servers(RACES[name], args.tutti), args.seed, args.rounds)
            print_against_peers(name, results)


if __name__ == "__main__":
    main()
