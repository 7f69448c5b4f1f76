"""The embedding pipeline in Python, as every peer runs it."""

import os
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime
import tokenizers

Array = npt.NDArray[Any]

MAX_TOKENS = 256


def load_tokenizer() -> tokenizers.CompiledTokenizer:
    tokenizer = tokenizers.Tokenizer.from_file(os.environ["RACE_TOKENIZER"])
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(MAX_TOKENS)
    return tokenizer.compile()


def load_model(threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(os.environ["RACE_MODEL"], options)


def tokenize(tokenizer: tokenizers.CompiledTokenizer, texts: list[str]) -> Array:
    """Ids padded with 0, which no text produces."""
    return pad([tokenizer.encode(text).ids for text in texts])


def pad(rows: list[list[int]]) -> Array:
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row)] = row
    return ids


def inputs(ids: Array) -> dict[str, Array]:
    return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def encode(model: onnxruntime.InferenceSession, ids: Array) -> Array:
    hidden: Array = model.run(None, inputs(ids))[0]
    return hidden


def encode_sorted(model: onnxruntime.InferenceSession, ids: Array, budget: int = 256) -> Array:
    """As encode, in groups of like length, so that little padding is computed."""
    if len(ids) == 1:
        return encode(model, ids)
    lengths = (ids != 0).sum(1)
    hidden = np.zeros((*ids.shape, 384), np.float32)
    for group in groups(lengths, budget):
        longest = lengths[group[-1]]
        hidden[group, :longest] = encode(model, ids[group, :longest])
    return hidden


def groups(lengths: Array, budget: int) -> list[list[int]]:
    """Row numbers from short to long, cut into groups whose padded size is within the budget of tokens."""
    found: list[list[int]] = [[]]
    for row in np.argsort(lengths):
        if found[-1] and (len(found[-1]) + 1) * lengths[row] > budget:
            found.append([])
        found[-1].append(row)
    return found


def pool(hidden: Array, ids: Array) -> Array:
    sums = ((ids != 0).astype(np.float32)[:, None, :] @ hidden)[:, 0]
    embeddings: Array = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return embeddings
