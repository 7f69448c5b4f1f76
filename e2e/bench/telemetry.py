"""Counts the instructions of a request that only tokenizes, with telemetry off and with no exporter. It needs valgrind.

Each count is the difference between a long run and a short one, so that starting and stopping drop out.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

import lab
import race

SHORT, LONG = 500, 8500


def instructions(binary: Path, requests: int, env: dict[str, str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        config, counts, port = Path(folder, "c.json"), Path(folder, "counts"), lab.free_port()
        ensembles = json.loads(json.dumps(race.tutti_config(race.ONNX)))["ensembles"]
        config.write_text(json.dumps({"version": 1, "ensembles": {"ids": ensembles["ids"]}}))
        counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
        command = [*counter, str(binary.resolve()), "serve", str(config), "--http", f"127.0.0.1:{port}", "--grpc", ""]
        # One thread has none that spin, and valgrind cannot follow Go's preemption by signal.
        with lab.serving(command, port, {"GOMAXPROCS": "1", "GODEBUG": "asyncpreemptoff=1", **env}) as server:
            server.load("ids", [[text] for text in lab.texts(1, LONG)[:requests]], 8)
            server.process.terminate()
            server.process.wait()
        return int(re.findall(r"summary: (\d+)", counts.read_text())[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tutti", type=Path, required=True)
    binary = parser.parse_args().tutti
    lab.prepare()
    off, usual = (
        (instructions(binary, LONG, env) - instructions(binary, SHORT, env)) / (LONG - SHORT)
        for env in ({"OTEL_SDK_DISABLED": "true"}, {})
    )
    print(f"Instructions a request: {off:.0f} with OTEL_SDK_DISABLED, {usual:.0f} by default ({usual / off - 1:+.1%})")


if __name__ == "__main__":
    main()
