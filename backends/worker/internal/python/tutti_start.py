"""Starts a worker, and tells tutti if it cannot. It needs only the standard library."""

from __future__ import annotations

import faulthandler
import io
import os
import signal
import sys
import traceback
from contextlib import suppress

from tutti_files import files
from tutti_link import FAILED, READY, link, pack, read_head

UNAVAILABLE = 4  # Triton's number


class Refusal(Exception):
    """Why one of tutti's own models does not load, in words that need no type and no stack."""


def main() -> None:
    # A service manager signals every process at once, and tutti needs its workers until it has drained.
    # SIG_IGN would be inherited by the programs that a model runs.
    for number in (signal.SIGINT, signal.SIGTERM):
        previous = signal.signal(number, lambda *_: None)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=lambda n=number, p=previous: signal.signal(n, p))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    faulthandler.enable()  # so that a crash in native code says where it was
    settings = read_head(link.work)[3]
    if settings.get("watch"):
        files.watch()
    try:
        import tutti_worker

        worker = tutti_worker.start(settings)
    except BaseException as error:
        code = UNAVAILABLE if isinstance(error, ModuleNotFoundError) else 0
        link.send([pack(READY, flags=FAILED, meta={"error": explain(error), "code": code})])
    else:
        if worker:
            worker.serve()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def explain(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    lines = traceback.format_exception(type(error), error, error.__traceback__)
    stack = [line for line in lines if not line.startswith(('  File "<tutti>', '  File "<frozen', "Traceback "))]
    summary = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        summary += f": install it for {sys.executable}, or name another interpreter"
    return summary if len(stack) < 2 else summary + "\n" + "".join(stack).rstrip()
