"""tutti's implementation of the module that Triton's Python backend gives its models."""

from __future__ import annotations

import json as json  # Triton's module has it, and so does a model that imports * from there
import struct
from typing import Any

import numpy as np

from c_python_backend_utils import *  # noqa: F403
from tutti_config import ModelConfig as ModelConfig
from tutti_request import RELEASE_ALL, RELEASE_RESCHEDULE, InferenceRequest
from tutti_response import InferenceResponse
from tutti_tensor import BYTES, NUMBERS, NUMPY_TYPES, Tensor, TritonModelException, elements

TRITONSERVER_REQUEST_FLAG_SEQUENCE_START = 1
TRITONSERVER_REQUEST_FLAG_SEQUENCE_END = 2
TRITONSERVER_RESPONSE_COMPLETE_FINAL = 1
TRITONSERVER_REQUEST_RELEASE_ALL = RELEASE_ALL
TRITONSERVER_REQUEST_RELEASE_RESCHEDULE = RELEASE_RESCHEDULE

TRITON_STRING_TO_NUMPY: dict[str, Any] = {
    "TYPE_" + np.dtype(kind).name.upper().replace("FLOAT", "FP").replace("OBJECT", "STRING"): kind
    for kind in NUMPY_TYPES.values()
}
TRITON_STRING_TO_NUMPY["TYPE_BOOL"] = bool

_model_dir = ""


def get_model_dir() -> str:
    return _model_dir


def get_input_tensor_by_name(inference_request: InferenceRequest, name: str) -> Tensor | None:
    for tensor in inference_request.inputs():
        if tensor.name() == name:
            return tensor
    return None


def get_output_tensor_by_name(inference_response: InferenceResponse, name: str) -> Tensor | None:
    return next((tensor for tensor in inference_response.output_tensors() if tensor.name() == name), None)


def get_input_config_by_name(model_config: dict[str, Any], name: str) -> dict[str, Any] | None:
    return next((entry for entry in model_config.get("input", ()) if entry["name"] == name), None)


def get_output_config_by_name(model_config: dict[str, Any], name: str) -> dict[str, Any] | None:
    return next((entry for entry in model_config.get("output", ()) if entry["name"] == name), None)


def using_decoupled_model_transaction_policy(model_config: dict[str, Any]) -> bool:
    return bool(model_config.get("model_transaction_policy", {}).get("decoupled"))


def triton_string_to_numpy(triton_type_string: str) -> Any:
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: int) -> Any:
    return NUMPY_TYPES.get(data_type)


def numpy_to_triton_type(data_type: Any) -> int | None:
    dtype = np.dtype(data_type)
    return BYTES if dtype.kind == "S" else NUMBERS.get(dtype)


def serialize_byte_tensor(input_tensor: Any) -> bytes | tuple[()] | None:
    if input_tensor.size == 0:
        return ()
    if input_tensor.dtype.kind not in "OS":
        return None
    return b"".join(struct.pack("<I", len(item)) + item for item in elements(input_tensor))


def deserialize_bytes_tensor(encoded_tensor: Any) -> Any:
    data, items, at = bytes(encoded_tensor), [], 0
    while at < len(data):
        start = at + 4
        at = start + struct.unpack_from("<I", data, at)[0]
        if at > len(data):
            raise TritonModelException("the data ends inside an element")
        items.append(data[start:at])
    return np.array(items, dtype=object)
