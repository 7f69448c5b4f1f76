"""Tensors, their element types, and their form in a message."""

from __future__ import annotations

import ctypes
import io
import math
import struct
from typing import Any

import numpy as np


class TritonModelException(Exception):
    pass


# By Triton's number for each element type. NumPy has no BF16, so its bits are held as uint16.
NUMPY_TYPES: dict[int, Any] = {
    1: np.bool_,
    2: np.uint8,
    3: np.uint16,
    4: np.uint32,
    5: np.uint64,
    6: np.int8,
    7: np.int16,
    8: np.int32,
    9: np.int64,
    10: np.float16,
    11: np.float32,
    12: np.float64,
    13: np.object_,
}
BYTES, BF16 = 13, 14
NUMBERS = {np.dtype(kind): number for number, kind in NUMPY_TYPES.items()}
DTYPES = {number: dtype for dtype, number in NUMBERS.items()}
DTYPES[BF16] = np.dtype(np.uint16)

MAX_RANK = 16
HEAD = struct.Struct("<BBH")
SHAPES = [struct.Struct(f"<{rank}Q") for rank in range(MAX_RANK + 1)]

# From DLPack's ABI: where a DLTensor has its device type and its type code, and the values that matter here.
DEVICE_AT, CODE_AT = 8, 20
CPU, PINNED = 1, 3
UINT, BFLOAT = 1, 4


def elements(array: Any) -> list[bytes]:
    """Returns the elements of a BYTES array as Triton sends them."""
    return [item if type(item) is bytes else str(item).encode() for item in array.ravel().tolist()]


class Tensor:
    __slots__ = ("_array", "_elements", "_name", "_type")

    def __init__(self, name: str, array: Any) -> None:
        if not isinstance(name, str) or not isinstance(array, np.ndarray):
            raise TypeError(
                f"a Tensor takes a name and a NumPy array, but got {type(name).__name__} and {type(array).__name__}"
            )
        if not name:
            raise TritonModelException("the name of a tensor is empty")
        number = NUMBERS.get(array.dtype) or (BYTES if array.dtype.kind in "SU" else 0)
        if not number:
            raise TritonModelException(f"tensor {name!r} has the NumPy type {array.dtype}, which is not supported")
        if array.ndim > MAX_RANK:
            raise TritonModelException(f"tensor {name!r} has {array.ndim} axes, and the limit is {MAX_RANK}")
        self._name, self._type = name, number
        self._array: Any = array if array.flags.c_contiguous else np.ascontiguousarray(array)
        self._elements = elements(array) if number == BYTES else None

    def name(self) -> str:
        return self._name

    def as_numpy(self) -> Any:
        if self._type == BF16:
            raise TritonModelException(f"tensor {self._name!r} is BF16, which NumPy lacks: use to_dlpack")
        return self._array

    def triton_dtype(self) -> int:
        return self._type

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def is_cpu(self) -> bool:
        return True

    def to_dlpack(self) -> Any:
        if self._type == BYTES:
            raise TritonModelException(f"tensor {self._name!r} is BYTES, which DLPack lacks")
        capsule = (self._array if self._array.flags.writeable else self._array.copy()).__dlpack__()
        if self._type == BF16:
            ctypes.c_uint8.from_address(address(capsule) + CODE_AT).value = BFLOAT
        return capsule

    def __dlpack__(self, stream: object = None, **_: object) -> Any:
        return self.to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0

    @staticmethod
    def from_dlpack(name: str, source: Any) -> Tensor:
        capsule = source.__dlpack__() if hasattr(source, "__dlpack__") else source
        at = address(capsule)
        if ctypes.c_int32.from_address(at + DEVICE_AT).value not in (CPU, PINNED):
            raise TritonModelException(
                f"tensor {name!r} is in GPU memory, and tutti passes tensors only in CPU memory: "
                "copy it there first, as .cpu() does in PyTorch"
            )
        code = ctypes.c_uint8.from_address(at + CODE_AT)
        is_bf16 = code.value == BFLOAT
        if is_bf16:
            code.value = UINT
        exporter: Any = Exporter(capsule)
        tensor = Tensor(name, np.from_dlpack(exporter))
        if is_bf16:
            tensor._type = BF16
        return tensor


class Exporter:
    """NumPy takes a capsule only from an object."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0


def address(capsule: object) -> int:
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    try:
        return int(get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))
    except ValueError:
        raise TritonModelException("expected an object with __dlpack__, or a DLPack capsule not yet used") from None


def checked(tensors: Any, role: str) -> list[Tensor]:
    result = list(tensors)
    for tensor in result:
        if not isinstance(tensor, Tensor):
            raise TritonModelException(f"an {role} must be a Tensor, but is {type(tensor).__name__}")
    return result


def read_tensor(stream: io.BufferedIOBase) -> Tensor:
    read = stream.read
    number, rank, size = HEAD.unpack(read(4))
    shape = SHAPES[rank].unpack(read(8 * rank))
    tensor = Tensor.__new__(Tensor)
    tensor._name, tensor._type, tensor._elements = read(size).decode(), number, None
    if number == BYTES:
        count = math.prod(shape)
        array = np.empty(count, object)
        array[:] = tensor._elements = list(map(read, struct.unpack(f"<{count}I", read(4 * count))))
        tensor._array = array.reshape(shape)
    else:
        tensor._array = np.empty(shape, DTYPES[number])
        stream.readinto(tensor._array)
    return tensor


def append_tensor(parts: list[Any], tensor: Tensor) -> None:
    array, name, texts = tensor._array, tensor._name.encode(), tensor._elements
    parts.append(HEAD.pack(tensor._type, array.ndim, len(name)) + SHAPES[array.ndim].pack(*array.shape) + name)
    if texts is not None:
        parts.append(struct.pack(f"<{len(texts)}I", *map(len, texts)))
        parts.append(b"".join(texts))
    elif array.size:
        parts.append(memoryview(array).cast("B") if array.ndim and tensor._type != 10 else array.tobytes())
