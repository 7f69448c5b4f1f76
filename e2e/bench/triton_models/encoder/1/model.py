"""The model, with one thread an instance and its rows sorted by length."""

from __future__ import annotations

import triton_python_backend_utils as pb

import minilm


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.model = minilm.load_model(threads=1)

    def execute(self, requests: list[pb.InferenceRequest]) -> list[pb.InferenceResponse]:
        return [self.answer(request) for request in requests]

    def answer(self, request: pb.InferenceRequest) -> pb.InferenceResponse:
        ids = pb.get_input_tensor_by_name(request, "input_ids").as_numpy()
        hidden = minilm.encode_sorted(self.model, ids)
        return pb.InferenceResponse([pb.Tensor("last_hidden_state", hidden)])
