"""Measures how far the answers at the default precision are from those in fp32."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float64]

MOST_COSINE_DISTANCE = 1e-6
MOST_PROBABILITY_DIFFERENCE = 1e-3
NEAR_TIE = 1e-3  # between the probabilities of two labels in fp32


@dataclass(frozen=True)
class Difference:
    worst: str  # in words
    allowed: bool


def of_embeddings(got: list[Any], exact: list[Any]) -> Difference:
    a, b = np.array(got, np.float64), np.array(exact, np.float64)
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    distance = (1 - cosines).max()
    return Difference(f"1 - cosine {distance:.1e}", bool(distance <= MOST_COSINE_DISTANCE))


def probabilities(answers: list[Any]) -> Array:
    """A row for each answer, or for each of its tokens. A lone logit is that of yes, against 0 for no."""
    logits = np.concatenate([np.atleast_2d(np.array(answer, np.float64)) for answer in answers])
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    powers = np.exp(logits - logits.max(1, keepdims=True))
    shares: Array = powers / powers.sum(1, keepdims=True)
    return shares


def of_logits(got: list[Any], exact: list[Any]) -> Difference:
    a, b = probabilities(got), probabilities(exact)
    difference = np.abs(a - b).max()
    behind_best = b.max(1) - b[np.arange(len(b)), a.argmax(1)]
    changed = int((behind_best > NEAR_TIE).sum())
    allowed = bool(difference <= MOST_PROBABILITY_DIFFERENCE) and changed == 0
    return Difference(f"probability {difference:.1e}, {changed} of {len(b)} labels", allowed)


BY_OUTPUT = {"embedding": of_embeddings, "logits": of_logits}
