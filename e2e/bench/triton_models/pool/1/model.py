"""Hidden states to one unit vector a text."""

from __future__ import annotations

import triton_python_backend_utils as pb

import minilm


class TritonPythonModel:
    def execute(self, requests: list[pb.InferenceRequest]) -> list[pb.InferenceResponse]:
        return [self.answer(request) for request in requests]

    def answer(self, request: pb.InferenceRequest) -> pb.InferenceResponse:
        hidden = pb.get_input_tensor_by_name(request, "last_hidden_state").as_numpy()
        mask = pb.get_input_tensor_by_name(request, "attention_mask").as_numpy()
        return pb.InferenceResponse([pb.Tensor("embedding", minilm.pool(hidden, mask))])
