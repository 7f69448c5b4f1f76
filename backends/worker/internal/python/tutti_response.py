"""Responses, and the senders that take them to tutti."""

from __future__ import annotations

import _thread
import enum
import json
import threading
from typing import Any, Iterable

from tutti_link import EMPTY, FAILED, FINAL, RESPONSE, link, pack
from tutti_tensor import Tensor, TritonModelException, append_tensor, checked


class ErrorCode(enum.IntEnum):
    UNKNOWN = 0
    INTERNAL = 1
    NOT_FOUND = 2
    INVALID_ARG = 3
    UNAVAILABLE = 4
    UNSUPPORTED = 5
    ALREADY_EXISTS = 6
    CANCELLED = 7


class TritonError:
    UNKNOWN, INTERNAL, NOT_FOUND, INVALID_ARG, UNAVAILABLE, UNSUPPORTED, ALREADY_EXISTS, CANCELLED = ErrorCode

    def __init__(self, message: str | bytes, code: int = ErrorCode.INTERNAL) -> None:
        self._message = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
        self._code = ErrorCode(code)

    def message(self) -> str:
        return self._message

    def code(self) -> ErrorCode:
        return self._code


def parameters_json(parameters: dict[str, Any] | None) -> str:
    for key, value in (parameters or {}).items():
        if not isinstance(key, str) or not isinstance(value, (str, int, float)):
            raise TritonModelException(f"parameter {key!r} must have a str for its name, and a str, bool or number")
    return json.dumps(parameters or {})


class InferenceResponse:
    __slots__ = ("_error", "_parameters", "_tensors")

    def __init__(
        self,
        output_tensors: Iterable[Tensor] = (),
        error: TritonError | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        if error is not None and not isinstance(error, TritonError):
            raise TypeError(f"error must be a TritonError, but is {type(error).__name__}")
        self._tensors, self._error = checked(output_tensors, "output"), error
        self._parameters = parameters_json(parameters) if parameters else "{}"

    def output_tensors(self) -> list[Tensor]:
        return list(self._tensors)

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        return self._parameters


class Requests:
    """The numbers of the requests under way. Word that a caller has left may overtake its request, or come late."""

    def __init__(self) -> None:
        self.open: set[int] = set()
        self.cancelled: set[int] = set()
        self.newest = 0

    def cancel(self, number: int) -> None:
        self.cancelled.add(number)
        if number <= self.newest and number not in self.open:
            self.cancelled.discard(number)


requests = Requests()


class InferenceResponseSender:
    __slots__ = ("_cancelled", "_closed", "_decoupled", "_lock", "_number", "_outputs", "_sent")

    def __init__(self, number: int, outputs: frozenset[str], decoupled: bool) -> None:
        self._number, self._outputs, self._decoupled = number, outputs, decoupled
        self._closed = self._sent = self._cancelled = False
        self._lock = threading.Lock()
        requests.open.add(number)
        requests.newest = number

    def is_cancelled(self) -> bool:
        return self._cancelled or self._number in requests.cancelled

    def send(self, response: InferenceResponse | None = None, flags: int = 0) -> None:
        if flags not in (0, FINAL):
            raise TritonModelException("the flags of send must be 0 or TRITONSERVER_RESPONSE_COMPLETE_FINAL")
        if response is None and not flags:
            raise TritonModelException("send needs a response, or the flag TRITONSERVER_RESPONSE_COMPLETE_FINAL")
        if response is not None and not isinstance(response, InferenceResponse):
            raise TypeError(f"send takes an InferenceResponse, but got {type(response).__name__}")
        with self._lock:
            parts: list[Any] = []
            self._append(parts, response, flags)
            link.send(parts)

    def _append(self, parts: list[Any], response: InferenceResponse | None, flags: int) -> None:
        if self._closed:
            raise TritonModelException("the request has had its final response")
        if not self._decoupled and self._sent == (response is not None):
            raise TritonModelException("a model that is not decoupled must send exactly one response to a request")
        if response is None:
            parts.append(pack(RESPONSE, self._number, flags | EMPTY))
        elif response._error is not None:
            meta = {"error": response._error.message(), "code": int(response._error.code())}
            parts.append(pack(RESPONSE, self._number, flags | FAILED, meta))
        else:
            tensors = [tensor for tensor in response._tensors if tensor._name in self._outputs]
            # The names of the others let tutti point out one that is misspelt.
            others = len(tensors) < len(response._tensors)
            names = [tensor._name for tensor in response._tensors] if others and not tensors else None
            parts.append(pack(RESPONSE, self._number, flags, names and {"outputs": names}, len(tensors)))
            for tensor in tensors:
                append_tensor(parts, tensor)
        self._sent = True
        if flags:
            self._close()

    def _close(self) -> None:
        self._closed = True
        requests.open.discard(self._number)
        if self._number in requests.cancelled:
            self._cancelled = True
            requests.cancelled.discard(self._number)

    def _fail(self, parts: list[Any], message: str, shared: bool = False) -> None:
        """Ends a request that has not ended. A shared error may be the fault of another request."""
        if not self._closed:
            self._close()
            parts.append(pack(RESPONSE, self._number, FINAL | FAILED, {"error": message, "code": 1, "shared": shared}))

    def __del__(self) -> None:
        if not self._closed and not link.forked:
            parts: list[Any] = []
            self._fail(parts, "the model dropped the request without a final response")
            _thread.start_new_thread(link.send, (parts,))  # the collector may run while this thread is sending
