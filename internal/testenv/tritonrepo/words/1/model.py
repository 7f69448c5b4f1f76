import json
import re
import threading
import time
from typing import Any

import numpy as np
import triton_python_backend_utils as pb

FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL


class TritonPythonModel:
    cancelled = 0

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy().item() for tensor in request.inputs()}
            arguments = request.get_response_sender(), inputs, json.loads(request.parameters())
            threading.Thread(target=self.answer, args=arguments, daemon=True).start()

    def pieces(self, inputs: dict[str, Any], parameters: dict[str, Any]) -> list[bytes]:
        text = inputs.pop("text_input")
        if parameters.pop("report", False):
            report = {"parameters": parameters, "inputs": inputs} if text else self.cancelled
            return [json.dumps(report, sort_keys=True, default=bytes.decode).encode()]
        if size := parameters.get("chunk"):
            return [text[at : at + size] for at in range(0, len(text), size)]
        words = re.findall(rb"\s*\S+", text)[: parameters.get("max_tokens")]
        return words if inputs.get("stream", True) else [b"".join(words)]

    def answer(self, sender: Any, inputs: dict[str, Any], parameters: dict[str, Any]) -> None:
        time.sleep(parameters.get("wait", 0))
        for i, piece in enumerate(self.pieces(inputs, parameters)):
            if i == parameters.get("fail_after"):
                sender.send(pb.InferenceResponse(error=pb.TritonError(f"failed after {i} words")), flags=FINAL)
                return
            sender.send(pb.InferenceResponse([pb.Tensor("text_output", np.array([piece], dtype=object))]))
            end = time.monotonic() + parameters.get("pause", 0)
            while time.monotonic() < end and not sender.is_cancelled():
                time.sleep(0.01)
            if sender.is_cancelled():
                self.cancelled += 1
                break
        sender.send(flags=FINAL)
