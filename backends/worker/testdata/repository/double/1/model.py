import json

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        x = pb.get_input_tensor_by_name(request, "x").as_numpy()
        if (x < 0).any():
            return pb.InferenceResponse(error=pb.TritonError("x is negative"))
        seen = np.full((len(x), 1), f"{x.shape} {request.request_id()} {json.loads(request.parameters())}", object)
        return pb.InferenceResponse(output_tensors=[pb.Tensor("y", x * 2), pb.Tensor("seen", seen)])
