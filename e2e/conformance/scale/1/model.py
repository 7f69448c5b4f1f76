from typing import Any

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.factor = int(args["model_version"])

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        x = pb.get_input_tensor_by_name(request, "x").as_numpy()
        seen = np.array([f"{x.shape} {request.request_id()}"], object)
        return pb.InferenceResponse([pb.Tensor("y", self.factor * x), pb.Tensor("seen", seen)])
