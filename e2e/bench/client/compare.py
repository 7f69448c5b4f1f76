"""Races the Go client against tritonclient on one Triton, and shared memory against inline gRPC.

Run it with the Python of .venv-triton. Entrants take turns, and each figure is the median of the rounds.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

TEXT = "I was charged twice for the same order, and would like a refund."
CALLERS = 32


@dataclass
class Turn:
    calls: int
    seconds: float
    cpu: float
    server_cpu: float = 0


class Go:
    """The program beside this file, which also runs Triton."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.orders, self.replies = process.stdin, process.stdout
        self.urls: dict[str, str] = self.read()

    def read(self) -> Any:
        if line := self.replies.readline():
            return json.loads(line)
        raise SystemExit("The Go program has failed.")

    def run(self, protocol: str, seconds: float, callers: int = 1, text: str = "", shared: bool = False) -> Turn:
        order = {"url": self.urls[protocol], "text": text, "shared": shared, "callers": callers, "seconds": seconds}
        print(json.dumps(order), file=self.orders, flush=True)
        return Turn(**self.read())


def server_cpu(parent: int) -> float:
    """Returns the seconds that the processes below one have used."""
    total = 0.0
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        for child in children.read_text().split():
            fields = Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()
            total += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") + server_cpu(int(child))
    return total


def inputs(module: Any) -> list[Any]:
    text = module.InferInput("text", [1, 1], "BYTES")
    text.set_data_from_numpy(np.array([[TEXT]], dtype=object))
    return [text]


def check(result: Any) -> None:
    assert result.as_numpy("echo")[0, 0] == TEXT.encode()


def blocking(protocol: str, address: str, seconds: float) -> Turn:
    module = import_module(f"tritonclient.{protocol}")
    with module.InferenceServerClient(address) as client:
        calls, start, cpu = 0, time.monotonic(), time.process_time()
        while time.monotonic() - start < seconds:
            check(client.infer("echo", inputs(module)))
            calls += 1
        return Turn(calls, time.monotonic() - start, time.process_time() - cpu)


def concurrent(protocol: str, address: str, seconds: float) -> Turn:
    module = import_module(f"tritonclient.{protocol}.aio")

    async def caller(client: Any, end: float) -> int:
        calls = 0
        while time.monotonic() < end:
            check(await client.infer("echo", inputs(module)))
            calls += 1
        return calls

    async def all_callers() -> Turn:
        async with module.InferenceServerClient(address) as client:
            start, cpu = time.monotonic(), time.process_time()
            calls = await asyncio.gather(*(caller(client, start + seconds) for _ in range(CALLERS)))
            return Turn(sum(calls), time.monotonic() - start, time.process_time() - cpu)

    return asyncio.run(all_callers())


def race(
    title: str, entrants: list[Callable[[float], Turn]], rounds: int, seconds: float, target: float, parent: int
) -> None:
    """Prints the first of two entrants against the second."""
    turns: list[list[Turn]] = [[], []]
    for entrant in entrants:
        entrant(0.3)
    for turn in range(rounds):
        for i in (turn % 2, 1 - turn % 2):
            before = server_cpu(parent)
            turns[i].append(entrants[i](seconds))
            turns[i][-1].server_cpu = server_cpu(parent) - before
    rate = [statistics.median(t.calls / t.seconds for t in each) for each in turns]
    cpu = [statistics.median(1e6 * t.cpu / t.calls for t in each) for each in turns]
    server = [statistics.median(1e6 * t.server_cpu / t.calls for t in each) for each in turns]
    ratio = statistics.median((a.calls / a.seconds) / (b.calls / b.seconds) for a, b in zip(*turns, strict=True))
    verdict = "met" if ratio >= target else "MISSED"
    print(
        f"{title:18}{rate[0]:8.0f}{rate[1]:8.0f}{ratio:7.2f}x  {target:3}x {verdict:7}"
        f"{cpu[0]:8.0f}{cpu[1]:8.0f}{cpu[1] / cpu[0]:7.1f}x{server[0]:10.0f}{server[1]:8.0f}",
        flush=True,
    )


def heading(title: str, first: str, second: str) -> None:
    print(f"\n{title}\n{'':18}{'calls a second':>24}{'':14}{'client CPU, us a call':>24}{'Triton CPU':>18}")
    print(
        f"{'':18}{first:>8}{second:>8}{'ratio':>8}  {'target':12}{first:>8}{second:>8}{'less':>8}{first:>10}{second:>8}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of each turn")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "client"
        subprocess.run(["go", "build", "-o", program, "."], cwd=Path(__file__).parent, check=True)
        with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            go = Go(process)
            run = partial(race, rounds=arguments.rounds, seconds=arguments.seconds, parent=process.pid)
            heading("One short text to Triton's echo model", "Go", "Python")
            for protocol, url in go.urls.items():
                for callers, python in (1, blocking), (CALLERS, concurrent):
                    ours = partial(go.run, protocol, callers=callers, text=TEXT)
                    theirs = partial(python, protocol, url.partition("//")[2])
                    run(f"{protocol}, {callers} at once", [ours, theirs], target=2)
            print("The model is one Python process that takes one call at a time, which caps any client's rate.")
            print("Where the cores are all busy, no client can pass (Python's CPU + Triton's) / Triton's.")
            heading("4.9 MB there and back, by the Go client", "shared", "inline")
            run("grpc, 1 at once", [partial(go.run, "grpc", shared=True), partial(go.run, "grpc")], target=1.5)


if __name__ == "__main__":
    main()
