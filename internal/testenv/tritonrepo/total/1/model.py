from typing import Any

import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, _: dict[str, str]) -> None:
        self.totals: dict[int | str, Any] = {}

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        key = request.correlation_id()
        before = 0 if request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START else self.totals[key]
        self.totals[key] = before + pb.get_input_tensor_by_name(request, "x").as_numpy()
        return pb.InferenceResponse([pb.Tensor("total", self.totals[key])])
