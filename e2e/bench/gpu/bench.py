"""What all checks share: where they run, how tutti is started, and how a check fails."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lab

HERE = Path(__file__).resolve().parent
BINARY = HERE.parent / "tutti"
lab.LOAD = HERE / "load"

Keys = dict[str, Any]


class Mismatch(Exception):
    pass


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Mismatch(otherwise)


@dataclass(frozen=True)
class Bench:
    device: str  # as a step's key has it
    folder: Path  # for the models
    rounds: int

    @property
    def rehearses(self) -> bool:
        """On the CPU the models have two layers and the texts are few, since only the checks themselves are tried."""
        return self.device == "cpu"

    @property
    def torch_device(self) -> str:
        return "cpu" if self.rehearses else "cuda"


@contextlib.contextmanager
def serve(ensembles: dict[str, Keys], **sections: Keys) -> Iterator[lab.Server]:
    """Fails if a model falls back, to the CPU or to a slower form."""
    with lab.tutti(BINARY, {"version": 1, "ensembles": ensembles} | sections) as server:
        warnings = [line for line in server.said().splitlines() if "does not work" in line]
        expect(not warnings, "\n".join(warnings))
        yield server


def ask(server: lab.Server, ensemble: str, request: Keys) -> Keys:
    status, body = server.call(f"/predict/{ensemble}", request)
    expect(status == 200, f"{ensemble} answered {status}: {body[:600]!r}")
    reply: Keys = json.loads(body)
    return reply
