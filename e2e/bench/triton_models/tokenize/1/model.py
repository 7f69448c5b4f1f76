"""Texts to ids and a mask."""

from __future__ import annotations

import triton_python_backend_utils as pb

import minilm


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.tokenizer = minilm.load_tokenizer()

    def execute(self, requests: list[pb.InferenceRequest]) -> list[pb.InferenceResponse]:
        return [self.answer(request) for request in requests]

    def answer(self, request: pb.InferenceRequest) -> pb.InferenceResponse:
        texts = [text.decode() for text in pb.get_input_tensor_by_name(request, "text").as_numpy().flat]
        ids = minilm.tokenize(self.tokenizer, texts)
        return pb.InferenceResponse([pb.Tensor("input_ids", ids), pb.Tensor("attention_mask", ids.clip(0, 1))])
