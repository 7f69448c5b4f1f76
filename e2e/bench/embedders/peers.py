"""sentence-transformers as it comes in fp32, and in two faster ways that a user who tunes it could find."""

import functools
import time
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from sentence_transformers import SentenceTransformer

STOCK = "sentence-transformers, fp32"


@dataclass
class Peer:
    model: SentenceTransformer
    batch_size: int = 1

    def encode(self, texts: list[str]) -> Any:
        return self.model.encode(texts, batch_size=self.batch_size)

    def rate(self, texts: list[str]) -> float:
        start = time.perf_counter()
        self.encode(texts)
        return len(texts) / (time.perf_counter() - start)

    def tune(self, texts: list[str], batch_sizes: list[int]) -> Any:
        """Tries rising batch sizes until one is slower than the one before. Returns the texts' embeddings."""
        self.batch_size = batch_sizes[0]
        self.encode(texts[:1])  # which warms the model up
        start = time.perf_counter()
        answers = self.encode(texts)
        best = len(texts) / (time.perf_counter() - start)
        for size in batch_sizes[1:]:
            rate = Peer(self.model, size).rate(texts)
            if rate < best:
                break
            self.batch_size, best = size, rate
        return answers


def multiply_in_onednn(layer: torch.nn.Linear, x: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(x, layer.weight, layer.bias, "none", [], "")


def load(name: str, max_tokens: int, cores: int) -> dict[str, Peer]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(cores)

    def model(dtype: torch.dtype) -> SentenceTransformer:
        loaded = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": dtype})
        loaded.max_seq_length = max_tokens
        return loaded

    # PyTorch leaves fp32 products to MKL, which takes slow kernels on AMD's processors.
    onednn = model(torch.float32)
    for layer in onednn.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.forward = functools.partial(multiply_in_onednn, layer)

    peers = {STOCK: Peer(model(torch.float32)), "the same, on oneDNN": Peer(onednn)}
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        peers["the same, in bf16"] = Peer(model(torch.bfloat16))
    return peers
