"""Requests: those that a model is given, and those that it makes of other models."""

from __future__ import annotations

import enum
import itertools
import queue
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable, Iterable

from tutti_link import ABANDON, CALL, CANCEL, EMPTY, FAILED, FINAL, link, pack, read_head
from tutti_response import InferenceResponse, InferenceResponseSender, TritonError, parameters_json, requests
from tutti_tensor import Tensor, TritonModelException, append_tensor, checked, read_tensor

if TYPE_CHECKING:
    import asyncio

RELEASE_ALL, RELEASE_RESCHEDULE = 1, 2


class MemoryType(enum.IntEnum):
    TRITONSERVER_MEMORY_GPU = 0
    TRITONSERVER_MEMORY_CPU = 1


class PreferredMemory:
    """Only a preference, as in Triton. Every tensor comes in CPU memory."""

    def __init__(self, preferred_memory_type: MemoryType, preferred_device_id: int = 0) -> None:
        pass


class InferenceTrace:
    def __init__(self, context: str | None = None) -> None:
        self._context = context

    def get_context(self) -> str | None:
        return self._context


class InferenceRequest:
    __slots__ = ("_inputs", "_meta", "_outputs", "_sender")

    def __init__(
        self,
        request_id: str = "",
        correlation_id: int | str = 0,
        inputs: Iterable[Tensor] | None = None,
        requested_output_names: Iterable[str] | None = None,
        model_name: str | None = None,
        model_version: int = -1,
        flags: int = 0,
        timeout: int = 0,
        preferred_memory: PreferredMemory | None = None,
        trace: InferenceTrace | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        if inputs is None or requested_output_names is None or not isinstance(model_name, str):
            raise TypeError("an InferenceRequest needs model_name, inputs and requested_output_names")
        if not isinstance(correlation_id, (int, str)):
            raise TritonModelException("correlation_id must be an int or a str")
        self._inputs, self._outputs = checked(inputs, "input"), frozenset(requested_output_names)
        self._sender: InferenceResponseSender | None = None
        self._meta: dict[str, Any] = {
            "model": model_name,
            "version": int(model_version),
            "id": str(request_id),
            "sequence": str(correlation_id or ""),
            "text_sequence": isinstance(correlation_id, str),
            "flags": int(flags),
            "timeout": int(timeout),
            "parameters": parameters_json(parameters),
        }

    def inputs(self) -> list[Tensor]:
        return list(self._inputs)

    def request_id(self) -> str:
        return str(self._meta.get("id", ""))

    def correlation_id(self) -> int | str:
        sequence: str = self._meta.get("sequence", "")
        return sequence if self._meta.get("text_sequence") else int(sequence or 0)

    def flags(self) -> int:
        return int(self._meta.get("flags", 0))

    def set_flags(self, flags: int) -> None:
        self._meta["flags"] = int(flags)

    def timeout(self) -> int:
        return int(self._meta.get("timeout", 0))

    def parameters(self) -> str:
        return str(self._meta.get("parameters", "{}"))

    def trace(self) -> InferenceTrace:
        return InferenceTrace(self._meta.get("trace"))

    def requested_output_names(self) -> set[str]:
        return set(self._outputs)

    def get_response_sender(self) -> InferenceResponseSender:
        if self._sender is None:
            raise TritonModelException("only a request that execute was given has a response sender")
        return self._sender

    def is_cancelled(self) -> bool:
        return self._sender is not None and self._sender.is_cancelled()

    def set_release_flags(self, flags: int) -> None:
        if flags != RELEASE_ALL:
            raise TritonModelException("tutti does not reschedule requests: loop in a decoupled model instead")

    def exec(self, decoupled: bool = False) -> InferenceResponse | ResponseIterator:
        responses = self._call(decoupled)
        return responses if decoupled else next(responses)

    def async_exec(self, decoupled: bool = False) -> asyncio.Future[InferenceResponse | ResponseIterator]:
        import asyncio

        loop = asyncio.get_running_loop()
        future: asyncio.Future[InferenceResponse | ResponseIterator] = loop.create_future()

        def settle() -> None:
            if not future.cancelled():
                future.set_result(responses if decoupled else next(responses))

        responses = self._call(decoupled, lambda: loop.call_soon_threadsafe(settle))
        return future

    def _call(self, decoupled: bool, answered: Callable[[], object] | None = None) -> ResponseIterator:
        if not calls.allowed:
            raise TritonModelException("a model can call other models only from execute")
        meta = {
            **self._meta,
            "outputs": sorted(self._outputs),
            "decoupled": bool(decoupled),
            "blocking": threading.current_thread() is threading.main_thread(),
        }
        return ResponseIterator(*calls.begin(CALL, meta, self._inputs, answered))


class ResponseIterator:
    """The responses of a call. Once they have all been read, they can be read again."""

    def __init__(self, number: int, answers: queue.SimpleQueue[Any]) -> None:
        self._number, self._answers = number, answers
        self._responses: list[InferenceResponse] = []
        self._next, self._ended = 0, False

    def _fetch(self) -> None:
        flags, meta, tensors = self._answers.get()
        if flags & FAILED:
            self._responses.append(InferenceResponse(error=TritonError(meta["error"], meta.get("code", 0))))
        elif not flags & EMPTY:
            self._responses.append(InferenceResponse(tensors))
        self._ended = bool(flags & FINAL)

    def __iter__(self) -> ResponseIterator:
        if self._ended and self._next == len(self._responses):
            self._next = 0
        return self

    def __next__(self) -> InferenceResponse:
        while self._next == len(self._responses):
            if self._ended:
                raise StopIteration
            self._fetch()
        self._next += 1
        return self._responses[self._next - 1]

    def cancel(self) -> None:
        if not self._ended:
            link.send([pack(ABANDON, self._number)])


class Calls:
    """What the worker has asked of tutti, and still waits for."""

    def __init__(self) -> None:
        self.allowed = False
        self.numbers = itertools.count(1)
        self.waiting: dict[int, queue.SimpleQueue[Any]] = {}
        self.answered: dict[int, Callable[[], object]] = {}

    def begin(
        self, kind: int, meta: object, tensors: list[Tensor], answered: Callable[[], object] | None = None
    ) -> tuple[int, queue.SimpleQueue[Any]]:
        """Returns the number of a call, and where its answers go. Another thread calls answered at the first."""
        number = next(self.numbers)
        parts = [pack(kind, number, 0, meta, len(tensors))]
        for tensor in tensors:
            append_tensor(parts, tensor)
        answers = self.waiting[number] = queue.SimpleQueue()
        if answered:
            self.answered[number] = answered
        link.send(parts)
        return number, answers

    def ask(self, kind: int, meta: object, tensors: Iterable[Tensor] = ()) -> float:
        flags, answer, _ = self.begin(kind, meta, list(tensors))[1].get()
        if flags & FAILED:
            raise TritonModelException(answer["error"])
        return float(answer.get("value", 0) if answer else 0)

    def listen(self) -> None:
        while True:
            kind, number, flags, meta, count = read_head(link.side)
            if kind == CANCEL:
                requests.cancel(number)
                continue
            answers = self.waiting.pop(number) if flags & FINAL else self.waiting[number]
            answers.put((flags, meta, [read_tensor(link.side) for _ in range(count)]))
            if number in self.answered:
                with suppress(RuntimeError):  # the loop that waited has closed
                    self.answered.pop(number)()


calls = Calls()
