from typing import Any

import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        texts = [pb.get_input_tensor_by_name(request, "text").as_numpy() for request in requests]
        if any(b"bad" in batch.flatten().tolist() for batch in texts):
            raise ValueError("a text is bad")
        return [pb.InferenceResponse([pb.Tensor("echo", batch)]) for batch in texts]
