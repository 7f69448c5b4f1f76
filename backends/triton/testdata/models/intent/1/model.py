from typing import Any

import numpy as np
import triton_python_backend_utils as pb

WORDS = {"billing": ("charge", "refund", "invoice"), "login": ("password", "locked")}


def fields(message: bytes, number: int) -> list[bytes]:
    """The values of one field, in a protobuf message whose fields all have a length."""
    found, at = [], 0
    while at < len(message):
        tag, size, shift, more = message[at], 0, 0, True
        while more:
            at += 1
            size, shift, more = size | (message[at] & 0x7F) << shift, shift + 7, message[at] > 0x7F
        if tag >> 3 == number:
            found.append(message[at + 1 : at + 1 + size])
        at += 1 + size
    return found


def label(example: bytes) -> bytes:
    (features,) = fields(example, 1)
    by_name = {fields(entry, 1)[0]: fields(entry, 2)[0] for entry in fields(features, 1)}
    (bytes_list,) = fields(by_name[b"utterance"], 1)
    text = fields(bytes_list, 1)[0].decode().lower()
    return next((name for name, words in WORDS.items() if any(word in text for word in words)), "other").encode()


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        examples = pb.get_input_tensor_by_name(request, "examples").as_numpy()
        labels = np.array([[label(row[0])] for row in examples], dtype=object)
        return pb.InferenceResponse([pb.Tensor("label", labels)])
