"""Compares tutti's answers, in every family and form, with those of PyTorch in fp32 on the same card."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

import inputs
from bench import Bench, Keys, ask, expect, serve
from models import Model

# The largest error of a row, as a share of its length.
LIMITS = {"fp32": 1e-4, "auto": 5e-3, "fp16": 2e-2}
FORMS: list[Keys] = [{"precision": precision} for precision in LIMITS]
UNPACKED: Keys = {"precision": "fp16", "packed_attention": False}
POOLINGS = {
    "mean": lambda states: states.mean(0),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(0),
    "last": lambda states: states[-1],
}


def label(keys: Keys) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items())


def limit_of(bench: Bench, keys: Keys) -> float:
    """TensorRT rounds fp32 to TF32 by itself."""
    return max(LIMITS[keys["precision"]], LIMITS["auto"] if bench.device == "tensorrt" else 0)


def compare(got: list[Any], want: list[Any], limit: float, case: str) -> str:
    errors = [np.linalg.norm(np.array(a) - b) / np.linalg.norm(b) for a, b in zip(got, want, strict=True)]
    found = f"{case}: {np.max(errors):.1e} from PyTorch, limit {limit:.0e}"
    expect(bool(np.max(errors) <= limit), found)
    return found


def outputs_of(model: Model, text: str, max_length: int) -> Keys:
    ids = model.tokenizer(text, truncation=True, max_length=max_length, return_tensors="pt").input_ids
    with torch.no_grad():
        outputs = model.network(input_ids=ids.to(model.network.device))
    return {name: values[0].cpu().numpy() for name, values in outputs.items()}


def check_text(bench: Bench, model: Model, cases: list[Keys], onnx_file: Path | None = None) -> Iterator[str]:
    """A case has the keys of the model's step, and under pool the mode of a step after it."""
    texts = inputs.texts()[: 8 if bench.rehearses else 48]
    max_length = min(model.network.config.max_position_embeddings, 700 if bench.rehearses else 8192)
    max_length = 512 if max_length == 514 else max_length
    texts.append(" ".join(inputs.texts()[:400]))  # longer than any model takes
    want = [outputs_of(model, text, max_length) for text in texts]

    ensembles = {}
    for i, case in enumerate(cases):
        keys = {key: value for key, value in case.items() if key != "pool"} | {"device": bench.device}
        if onnx_file:
            keys |= {"kind": "onnx", "model": str(onnx_file), "tensorrt_max_axes": {"tokens": max_length}}
        ensembles[f"e{i}"] = model.ensemble(keys, {"mode": case["pool"]} if "pool" in case else None, max_length)
    with serve(ensembles) as server, ThreadPoolExecutor(8) as callers:
        for name, case in zip(ensembles, cases, strict=True):
            # All in one request, and then the first few, each from a caller of its own.
            together = ask(server, name, {"text": texts})
            alone = list(callers.map(ask, [server] * 8, [name] * 8, [{"text": text} for text in texts[:8]]))
            got, expected = [], []
            for output in ensembles[name]["outputs"]:
                got += together[output] + [reply[output] for reply in alone]
                expected += [
                    POOLINGS[case["pool"]](row["last_hidden_state"]) if "pool" in case else row[output]
                    for row in want + want[:8]
                ]
            yield compare(got, expected, limit_of(bench, case), label(case))


def check_images(bench: Bench, model: Model) -> Iterator[str]:
    pixels = np.random.default_rng(0).integers(-8, 9, (3, 3, 224, 224)) / 8
    with torch.no_grad():
        want = model.network(torch.tensor(pixels).float().to(bench.torch_device)).logits.cpu().numpy()
    step = {"name": "model", "kind": "transformer", "model": str(model.folder), "device": bench.device}
    ports = {"inputs": {"pixel_values": "fp32[3,224,224]"}, "outputs": {"logits": "model.logits"}}
    with serve({keys["precision"]: ports | {"steps": [step | keys]} for keys in FORMS}) as server:
        for keys in FORMS:
            got = ask(server, keys["precision"], {"pixel_values": pixels.tolist()})["logits"]
            yield compare(got, list(want), limit_of(bench, keys), label(keys))


def generator(model: Model, keys: Keys) -> Keys:
    step = {"name": "model", "kind": "generate", "model": str(model.folder)} | keys
    return {"inputs": {"input_ids": "int64[-1]"}, "steps": [step], "outputs": {"ids": "model.ids"}}


def check_generate(bench: Bench, model: Model) -> Iterator[str]:
    """PyTorch is given tutti's tokens, so one near tie does not change all that follows.

    Greedy answers of a random model soon repeat one token, so tutti draws each from its best three.
    """
    prompts = [model.tokenizer(text).input_ids[:512] for text in inputs.texts()[: 4 if bench.rehearses else 24]]
    drawing = {
        "device": bench.device,
        "temperature": 5,
        "top_k": 3,
        "seed": 1,
        "max_new_tokens": 70,
        "max_batch_size": 8,
    }

    def lag(prompt: list[int], ids: list[int]) -> float:
        """How far the worst token is below PyTorch's third best, as a share of the logits' spread."""
        given, answer = (torch.tensor([row], device=bench.torch_device) for row in (prompt, ids))
        with torch.no_grad():
            logits = model.network(input_ids=given, labels=answer).logits[0]
        return float(((logits.topk(3).values[:, 2] - logits.gather(1, answer.T)[:, 0]) / logits.std()).max())

    with serve({keys["precision"]: generator(model, drawing | keys) for keys in FORMS}) as server:
        for keys in FORMS:
            # Requests of different lengths make rows leave and join a batch under way.
            requests = [{"input_ids": p, "_parameters": {"max_new_tokens": 70 - 2 * i}} for i, p in enumerate(prompts)]
            with ThreadPoolExecutor(12) as callers:
                replies = callers.map(ask, [server] * len(prompts), [keys["precision"]] * len(prompts), requests)
                answers = [reply["ids"] for reply in replies]
            worst, limit = max(map(lag, prompts, answers)), LIMITS[keys["precision"]]
            tokens = [token for ids in answers for token in ids]
            found = f"{label(keys)}: {len(tokens)} tokens, {len(set(tokens))} distinct, the worst {worst:.1e} off"
            expect(worst <= limit, f"{found}, limit {limit:.0e}")
            yield found
