"""Gives the bytes of each text, padded to the longest of its request, as a tokenizer on a server does."""

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        texts = pb.get_input_tensor_by_name(request, "text").as_numpy().ravel()
        longest = max(map(len, texts))
        codes = np.array([list(text.ljust(longest, b"\0")) for text in texts], np.int64)
        return pb.InferenceResponse([pb.Tensor("codes", codes)])
