"""Runs the model.onnx beside this file, for a Triton that has no ONNX Runtime backend."""

from __future__ import annotations

from pathlib import Path

import onnxruntime
import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        # The demo's servers share one machine, so an idle thread must not hold a core.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"), options)

    def execute(self, requests: list[pb.InferenceRequest]) -> list[pb.InferenceResponse]:
        return [self.answer(request) for request in requests]

    def answer(self, request: pb.InferenceRequest) -> pb.InferenceResponse:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        (hidden,) = self.session.run(["last_hidden_state"], inputs)
        return pb.InferenceResponse([pb.Tensor("last_hidden_state", hidden)])
