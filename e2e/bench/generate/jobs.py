"""How compare.py and a peer's process talk: a job is one line of JSON, and so is its reply."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent

# Takes prompts and the most tokens for each, and returns their answers.
Generate = Callable[[list[str], int], list[list[int]]]
# Takes prompts, how many to have under way at once, and the most tokens. Returns answers, and the seconds they took.
Entrant = Callable[[list[str], int, int], tuple[list[list[int]], float]]


@contextlib.contextmanager
def peer(script: str, arguments: list[str], env: dict[str, str]) -> Iterator[Entrant]:
    """Starts a script that calls serve."""
    command, pipe = [sys.executable, str(HERE / script), *arguments], subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | env, stdin=pipe, stdout=pipe, text=True) as process:

        def run(prompts: list[str], rows: int, limit: int) -> tuple[list[list[int]], float]:
            assert process.stdin and process.stdout
            print(json.dumps({"prompts": prompts, "rows": rows, "limit": limit}), file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"{script} has stopped")
            reply = json.loads(line)
            return reply["ids"], reply["seconds"]

        yield run


def serve(generate: Generate) -> None:
    for line in sys.stdin:
        job = json.loads(line)
        prompts, rows = job["prompts"], job["rows"]
        start = time.perf_counter()
        ids = [row for i in range(0, len(prompts), rows) for row in generate(prompts[i : i + rows], job["limit"])]
        print(json.dumps({"ids": ids, "seconds": time.perf_counter() - start}), flush=True)
