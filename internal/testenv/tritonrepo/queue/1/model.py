import time
from typing import Any

import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        ms = pb.get_input_tensor_by_name(request, "ms").as_numpy()
        time.sleep(ms.item() / 1000)
        return pb.InferenceResponse([pb.Tensor("slept", ms)])
