"""Checks what tutti does on a GPU with too little memory or a bad index, and where it places models."""

import json
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.parser
import torch

import answers
import inputs
import lab
from bench import BINARY, Bench, Keys, ask, expect, serve
from models import Model

MEBIBYTE = 1 << 20
# Takes a byte for each that its rows add up to, and returns the rows.
GREEDY = """g (int64[N] x) => (int64[N] y) <int64[1] four = {4}> {
    total = ReduceSum(x)  count = Div(total, four)  room = ConstantOfShape(count)
    sum = ReduceSum(room)  zero = Cast<to=7>(sum)  y = Add(x, zero) }"""
# Looks up its input in one table, and a number computed from that in a shorter one.
LOOKUPS = """g (int64[N] x) => (float[N] y) <float[4] a = {1, 2, 3, 4}, float[4] b = {0, 10, 20, 30}, int64 one = {1}> {
    first = Gather(a, x)  next = Add(x, one)  second = Gather(b, next)  y = Add(first, second) }"""
PLACE = """
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def initialize(self, args):
        self.place = args["model_instance_kind"]

    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("y", np.array([self.place], object))]) for _ in requests]
"""


def onnx_ensemble(bench: Bench, name: str, graph: str, keys: Keys) -> Keys:
    path = bench.folder / f"{name}.onnx"
    onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 19]>' + graph), path)
    step = {"name": "model", "kind": "onnx", "model": str(path), "device": bench.device} | keys
    return {"inputs": {"x": "int64"}, "steps": [step], "outputs": {"y": "model.y"}}


def expect_refusal(server: lab.Server, ensemble: str, request: Keys, status: int, words: str) -> None:
    got, body = server.call(f"/predict/{ensemble}", request)
    expect(got == status and words.encode() in body, f"expected {status} with {words!r}, got {got}: {body[:600]!r}")


def check_memory(bench: Bench) -> Iterator[str]:
    # Without a limit it is the card that runs out. A limit does not bind the CPU.
    limits: dict[str, tuple[int, Keys]] = {"the card's memory": (1 << 50, {})}
    if not bench.rehearses:
        limits["max_device_bytes"] = (1024 * MEBIBYTE, {"max_device_bytes": 256 * MEBIBYTE})
    for name, (too_many, keys) in limits.items():
        with serve({"e": onnx_ensemble(bench, "greedy", GREEDY, keys)}) as server:
            expect_refusal(server, "e", {"x": too_many}, 500, "memory")
            rows = [16 * MEBIBYTE + 4 * i for i in range(32)]  # together twice the limit
            expect(ask(server, "e", {"x": rows})["y"] == rows, "a batch got other rows back")
            expect(bench.rehearses or "ran out of GPU memory" in server.said(), "the log has no warning")
        yield f"past {name}, a row fails and the server goes on"


def check_memory_of_models(bench: Bench, encoder: Model, generator: Model) -> Iterator[str]:
    """The limits leave room for the weights and a few rows, and not for a full batch."""
    free = {"device": bench.device, "precision": "fp32"}
    ensembles = {
        "free": encoder.ensemble(free, {}),
        "bound": encoder.ensemble(free | {"max_device_bytes": 256 * MEBIBYTE}, {}),
        "generate": answers.generator(generator, free | {"max_device_bytes": 900 * MEBIBYTE, "max_new_tokens": 40}),
    }
    texts = [" ".join(inputs.texts()[at : at + 40]) for at in range(32)]
    with serve(ensembles) as server:
        got, want = (ask(server, name, {"text": texts})["embedding"] for name in ("bound", "free"))
        expect("ran out of GPU memory" in server.said(), "the encoder's batch fitted its limit")
        yield answers.compare(got, want, answers.LIMITS["fp32"], "an encoder's batch is split")

        before = ask(server, "generate", {"input_ids": [5, 6, 7]})
        for _ in range(3):
            expect_refusal(server, "generate", {"input_ids": [[5] * 512] * 32}, 500, "memory")
        expect(ask(server, "generate", {"input_ids": [5, 6, 7]}) == before, "generate answers otherwise afterwards")
        yield "a cache of generate that does not fit fails its rows, and the server goes on"


def check_lookups(bench: Bench) -> Iterator[str]:
    with serve({"e": onnx_ensemble(bench, "lookups", LOOKUPS, {})}) as server:
        for index in (4, -5, 1 << 40, 3):
            expect_refusal(server, "e", {"x": [0, index]}, 400, "out of")
        expect(ask(server, "e", {"x": [0, 2]})["y"] == [11, 33], "indices within the tables are answered wrongly")
    yield "an index past a table is a 400, whether it is given or computed"


def check_repository(bench: Bench) -> Iterator[str]:
    folder: Path = bench.folder / "repository"
    (folder / "place" / "1").mkdir(parents=True)
    (folder / "place" / "1" / "model.py").write_text(PLACE)
    ports = 'input { name: "x" data_type: TYPE_INT32 dims: 1 } output { name: "y" data_type: TYPE_STRING dims: 1 }'
    (folder / "place" / "config.pbtxt").write_text(f'backend: "python" {ports}')
    port = lab.free_port()
    command = [str(BINARY), "serve", str(folder), f"--http=127.0.0.1:{port}", f"--grpc=127.0.0.1:{lab.free_port()}"]
    with lab.serving(command, port, {}) as server:
        kind = ask(server, "place", {"x": [0]})["y"]
        gpus = json.loads(server.call("/v2/models/place/config")[1])["instance_group"][0].get("gpus", [])
    cards = list(range(torch.cuda.device_count()))
    found = f"a Python model with no instance_group runs on {kind[0]} {gpus}"
    expect((kind, gpus) == (["GPU" if cards else "CPU"], cards), found)
    yield found
