"""The worker's connection to tutti. The Go package wire describes the messages."""

from __future__ import annotations

import io
import json
import os
import struct
import sys
import threading
from typing import Any

START, REQUEST, STOP, CANCEL, ANSWER, READY, RESPONSE, DONE, CALL, ABANDON, LOG, METRIC, FILE = range(1, 14)
FINAL, EMPTY, FAILED = 1, 2, 4

HEAD = struct.Struct("<BBHIQ")
LARGE = 1 << 16  # a part of this size is worth a system call of its own, to spare a copy


def pack(kind: int, number: int = 0, flags: int = 0, meta: object = None, tensors: int = 0) -> bytes:
    """Returns a message up to its tensors."""
    if meta is None:
        return HEAD.pack(kind, flags, tensors, 0, number)
    text = json.dumps(meta, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    return HEAD.pack(kind, flags, tensors, len(text), number) + text


def read_head(stream: io.BufferedIOBase) -> tuple[int, int, int, Any, int]:
    """Undoes pack. It ends the process if tutti is gone."""
    try:
        kind, flags, tensors, size, number = HEAD.unpack(stream.read(HEAD.size))
    except (struct.error, OSError):
        os._exit(1)
    return kind, number, flags, json.loads(stream.read(size)) if size else None, tensors


class Link:
    """The main thread reads work, with no hand-off. Another reads side, for what cannot wait until execute returns."""

    def open(self, work: int, side: int, out: int) -> None:
        if sys.platform == "win32":
            import msvcrt

            work, side, out = (msvcrt.open_osfhandle(handle, os.O_BINARY) for handle in (work, side, out))
        for descriptor in (work, side, out):
            os.set_inheritable(descriptor, False)
        self.work = io.BufferedReader(io.FileIO(work, closefd=False), LARGE)
        self.side = io.BufferedReader(io.FileIO(side, closefd=False), LARGE)
        self.out = out
        self.lock = threading.Lock()
        self.forked = False
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=lambda: setattr(self, "forked", True))

    def send(self, parts: list[Any]) -> None:
        """Writes whole messages. Each part is bytes or a flat view of bytes."""
        if self.forked:  # its bytes would land in the middle of the worker's
            raise RuntimeError("a process that the model has forked cannot talk to tutti")
        with self.lock:
            if sum(map(len, parts)) < LARGE:
                self.write(b"".join(parts))
                return
            start = 0
            for i, part in enumerate(parts):
                if len(part) >= LARGE:
                    self.write(b"".join(parts[start:i]))
                    self.write(part)
                    start = i + 1
            self.write(b"".join(parts[start:]))

    def write(self, data: Any) -> None:
        while len(data):
            try:
                written = os.write(self.out, data)
            except OSError:
                os._exit(1)
            data = memoryview(data)[written:]


link = Link()
