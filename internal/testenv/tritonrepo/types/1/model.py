from typing import Any

import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        return pb.InferenceResponse([pb.Tensor(f"{x.name()}_OUT", x.as_numpy()) for x in request.inputs()])
