"""Races tutti's tokenizer against the Rust library, on one thread, over text in six languages.

Every pass is the first of a new process, so no word is cached yet. Passes are timed in CPU seconds, without loading
and without turning the peer's ids into Python lists. The run fails if ids differ or a ratio is under the goal.
The scaling is tutti's on all cores against one, by the clock.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from huggingface_hub import hf_hub_download

HERE = Path(__file__).resolve().parent
FORTUNES = Path("/usr/share/games/fortunes")
GOAL = 1.0
CORES = len(os.sched_getaffinity(0))
MODELS = {
    "MiniLM (WordPiece)": "Xenova/all-MiniLM-L6-v2",
    "GPT-2 (BPE)": "openai-community/gpt2",
    "SmolLM2 (BPE)": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "T5 (Unigram)": "google-t5/t5-small",
    "XLM-R (Unigram)": "FacebookAI/xlm-roberta-base",
}


def mixed_texts(count: int) -> list[str]:
    if not all((FORTUNES / name).exists() for name in ("computers", "chinese", "cs", "de", "es", "ru")):
        sys.exit("Install Debian's fortunes, fortunes-cs, fortunes-de, fortunes-es, fortunes-ru and fortunes-zh.")
    files = (f for f in FORTUNES.rglob("*") if f.is_file() and not f.is_symlink() and f.suffix != ".dat")
    distinct = {entry.strip() for file in files for entry in file.read_text("utf-8", "replace").split("\n%\n")}
    return random.Random(1).sample(sorted(distinct - {""}), count)


def race(commands: list[list[str]], rounds: int) -> list[list[Any]]:
    """Returns the passes of each command. They take turns to go first."""
    passes: list[list[Any]] = [[] for _ in commands]
    for turn in range(rounds):
        for i in sorted(range(len(commands)), reverse=turn % 2 == 1):
            passes[i].append(json.loads(subprocess.check_output(commands[i])))
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--texts", type=int, default=20_000)
    args = parser.parse_args()
    texts = mixed_texts(args.texts)
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    print(f"{len(texts)} texts, {megabytes:.1f} MB; the peer is tokenizers {version('tokenizers')}")
    print(
        f"{'':20} {'tutti MB/s':>10} {'peer MB/s':>10} {'ratio':>6} {'range':>11} {'load ms, both':>14}  ids, scaling"
    )
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        program, corpus = Path(folder, "tokenizers"), Path(folder, "texts.json")
        corpus.write_text(json.dumps(texts))
        subprocess.run(["go", "build", "-o", program, "."], cwd=HERE, check=True)
        for name, model in MODELS.items():
            files = [hf_hub_download(model, "tokenizer.json"), str(corpus)]
            one, every = (["env", f"GOMAXPROCS={threads}", str(program), *files] for threads in (1, CORES))
            *both, wide = race([one, [sys.executable, str(HERE / "peer.py"), *files], every], args.rounds)
            scaling = median(p["wall"] for p in both[0]) / median(p["wall"] for p in wide)
            ratios = [peer["seconds"] / ours["seconds"] for ours, peer in zip(*both, strict=True)]
            wrong = max(
                sum(a != b for a, b in zip(ours["digests"], peer["digests"], strict=True))
                for ours, peer in zip(*both, strict=True)
            )
            rates = " ".join(f"{megabytes / median(p['seconds'] for p in passes):10.1f}" for passes in both)
            loads = ", ".join(f"{1000 * median(p['load'] for p in passes):.0f}" for passes in both)
            spread = f"{min(ratios):.2f}-{max(ratios):.2f}"
            verdict = f"DIFFER in {wrong} texts" if wrong else "equal"
            verdict += f", {scaling:.2f}x on {CORES} threads"
            print(f"{name:20} {rates} {median(ratios):6.2f} {spread:>11} {loads:>14}  {verdict}", flush=True)
            failed |= wrong > 0 or median(ratios) < GOAL
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
