"""Runs schemathesis on a server's OpenAPI document. Arguments: its URL, and a folder to work in."""

import subprocess
import sys

URL, FOLDER = sys.argv[1:]
flags = ["--seed=1", "--max-examples=10", "--phases=fuzzing", "--no-color", "--suppress-health-check=all"]
# Not whether a request is accepted: a schema cannot say that lists must be equally long.
flags += ["--checks=not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"]
command = [sys.executable, "-m", "schemathesis.cli", "run", f"{URL}/openapi.json", f"--url={URL}", *flags]
done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, check=False)
if done.returncode:
    sys.exit(done.stdout + done.stderr)
print(done.stdout)
