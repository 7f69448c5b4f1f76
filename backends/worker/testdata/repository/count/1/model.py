import threading

import numpy as np
import triton_python_backend_utils as pb

FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def count(sender, n, mode):
    for i in range(n):
        response = pb.InferenceResponse([pb.Tensor("i", np.array([i], np.int32))])
        sender.send(response, FINAL if mode == b"last" and i == n - 1 else 0)
    if mode != b"last":
        sender.send(flags=FINAL)


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            n, mode = (pb.get_input_tensor_by_name(request, name).as_numpy()[0] for name in ("n", "mode"))
            if mode == b"thread":
                threading.Thread(target=count, args=(request.get_response_sender(), n, mode)).start()
            else:
                count(request.get_response_sender(), n, mode)
