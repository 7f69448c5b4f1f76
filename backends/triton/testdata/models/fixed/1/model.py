from typing import Any

import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        ids, types = (pb.get_input_tensor_by_name(request, n).as_numpy() for n in ("input_ids", "token_type_ids"))
        return pb.InferenceResponse([pb.Tensor("seen", ids), pb.Tensor("ids", ids + types)])
