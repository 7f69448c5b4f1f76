import os
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, _: dict[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(os.environ["ENCODER_ONNX"], options)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        feeds = {x.name(): x.as_numpy().astype(np.int64) for x in request.inputs()}
        (hidden,) = self.session.run(["last_hidden_state"], feeds)
        return pb.InferenceResponse([pb.Tensor("last_hidden_state", hidden)])
