import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        given = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        total = given["before"] + given["x"]
        seen = np.array([[repr([sorted(given.items()), request.correlation_id(), request.flags()])]], object)
        return pb.InferenceResponse([pb.Tensor("sum", total), pb.Tensor("after", total), pb.Tensor("seen", seen)])
