from typing import Any

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            sender = request.get_response_sender()
            for i in range(pb.get_input_tensor_by_name(request, "n").as_numpy().item()):
                sender.send(pb.InferenceResponse([pb.Tensor("i", np.array([i], dtype=np.int32))]))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
