"""Gives its input back, with the shape that it came in. With the input copies, the batch is doubled."""

from __future__ import annotations

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[pb.InferenceRequest]) -> list[pb.InferenceResponse]:
        return [self.answer(request) for request in requests]

    def answer(self, request: pb.InferenceRequest) -> pb.InferenceResponse:
        x = pb.get_input_tensor_by_name(request, "x").as_numpy()
        y = x if pb.get_input_tensor_by_name(request, "copies") is None else np.concatenate([x, x])
        return pb.InferenceResponse([pb.Tensor("y", y), pb.Tensor("seen", np.array(x.shape, np.int32))])
