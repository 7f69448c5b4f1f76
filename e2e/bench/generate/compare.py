"""Races the generate step, through HTTP, against transformers and CTranslate2, which have no server to pay for.

All run flan-t5-small greedily on every core. A peer gets the prompts of 16 callers as one batch.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import lab  # noqa: E402

MODEL = "google/flan-t5-small"
LIMIT = 64
# Each answer runs to the limit, so a peer's batch stays full.
PROMPTS = [
    f"translate English to French: The old {thing} was closed on {day} after engineers found cracks in it. "
    "The council said that a ferry would run every twenty minutes until the repairs are finished in spring. "
    "Shop owners on the east bank fear that they will lose the customers who used to walk across, "
    "and have asked for lower rents."
    for thing in ("bridge", "tunnel", "road over the river", "railway")
    for day in ("Monday", "Friday", "the first day of the holidays", "the last day of May")
]
# By precision, callers and peer, the least that tutti's rate should be of that peer's.
TARGETS = {
    ("fp32", 1, "transformers"): 2.0,
    ("fp32", 1, "CTranslate2"): 1.0,
    ("fp32", 16, "CTranslate2"): 1.0,
    ("int8", 1, "CTranslate2"): 0.8,
    ("int8", 16, "CTranslate2"): 0.8,
}
PEERS = {"fp32": ["transformers", "CTranslate2"], "int8": ["CTranslate2"]}

# Takes prompts and how many to have under way at once, and returns their answers and the seconds that they took.
Entrant = Callable[[list[str], int], tuple[list[list[int]], float]]


@contextlib.contextmanager
def tutti(binary: Path, precision: str) -> Iterator[Entrant]:
    keys = {"max_new_tokens": LIMIT, "device": "cpu", "precision": precision}
    steps = [
        {"name": "tokens", "kind": "tokenize", "tokenizer": f"hf://{MODEL}"},
        {"name": "model", "kind": "generate", "model": f"hf://{MODEL}", **keys},
        {"name": "answer", "kind": "detokenize", "tokenizer": f"hf://{MODEL}"},
    ]
    ensemble = {"inputs": {"text": "string"}, "steps": steps, "outputs": {"ids": "model.ids", "text": "answer.text"}}
    with lab.tutti(binary, {"version": 1, "ensembles": {"write": ensemble}}) as server:

        def run(prompts: list[str], callers: int) -> tuple[list[list[int]], float]:
            with ThreadPoolExecutor(callers) as pool:
                start = time.perf_counter()
                ids = list(pool.map(lambda prompt: server.ask("write", [prompt])[0], prompts))
                return ids, time.perf_counter() - start

        yield run


@contextlib.contextmanager
def peer(name: str, precision: str) -> Iterator[Entrant]:
    command = [sys.executable, str(HERE / "peer.py"), name, MODEL, precision]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(prompts: list[str], rows: int) -> tuple[list[list[int]], float]:
            assert process.stdin and process.stdout
            print(json.dumps({"prompts": prompts, "rows": rows, "limit": LIMIT}), file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"{name} has stopped")
            reply = json.loads(line)
            return reply["ids"], reply["seconds"]

        yield run


def race(entrants: dict[str, Entrant], precision: str, prompts: list[str], callers: int, rounds: int) -> None:
    answers = {who: run(prompts, callers)[0] for who, run in entrants.items()}  # which also warms them up
    if precision == "fp32" and answers["tutti"] != answers["transformers"]:
        raise RuntimeError("tutti's answers are not those of transformers")
    rates: dict[str, list[float]] = {who: [] for who in entrants}
    for _ in range(rounds):
        for who, run in entrants.items():
            time.sleep(0.3)  # the threads of the entrant before may still spin
            ids, seconds = run(prompts, callers)
            rates[who].append(sum(map(len, ids)) / seconds)
    rate = {who: statistics.median(rates[who]) for who in rates}
    title = f"generate in {precision}, {callers} at once"
    print(f"\n{title:<32}{'tokens':>10}{'tokens/s':>10}{'tutti is':>10}{'target':>10}")
    for who in rate:
        tokens, target = sum(map(len, answers[who])), TARGETS.get((precision, callers, who), "")
        print(f"{who:<32}{tokens:>10}{rate[who]:>10.0f}{rate['tutti'] / rate[who]:>10.2f}{target:>10}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    for precision, peers in PEERS.items():
        with contextlib.ExitStack() as stack:
            entrants = {"tutti": stack.enter_context(tutti(args.tutti, precision))}
            for name in peers:
                entrants[name] = stack.enter_context(peer(name, precision))
            race(entrants, precision, PROMPTS[::4], 1, args.rounds)
            race(entrants, precision, PROMPTS, 16, args.rounds)


if __name__ == "__main__":
    main()
