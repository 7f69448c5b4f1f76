"""Sends large tensors to a Triton server on the same card: in the message, and through each kind of shared memory."""

import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.parser

import lab
from bench import Bench, Keys, ask, expect, serve

FLOATS = 1 << 20
# Returns its input, which Triton leaves on the GPU if it came in CUDA shared memory.
CONFIG = f"""backend: "python"
input {{ name: "x" data_type: TYPE_FP32 dims: {FLOATS} }}
output {{ name: "y" data_type: TYPE_FP32 dims: {FLOATS} }}
parameters {{ key: "FORCE_CPU_ONLY_INPUT_TENSORS" value {{ string_value: "no" }} }}"""
MODEL = """
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        tensors = [pb.get_input_tensor_by_name(request, "x") for request in requests]
        return [pb.InferenceResponse([pb.Tensor.from_dlpack("y", x.to_dlpack())]) for x in tensors]
"""
WAYS: dict[str, Keys] = {"message": {}, "system": {"shared_memory": True}, "cuda": {"shared_memory_device_id": 0}}
RAMP = f"""<ir_version: 9, opset_import: ["": 19]> g (float[N,1] start) => (float[N,{FLOATS}] x)
    <float zero = {{0}}, float end = {{{FLOATS}}}, float one = {{1}}>
    {{ ramp = Range(zero, end, one)  x = Add(start, ramp) }}"""
STRIDE = 4099


def ensemble(ramp: Path, pool: str) -> Keys:
    """Counts up from the request's number, and answers with a sample of the echo, so that HTTP carries little."""
    steps = [
        {"name": "make", "kind": "onnx", "model": str(ramp), "device": "cpu"},
        {"name": "echo", "kind": "triton", "pool": pool, "model": "echo"},
        {"name": "sample", "kind": "slice", "index": f"::{STRIDE}", "inputs": {"input": "echo.y"}},
    ]
    return {"inputs": {"start": "fp32"}, "steps": steps, "outputs": {"y": "sample.output"}}


def milliseconds(server: lab.Server, way: str, start: int) -> float:
    began = time.perf_counter()
    got = ask(server, way, {"start": start})["y"]
    took = time.perf_counter() - began
    expect(got == list(range(start, start + FLOATS, STRIDE)), f"the tensor came back otherwise, by way of {way}")
    return 1000 * took


def check(bench: Bench) -> Iterator[str]:
    repository, ramp = bench.folder / "triton", bench.folder / "ramp.onnx"
    (repository / "echo" / "1").mkdir(parents=True)
    (repository / "echo" / "1" / "model.py").write_text(MODEL)
    (repository / "echo" / "config.pbtxt").write_text(CONFIG)
    onnx.save(onnx.parser.parse_model(RAMP), ramp)
    port, grpc = lab.free_port(), lab.free_port()
    flags = f"--http-address=127.0.0.1 --http-port={port} --grpc-address=127.0.0.1 --grpc-port={grpc}"
    command = ["tritonserver", f"--model-repository={repository}", "--allow-metrics=false", *flags.split()]
    pools = {way: {"servers": [f"grpc://127.0.0.1:{grpc}"]} | keys for way, keys in WAYS.items()}

    with lab.serving(command, port, {}) as triton:

        def regions() -> int:
            status, body = triton.call("/v2/cudasharedmemory/status")
            return len(json.loads(body)) if status == 200 else 0

        with serve({way: ensemble(ramp, way) for way in WAYS}, triton=pools) as server:
            turns = [[milliseconds(server, way, 7 * turn) for way in WAYS] for turn in range(40)]
            expect(bench.rehearses or regions() == 1, f"Triton has {regions()} CUDA regions:\n{server.said()}")
            server.process.terminate()
            server.process.wait()
        expect(regions() == 0, "a CUDA region is left after tutti has ended")
    for way, times in zip(WAYS, zip(*turns, strict=True), strict=True):
        yield f"4 MiB there and back, by way of {way}: {statistics.median(times):.1f} ms"
