"""Checks tutti on a GPU: its answers against the CPU's, running out of memory, and a race in fp16.

The race is through HTTP, against sentence-transformers on the same card, which has no server to pay for.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnx.parser

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import lab

sys.path.pop(0)  # or PyTorch would take the folder triton there for its compiler

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
T5 = "google/flan-t5-small"
OUTPUTS = {MINILM: "embedding", MPNET: "embedding", lab.MINILM: "embedding", CLASSIFIER: "score", T5: "text"}
TARGET = 2.0
MEBIBYTE = 1 << 20
# Takes a byte for each that its rows add up to, and returns the rows.
GREEDY = """<ir_version: 9, opset_import: ["": 19]> g (int64[N] bytes) => (int64[N] same) <int64[1] four = {4}> {
    total = ReduceSum(bytes)  count = Div(total, four)  room = ConstantOfShape(count)
    top = ReduceMax(room)  zero = Cast<to=7>(top)  same = Add(bytes, zero) }"""

Keys = dict[str, object]


class Mismatch(Exception):
    pass


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Mismatch(otherwise)


def config_for(binary: Path, model: str, keys: Keys) -> Any:
    """What tutti config writes, with more keys in the model's step. Two go elsewhere: mode and expose."""
    config = json.loads(subprocess.check_output([binary, "config", "--model", f"hf://{model}"], stderr=subprocess.PIPE))
    for ensemble in config["ensembles"].values():
        ensemble["expose"] = keys.get("expose", False)
        for step in ensemble["steps"]:
            if step["kind"] in ("onnx", "transformer", "generate"):
                step.update({key: value for key, value in keys.items() if key not in ("mode", "expose")})
            elif step["kind"] == "pool" and "mode" in keys:
                step["mode"] = keys["mode"]
    return config


def ask(server: lab.Server, output: str, texts: list[str]) -> Any:
    status, body = server.call("/predict", {"text": texts})
    expect(status == 200, f"the server answered {status}: {body[:400]!r}")
    return json.loads(body)[output]


def expect_no_fallback(server: lab.Server) -> None:
    warnings = [line for line in server.said().splitlines() if "does not work" in line]
    expect(not warnings, "\n".join(warnings))


@functools.cache
def answers(binary: Path, model: str, texts: tuple[str, ...], keys: str) -> list[Any]:
    """Of the texts in one request, and then of the first few, each from a caller of its own."""
    with lab.tutti(binary, config_for(binary, model, json.loads(keys))) as server, ThreadPoolExecutor(8) as pool:
        together = ask(server, OUTPUTS[model], list(texts))
        alone = list(pool.map(lambda text: ask(server, OUTPUTS[model], [text])[0], texts[:16]))
        expect_no_fallback(server)
        pools = OUTPUTS[model] == "embedding" and not json.loads(keys).get("expose")
        expect(("pools=" in server.said()) == pools, f"the model should {'' if pools else 'not '}pool inside its graph")
        return [*together, *alone]


def check_answers(binary: Path, model: str, keys: Keys, texts: list[str]) -> str:
    half = keys.get("precision") == "fp16" or bool(keys.get("tensorrt_fp16"))
    both: Keys = {"mode": keys["mode"]} if "mode" in keys else {}
    if model == T5:
        both, texts = {"max_new_tokens": 24}, [f"translate English to German: {text[:200]}" for text in texts[:16]]
    # Exposed tensors keep the pooling out of the model.
    want = answers(binary, model, tuple(texts), json.dumps({"device": "cpu", "expose": True} | both))
    # Without this, TensorRT rounds fp32 to TF32.
    with mock.patch.dict(os.environ, {"NVIDIA_TF32_OVERRIDE": "0"} if keys["device"] == "tensorrt" else {}):
        got = answers.__wrapped__(binary, model, tuple(texts), json.dumps(keys | both))
    if model == T5:
        same = sum(a == b for a, b in zip(got, want, strict=True))
        found = f"{same} of {len(want)} answers are the CPU's"
        expect(same >= len(want) * (0.75 if half else 1), found)
        return found
    distance, limit = np.abs(np.array(got) - np.array(want)).max(), 1e-2 if half else 1e-4
    found = f"{distance:.1e} from the CPU in fp32, limit {limit:.0e}"
    expect(distance <= limit, found)
    return found


def check_memory(binary: Path, device: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(GREEDY), f"{folder}/model.onnx")
        step: Keys = {"name": "model", "kind": "onnx", "model": f"{folder}/model.onnx", "device": device}
        ensemble = {"inputs": {"bytes": "int64"}, "outputs": {"same": "model.same"}}
        # The limit does not bind the CPU, and without one it is the card that runs out.
        limits: dict[int, Keys] = {1 << 50: {}}
        if device != "cpu":
            limits[1024 * MEBIBYTE] = {"max_device_bytes": 256 * MEBIBYTE}
        for too_many, keys in limits.items():
            with lab.tutti(binary, {"version": 1, "ensembles": {"e": ensemble | {"steps": [step | keys]}}}) as server:
                status, body = server.call("/predict", {"bytes": [too_many]})
                expect(status == 500 and b"memory" in body, f"a row of {too_many} bytes got {status}: {body[:400]!r}")
                rows = [16 * MEBIBYTE + 4 * i for i in range(32)]  # together twice the limit
                status, body = server.call("/predict", {"bytes": rows})
                expect(status == 200 and json.loads(body)["same"] == rows, f"a batch got {status}: {body[:400]!r}")
                expect(device == "cpu" or "ran out of GPU memory" in server.said(), "the log has no warning")
    return "a row that is too large fails, and the server goes on"


def race(binary: Path, device: str, texts: list[str], rounds: int) -> str:
    from sentence_transformers import SentenceTransformer  # which takes seconds

    peer = SentenceTransformer(MINILM, device="cpu" if device == "cpu" else "cuda").half()

    def peer_rate(batch_size: int) -> float:
        start = time.perf_counter()
        peer.encode(texts, batch_size=batch_size)
        return len(texts) / (time.perf_counter() - start)

    size = min(32, len(texts))
    requests = [texts[at : at + size] for at in range(0, len(texts) - size + 1, size)]
    with lab.tutti(binary, config_for(binary, MINILM, {"device": device, "precision": "fp16"})) as server:
        distance = np.abs(np.array(ask(server, "embedding", requests[0])) - peer.encode(requests[0])).max()
        expect(distance <= 1e-2, f"the embeddings are {distance:.1e} from those of sentence-transformers")
        server.load("embed", requests, 32)  # which warms it up, as the next line does the peer
        best = max((32, 128, 512), key=lambda batch_size: max(peer_rate(batch_size) for _ in range(2)))
        rates = [(server.load("embed", requests, 32)["rate"], peer_rate(best)) for _ in range(rounds)]
        expect_no_fallback(server)
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    return (
        f"{ours:.0f} texts a second, and sentence-transformers {theirs:.0f} in batches of {best}: "
        f"{ours / theirs:.2f} times, target {TARGET}"
    )


def checks(binary: Path, device: str, count: int, rounds: int) -> dict[str, Callable[[], str]]:
    cases: list[tuple[str, str, Keys]] = [("onnx", lab.MINILM, {})]
    if device == "tensorrt":
        bounded: Keys = {"tensorrt_max_axes": {"sequence_length": 512}}
        cases = [("onnx", lab.MINILM, bounded), ("onnx", lab.MINILM, bounded | {"tensorrt_fp16": True})]
    for mode in ("cls", "max", "last"):
        cases.append(("onnx", lab.MINILM, cases[0][2] | {"mode": mode}))
        cases += [("transformer", MINILM, {"precision": precision, "mode": mode}) for precision in ("fp32", "fp16")]
    for precision in ("fp32", "fp16"):
        cases += [("transformer", model, {"precision": precision}) for model in (MINILM, MPNET, CLASSIFIER)]
        if device != "tensorrt":
            cases.append(("generate", T5, {"precision": precision}))
    texts = lab.texts(1, count)
    found: dict[str, Callable[[], str]] = {}
    for kind, model, keys in cases:
        check = functools.partial(check_answers, binary, model, keys | {"device": device}, texts[:256])
        found[f"{kind} {model} {json.dumps(keys)}"] = check
    if device != "tensorrt":
        found["out of memory"] = functools.partial(check_memory, binary, device)
    return found | {"the race": functools.partial(race, binary, device, texts, rounds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True, help="the binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each entrant of the race")
    parser.add_argument("--texts", type=int, default=8192, help="how many are raced, of which 256 are compared")
    parser.add_argument("--only", default="", help="runs the checks that have this in their name")
    parser.add_argument("devices", nargs="+", choices=["cuda", "tensorrt", "cpu"])
    args = parser.parse_args()
    if min(args.rounds, args.texts) < 1:
        parser.error("--rounds and --texts must be at least 1")
    passed = failed = 0
    for device in args.devices:
        for name, check in checks(args.tutti.resolve(), device, args.texts, args.rounds).items():
            if args.only not in name:
                continue
            try:
                print(f"ok    {device}: {name}: {check()}", flush=True)
                passed += 1
            except (Mismatch, RuntimeError, OSError, subprocess.CalledProcessError) as error:
                print(f"FAIL  {device}: {name}: {error} {getattr(error, 'stderr', None) or ''}", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0 or passed == 0)


if __name__ == "__main__":
    main()
