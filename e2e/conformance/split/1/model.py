from typing import Any

import numpy as np
import triton_python_backend_utils as pb

FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            texts = pb.get_input_tensor_by_name(request, "text").as_numpy()
            self.answer(request.get_response_sender(), np.array([text.split(b" ") for text in texts[:, 0]], object))

    def answer(self, sender: Any, words: Any) -> None:
        for i in range(words.shape[1]):
            word = words[:, i : i + 1].copy()
            if b"fail" in word:
                sender.send(pb.InferenceResponse(error=pb.TritonError("failed as asked")), flags=FINAL)
                return
            outputs = [pb.Tensor("word", word), pb.Tensor("length", np.vectorize(len)(word).astype(np.int32))]
            sender.send(pb.InferenceResponse(outputs), flags=FINAL if i == words.shape[1] - 1 else 0)
