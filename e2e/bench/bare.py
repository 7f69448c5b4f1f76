"""Runs MiniLM with no server and no tokenizing: the model alone, on every core, with all the texts known and sorted."""

import importlib
import os
import queue
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import numpy as np

import lab
import minilm
from minilm import Array
from targets import OPENVINO, RUNTIME

# Takes padded token ids, and returns their hidden states. Every core calls it at once.
Encode = Callable[[Array], Array]


def on_onnx_runtime() -> Encode:
    """In fp32."""
    model = minilm.load_model(1)
    return lambda ids: minilm.encode(model, ids)


def import_openvino() -> Any:
    """OpenVINO reports its use to Intel as it is imported, unless it fails to import its telemetry client."""
    sys.modules["openvino_telemetry"] = cast(Any, None)
    return importlib.import_module("openvino")


def on_openvino() -> Encode:
    """At its default precision, which is bf16 where the processor has that."""
    settings = {"NUM_STREAMS": lab.CORES, "INFERENCE_NUM_THREADS": lab.CORES, "ENABLE_CPU_PINNING": False}
    compiled = import_openvino().Core().compile_model(os.environ["RACE_MODEL"], "CPU", settings)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(lab.CORES):
        idle.put(compiled.create_infer_request())

    def encode(ids: Array) -> Array:
        request = idle.get()
        hidden: Array = request.infer(minilm.inputs(ids))[0]
        idle.put(request)
        return hidden

    return encode


def entrant(name: str, texts: list[str]) -> Callable[[], float]:
    """Warms up the runtime of that name. Gives a function that encodes the texts, and returns texts a second."""
    encode = {RUNTIME: on_onnx_runtime, OPENVINO: on_openvino}[name]()
    ids = minilm.tokenize(minilm.load_tokenizer(), texts)
    lengths = np.count_nonzero(ids, axis=1)
    batches = [ids[group, : lengths[group[-1]]] for group in minilm.groups(lengths, 256)]

    def seconds(some: list[Array]) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(lab.CORES) as cores:
            list(cores.map(encode, reversed(some)))
        return time.perf_counter() - start

    seconds(batches[::8])
    return lambda: len(texts) / seconds(batches)
