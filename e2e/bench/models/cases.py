"""The models of the race, the ensembles that run them, and their requests."""

import base64
import io
import random
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from PIL import Image

import lab

LONG = 512  # tokens
PHOTOS = Path(str(distribution("scikit-image").locate_file("skimage/data")))

Keys = dict[str, Any]


@dataclass(frozen=True)
class Load:
    name: str
    requests: Callable[[int, int], list[Keys]]  # takes a seed and a count
    count: int  # requests for each core
    callers: int  # for each core
    tokens: int | None = None  # what every request must come to


@dataclass(frozen=True)
class Model:
    ensemble: Callable[[Keys], Keys]  # takes more keys for the model's step
    answer: str  # the output that the timed requests ask for
    compared: str  # the output that is held to fp32: embedding or logits
    loads: list[Load]


def text_steps(model: str, keys: Keys, **inputs: str) -> list[Keys]:
    return [
        {"name": "tokens", "kind": "tokenize", "tokenizer": model, "max_length": LONG, "inputs": inputs},
        {"name": "model", "kind": "transformer", "model": model, **keys},
    ]


def entities(keys: Keys) -> Keys:
    model = "hf://dslim/bert-base-NER"
    found = {"name": "found", "kind": "entities", "labels": f"{model}/config.json"}
    return {
        "inputs": {"text": "string"},
        "steps": [*text_steps(model, keys), found],
        "outputs": {"entities": "found.entities", "logits": "model.logits", "input_ids": "tokens.input_ids"},
    }


def reranker(keys: Keys) -> Keys:
    return {
        "inputs": {"query": "string", "passage": "string"},
        "steps": text_steps("hf://cross-encoder/ms-marco-MiniLM-L6-v2", keys, text="query", text_pair="passage"),
        "outputs": {"logits": "model.logits", "input_ids": "tokens.input_ids"},
    }


def mpnet(keys: Keys) -> Keys:
    vector = {"name": "vector", "kind": "pool", "mode": "mean", "normalize": True}
    return {
        "inputs": {"text": "string"},
        "steps": [*text_steps("hf://sentence-transformers/all-mpnet-base-v2", keys), vector],
        "outputs": {"embedding": "vector.embedding", "input_ids": "tokens.input_ids"},
    }


def vit(keys: Keys) -> Keys:
    model = "hf://google/vit-base-patch16-224"
    steps = [
        {"name": "photo", "kind": "decode_image"},
        {"name": "resized", "kind": "resize_image", "width": 224, "height": 224},
        {"name": "pixels", "kind": "normalize_image", "mean": 0.5, "std": 0.5},
        {"name": "model", "kind": "transformer", "model": model, **keys},
        {"name": "best", "kind": "classify", "labels": f"{model}/config.json"},
    ]
    return {"inputs": {"image": "bytes"}, "steps": steps, "outputs": {"label": "best.label", "logits": "model.logits"}}


def short_texts(seed: int, count: int) -> list[Keys]:
    return [{"text": text} for text in lab.texts(seed, count)]


def long_texts(seed: int, count: int) -> list[Keys]:
    """Each has as many words as the model takes tokens, so the tokenizer cuts it to that length."""
    words = " ".join(lab.texts(seed, 4096)).split()
    starts = random.Random(seed).sample(range(len(words) - LONG), count)
    return [{"text": " ".join(words[start : start + LONG])} for start in starts]


def with_queries(requests: list[Keys]) -> list[Keys]:
    """Two passages share a query, which is the start of one of them. So scores are both high and low."""
    passages = [request["text"] for request in requests]
    return [{"query": " ".join(passages[i - i % 2].split()[:6]), "passage": text} for i, text in enumerate(passages)]


def short_pairs(seed: int, count: int) -> list[Keys]:
    return with_queries(short_texts(seed, count))


def long_pairs(seed: int, count: int) -> list[Keys]:
    return with_queries(long_texts(seed, count))


def photos(seed: int, count: int) -> list[Keys]:
    """JPEG files of random parts of scikit-image's photos."""
    originals = [Image.open(PHOTOS / f"{name}.png") for name in ("astronaut", "chelsea", "coffee", "motorcycle_left")]
    chance, side, requests = random.Random(seed), 288, []
    for i in range(count):
        photo, file = originals[i % len(originals)], io.BytesIO()
        left, top = (chance.randrange(size - side) for size in photo.size)
        photo.crop((left, top, left + side, top + side)).save(file, "JPEG", quality=90)
        requests.append({"image": {"b64": base64.b64encode(file.getvalue()).decode()}})
    return requests


# A turn in fp32 takes about three seconds.
BASE_LOADS = [
    Load("short", short_texts, count=64, callers=16),
    Load(f"{LONG} tokens", long_texts, count=6, callers=3, tokens=LONG),
]
RERANKER_LOADS = [
    Load("short", short_pairs, count=320, callers=16),
    Load(f"{LONG} tokens", long_pairs, count=28, callers=3, tokens=LONG),
]
MODELS = {
    "entities": Model(entities, "entities", "logits", BASE_LOADS),
    "reranker": Model(reranker, "logits", "logits", RERANKER_LOADS),
    "mpnet": Model(mpnet, "embedding", "embedding", BASE_LOADS),
    "vit": Model(vit, "label", "logits", [Load("photos", photos, count=16, callers=4)]),
}
