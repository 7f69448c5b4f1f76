import json
import time
from typing import Any

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        parameters = json.loads(request.parameters())
        time.sleep(parameters.get("sleep", 0) / 1000)
        if parameters.get("fail"):
            return pb.InferenceResponse(error=pb.TritonError("failed as asked"))
        x = pb.get_input_tensor_by_name(request, "x").as_numpy()
        echoed = np.full((len(x), 1), request.parameters().encode(), dtype=object)
        outputs = {"y": 2 * x, "sum": x.sum(axis=1, keepdims=True), "parameters": echoed}
        return pb.InferenceResponse([pb.Tensor(name, value) for name, value in outputs.items()])
