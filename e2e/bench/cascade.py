"""Races the cascade example against sending every row to its large model, and prints how often the two agree.

A language model wrote messages.txt, with 30 messages on each of the example's three topics.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import lab

EXAMPLE = lab.HERE.parents[1] / "configs/examples/cascade.yaml"
CONDITION, JOIN = "when: first.score < 0.5", "[second.label, first.label]"


def variants() -> dict[str, str]:
    text = EXAMPLE.read_text()
    if CONDITION not in text or JOIN not in text:
        raise RuntimeError(f"{EXAMPLE} has changed")
    # With no output that reads it, the small model does not run.
    large = text.replace(f", {CONDITION}", "").replace(JOIN, "second.label").replace("first_score: first.score", "")
    lower = {f"cascade at {at}": text.replace(CONDITION, f"when: first.score < {at}") for at in (0.4, 0.3)}
    return {"large model alone": large, "cascade at 0.5": text, **lower}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    messages = (lab.HERE / "messages.txt").read_text().splitlines()
    print(f"{'':<20}{'texts/s':>10}{'x large':>10}{'to large':>10}{'agree':>10}")
    large: tuple[float, list[str]] | None = None
    for name, config in variants().items():
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            file.write(config)
            file.flush()
            port = lab.free_port()
            command = [args.tutti.resolve(), "serve", file.name, "--http", f"127.0.0.1:{port}", "--grpc", ""]
            with lab.serving(command, port, {}) as server:
                labels = server.ask("triage", messages)
                status, scores = server.call("/predict", {"text": messages, "_outputs": ["second_score"]})
                if status != 200:
                    raise RuntimeError(f"the server answered {status}")
                runs = [server.load("triage", [[text] for text in messages], 32, 2) for _ in range(args.rounds)]
        rate = statistics.median(run["rate"] for run in runs)
        large = large or (rate, labels)
        passed_on = 1 - scores.count(b"null") / len(messages)
        agreed = statistics.mean(a == b for a, b in zip(labels, large[1], strict=True))
        print(f"{name:<20}{rate:>10.0f}{rate / large[0]:>10.2f}{passed_on:>10.0%}{agreed:>10.1%}", flush=True)


if __name__ == "__main__":
    main()
