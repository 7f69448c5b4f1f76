from typing import Any

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        shapes = (request.inputs()[0].shape() for request in requests)
        return [pb.InferenceResponse([pb.Tensor("version", np.full(shape, 1, np.int32))]) for shape in shapes]
