"""Checks tutti on a GPU: its answers against PyTorch's, its limits, and its speed. It needs no network.

It runs from the folder that pack makes. A check that fails makes it exit with 1; a missed target of speed does not.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
import transformers

import answers
import lab
import limits
import models
import sharing
import speed
from answers import FORMS, POOLINGS, UNPACKED
from bench import Bench, Keys, Mismatch

Checks = dict[str, Callable[[], Iterator[str]]]


def pooled(cases: list[Keys], mode: str = "mean") -> list[Keys]:
    return [case | {"pool": mode} for case in cases]


def exact_checks(bench: Bench, made: dict[str, models.Model]) -> Checks:
    """These may run side by side."""
    fp32, _, fp16 = FORMS
    other_modes = [mode for mode in POOLINGS if mode != "mean"]
    cases = {
        "minilm": [*pooled([*FORMS, UNPACKED]), fp32, fp16],
        "bert": pooled(FORMS),
        "distilbert": FORMS,
        "roberta": FORMS,
        "xlm-roberta": FORMS,
        "mpnet": pooled([*FORMS, UNPACKED]),
    }
    cases["minilm"] += [case for mode in other_modes for case in pooled([fp32, fp16], mode)]
    if torch.cuda.device_count() > 1:
        cases["minilm"] += pooled([fp16 | {"device_ids": list(range(torch.cuda.device_count()))}])
    if bench.device != "tensorrt":
        cases = {"modernbert": pooled([*FORMS, UNPACKED]), "modernbert-outliers": FORMS} | cases
    checks: Checks = {name: partial(answers.check_text, bench, made[name], cases[name]) for name in cases}

    exported = pooled(FORMS[:2]) + [case for mode in other_modes for case in pooled([fp32], mode)]
    checks["onnx"] = partial(answers.check_text, bench, made["minilm"], exported, models.export(made["minilm"]))
    checks["vit"] = partial(answers.check_images, bench, made["vit"])
    checks["lookups"] = partial(limits.check_lookups, bench)
    if bench.device != "tensorrt":
        checks["generate"] = partial(answers.check_generate, bench, made["flan-t5"])
        checks["memory"] = partial(limits.check_memory, bench)
        checks["repository"] = partial(limits.check_repository, bench)
    if bench.device == "cuda":
        checks["memory of models"] = partial(limits.check_memory_of_models, bench, made["minilm"], made["flan-t5"])
    return checks


def races(bench: Bench, made: dict[str, models.Model]) -> Checks:
    """Each of these needs the host to itself."""
    checks: Checks = {
        "race minilm": partial(speed.race, bench, made["minilm"], short=True, long=False),
        "race bert": partial(speed.race, bench, made["bert"], short=True, long=True),
    }
    if bench.device != "tensorrt":
        checks["race modernbert"] = partial(speed.race, bench, made["modernbert"], short=False, long=True)
        checks["race generate"] = partial(speed.race_generate, bench, made["flan-t5"])
        if shutil.which("tritonserver"):
            checks["shared memory"] = partial(sharing.check, bench)
        else:
            print("skip  shared memory: there is no tritonserver on PATH")
    return checks


def passes(name: str, check: Callable[[], Iterator[str]]) -> bool:
    try:
        for line in check():
            print(f"ok    {name}: {line}\n", end="")
    except Exception as error:  # of one check, which must not end the others
        print(f"FAIL  {name}: {error if isinstance(error, Mismatch) else traceback.format_exc(-3)}\n", end="")
        return False
    return True


def run(bench: Bench, only: str) -> list[bool]:
    made = {name: models.make(bench, name) for name in models.RECIPES}
    with ThreadPoolExecutor(max(1, lab.CORES // 2)) as pool:
        checks = exact_checks(bench, made).items()
        started = [pool.submit(passes, name, check) for name, check in checks if only in name]
    results = [check.result() for check in started]
    return results + [passes(name, check) for name, check in races(bench, made).items() if only in name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant of a race")
    parser.add_argument("--only", default="", help="runs the checks that have this in their name")
    parser.add_argument("devices", nargs="*", default=["cuda"], help="cuda, tensorrt, or cpu to try the checks")
    args = parser.parse_args()
    if args.rounds < 1 or not set(args.devices) <= {"cuda", "tensorrt", "cpu"}:
        parser.error("expected at least one round, and the devices cuda, tensorrt or cpu")
    if args.devices != ["cpu"] and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU: to try the checks themselves, name the device cpu")

    # tutti looks for NVIDIA's libraries among the packages of the python3 on PATH, and runs Python models with it.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    torch.backends.cudnn.allow_tf32 = False
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{card}, {lab.CORES} cores, PyTorch {torch.__version__}, transformers {transformers.__version__}")

    start, results = time.monotonic(), []
    for device in args.devices:
        with tempfile.TemporaryDirectory() as folder:
            results += run(Bench(device, Path(folder), args.rounds), args.only)
    print(f"{results.count(True)} passed, {results.count(False)} failed, in {time.monotonic() - start:.0f} s")
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
