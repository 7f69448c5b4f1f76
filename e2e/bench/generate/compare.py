"""Races the generate step, through HTTP, against transformers and CTranslate2, which have no server to pay for.

All run flan-t5-small greedily on every core. A peer gets the prompts of 16 callers as one batch.
CTranslate2 runs at its default settings and at the best that a short search finds, and the faster of the two counts.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import ctranslate2_settings
import jobs
import lab
from jobs import Entrant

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
    ("auto", 1, "transformers"): 2.0,
    ("auto", 1, "CTranslate2"): 1.6,
    ("auto", 16, "CTranslate2"): 1.6,
    ("int8", 1, "CTranslate2"): 1.3,
    ("int8", 16, "CTranslate2"): 1.3,
}
# By tutti's precision, that of CTranslate2. The default, auto, must give the tokens that transformers gives in fp32.
COMPUTE_TYPES = {"auto": "float32", "int8": "int8"}
# By callers, their prompts.
LOADS = {1: PROMPTS[::4], 16: PROMPTS}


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

        def run(prompts: list[str], callers: int, limit: int) -> tuple[list[list[int]], float]:
            assert limit == LIMIT, "the config sets the limit"
            with ThreadPoolExecutor(callers) as pool:
                start = time.perf_counter()
                ids = list(pool.map(lambda prompt: server.ask("write", [prompt])[0], prompts))
                return ids, time.perf_counter() - start

        yield run


@contextlib.contextmanager
def ctranslate2(model: ctranslate2_settings.Model, callers: int) -> Iterator[dict[str, Entrant]]:
    """At its default settings, and at the best for that many callers if those are others."""
    both = dict.fromkeys([ctranslate2_settings.Settings(), ctranslate2_settings.tune(model, PROMPTS[:callers])])
    with contextlib.ExitStack() as stack:
        yield {f"CTranslate2, {settings}": stack.enter_context(model.start(settings)) for settings in both}


def race(entrants: dict[str, Entrant], untimed: set[str], precision: str, callers: int, rounds: int) -> None:
    prompts = LOADS[callers]
    answers = {who: run(prompts, callers, LIMIT)[0] for who, run in entrants.items()}  # which also warms them up
    if precision == "auto" and answers["tutti"] != answers["transformers"]:
        raise RuntimeError("tutti's answers are not those of transformers")
    rates: dict[str, list[float]] = {who: [] for who in entrants if who not in untimed}
    for _ in range(rounds):
        for who in rates:
            time.sleep(0.3)  # the threads of the entrant before may still spin
            ids, seconds = entrants[who](prompts, callers, LIMIT)
            rates[who].append(sum(map(len, ids)) / seconds)
    rate = {who: statistics.median(rates[who]) for who in rates}
    faster = max((who for who in rate if who.startswith("CTranslate2")), key=lambda who: rate[who])
    title = f"generate in {precision} against {COMPUTE_TYPES[precision]}, {callers} at once"
    print(f"\n{title:<48}{'tokens':>10}{'tokens/s':>10}{'tutti is':>10}{'target':>10}")
    for who in rate:
        tokens = sum(map(len, answers[who]))
        target = TARGETS.get((precision, callers, "CTranslate2" if who == faster else who), "")
        print(f"{who:<48}{tokens:>10}{rate[who]:>10.0f}{rate['tutti'] / rate[who]:>10.2f}{target:>10}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant")
    parser.add_argument("--precisions", nargs="+", choices=list(COMPUTE_TYPES), default=list(COMPUTE_TYPES))
    parser.add_argument("--untimed-transformers", action="store_true", help="only check answers against transformers")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    untimed = {"transformers"} if args.untimed_transformers else set()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, jobs.HERE / "ctranslate2_convert.py", MODEL, folder], check=True)
        for precision in args.precisions:
            model = ctranslate2_settings.Model(folder, COMPUTE_TYPES[precision])
            with contextlib.ExitStack() as stack:
                entrants = {"tutti": stack.enter_context(tutti(args.tutti, precision))}
                if precision == "auto":
                    entrants["transformers"] = stack.enter_context(jobs.peer("transformers_peer.py", [MODEL], {}))
                for callers in LOADS:
                    with ctranslate2(model, callers) as tuned:
                        race(entrants | tuned, untimed, precision, callers, args.rounds)


if __name__ == "__main__":
    main()
