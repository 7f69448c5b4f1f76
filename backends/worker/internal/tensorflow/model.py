"""Runs a SavedModel, a frozen graph or a Keras file."""

from __future__ import annotations

import difflib
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb
from tutti_start import Refusal

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # its warnings quote the inputs that it refuses
os.environ["KERAS_BACKEND"] = "tensorflow"

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import saved_model_pb2

tf.get_logger().setLevel("ERROR")  # that sessions are deprecated is no news for a user
v1 = tf.compat.v1


def described(name: str, dtype: Any, shape: Any) -> dict[str, Any]:
    shape = tf.TensorShape(shape)
    sizes = None if shape.rank is None else [-1 if size is None else size for size in shape.as_list()]
    return {"name": name, "dtype": tf.as_dtype(dtype).name.replace("float", "fp").replace("bfp", "bf"), "shape": sizes}


class Graph:
    """A SavedModel runs in a session too, as it does in TensorFlow Serving."""

    def __init__(self, file: Path, signature: str, inputs: list[str], outputs: list[str]) -> None:
        self.graph = tf.Graph()
        self.session = v1.Session(graph=self.graph)
        with self.graph.as_default():
            signatures = self.load(file)
        chosen = signatures.get(signature or "serving_default")
        if chosen is None and len(signatures) == 1:
            (chosen,) = signatures.values()
        own_inputs, own_outputs = (
            {name: side[name].name for name in sorted(side)}
            for side in ((chosen.inputs, chosen.outputs) if chosen else ({}, {}))
        )
        self.outputs = {
            name: self.tensor("output", name, own_outputs) for name in outputs or own_outputs or self.ends()
        }
        if not inputs and chosen and self.outputs.keys() <= own_outputs.keys():
            inputs = list(own_inputs)
        self.inputs = {name: self.tensor("input", name, own_inputs) for name in inputs}
        keys = {node: name for name, node in own_inputs.items()}
        self.inputs.update({keys.get(op.outputs[0].name, op.name): op.outputs[0] for op in self.unfed()})

    def load(self, file: Path) -> dict[str, Any]:
        data, graph = file.read_bytes(), v1.GraphDef()
        if parses(graph, data) and graph.node and all(node.op for node in graph.node):
            self.restore(graph)
            return {}
        saved = saved_model_pb2.SavedModel()
        if not parses(saved, data) or not saved.meta_graphs:
            raise Refusal(f"{file.name} is no frozen graph, SavedModel or Keras file, or it is cut short")
        served = [meta for meta in saved.meta_graphs if list(meta.meta_info_def.tags) == ["serve"]]
        meta = (served or saved.meta_graphs)[0]
        if file.name == "saved_model.pb":
            v1.saved_model.load(self.session, list(meta.meta_info_def.tags), str(file.parent))
        else:
            self.restore(meta.graph_def)
        return {
            name: signature for name, signature in meta.signature_def.items() if not name.startswith("__saved_model")
        }

    def restore(self, graph: Any) -> None:
        if any(node.op in ("VariableV2", "VarHandleOp") for node in graph.node):
            raise Refusal(
                "the graph has variables, and a lone file lacks their values: freeze it, or name a SavedModel"
            )
        tf.import_graph_def(graph, name="")
        if any(node.name == "init_all_tables" for node in graph.node):
            self.session.run("init_all_tables")

    def tensor(self, role: str, name: str, aliases: dict[str, str]) -> Any:
        node = aliases.get(name, name)
        try:
            return self.graph.get_tensor_by_name(node if ":" in node else node + ":0")
        except (KeyError, ValueError):
            near = difflib.get_close_matches(name, [*aliases, *(op.name for op in self.graph.get_operations())], 1)
            usual = list(aliases) or (self.ends() if role == "output" else [op.name for op in self.placeholders()])
            hint = f'did you mean "{near[0]}"?' if near else "the graph has " + ", ".join(usual[:24])
            raise Refusal(f'unknown {role} "{name}": {hint}') from None

    def placeholders(self) -> list[Any]:
        return [op for op in self.graph.get_operations() if op.type == "Placeholder"]

    def ends(self) -> list[str]:
        """Returns the operations whose results nothing reads."""
        return [
            op.name
            for op in self.graph.get_operations()
            if op.inputs and op.outputs and not any(output.consumers() for output in op.outputs)
        ]

    def unfed(self) -> list[Any]:
        """Returns the placeholders that the outputs need and that are not yet inputs."""
        fed = {tensor.name for tensor in self.inputs.values()}
        needed, queue = set(), [tensor.op for tensor in self.outputs.values() if tensor.name not in fed]
        while queue:
            op = queue.pop()
            if op.name not in needed:
                needed.add(op.name)
                queue += [tensor.op for tensor in op.inputs if tensor.name not in fed] + op.control_inputs
        return [op for op in self.placeholders() if op.name in needed and op.outputs[0].name not in fed]

    def describe(self) -> dict[str, Any]:
        return {
            side: [described(name, tensor.dtype, tensor.shape) for name, tensor in tensors.items()]
            for side, tensors in (("inputs", self.inputs), ("outputs", self.outputs))
        }

    def run(self, inputs: dict[str, Any], wanted: set[str]) -> Any:
        feed = {self.inputs[name]: array for name, array in inputs.items()}
        return self.session.run({name: self.outputs[name] for name in wanted}, feed)


def parses(message: Any, data: bytes) -> bool:
    try:
        message.ParseFromString(data)
    except DecodeError:
        return False
    return True


class Keras:
    def __init__(self, file: Path) -> None:
        import keras

        try:
            self.model = model = keras.models.load_model(str(file), compile=False)
            inputs, outputs = (
                (model.inputs, model.outputs) if isinstance(model, keras.Sequential) else (model.input, model.output)
            )
        except Exception as error:
            cause = re.split(r"\s*(?:Full object config|config=\{)", str(error))[0][:600]
            raise Refusal(
                f"Keras cannot load {file.name}: {cause} (a model with code of its own runs as a SavedModel)"
            ) from None
        self.inputs, self.outputs = self.named(inputs), self.named(outputs)

        def call(*arrays: Any) -> Any:
            given = (
                arrays[0]
                if len(arrays) == 1 and not isinstance(inputs, dict)
                else tf.nest.pack_sequence_as(inputs, arrays)
            )
            return tf.nest.flatten(model(given, training=False))

        specs = (tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in self.inputs.values())
        self.function = tf.function(call, autograph=False).get_concrete_function(*specs)

    @staticmethod
    def named(structure: Any) -> dict[str, Any]:
        """Names tensors by their keys in a dict, or else by their layers."""
        named: dict[str, Any] = {}
        tensors = tf.nest.flatten(structure)
        by_key = isinstance(structure, dict) and len(structure) == len(tensors)
        for name, tensor in zip(sorted(structure) if by_key else [t._keras_history[0].name for t in tensors], tensors):
            named[f"{name}:{len(named)}" if name in named else name] = tensor
        return named

    def describe(self) -> dict[str, Any]:
        results = zip(self.outputs.items(), self.function.structured_outputs)
        return {
            "inputs": [described(name, tensor.dtype, tensor.shape) for name, tensor in self.inputs.items()],
            "outputs": [described(name, result.dtype, tensor.shape) for (name, tensor), result in results],
            "rows": keeps_rows_apart(self.model),
        }

    def run(self, inputs: dict[str, Any], wanted: set[str]) -> Any:
        results = self.function(*(tf.constant(inputs[name], tensor.dtype) for name, tensor in self.inputs.items()))
        return {name: result.numpy() for name, result in zip(self.outputs, results) if name in wanted}


def keeps_rows_apart(layer: Any) -> bool:
    """Keras's own layers do, unless they run other code, work along the first axis, or pad to a batch's longest."""
    kind = type(layer).__name__
    if kind in ("Functional", "Sequential"):
        return all(map(keeps_rows_apart, getattr(layer, "operations", layer.layers)))
    if not is_plain(layer) or (kind == "TextVectorization" and layer.output.shape[-1] is None):
        return False
    return works_by_rows(layer, min(len(tensor.shape) for tensor in tf.nest.flatten(layer.output)))


def is_plain(layer: Any) -> bool:
    return bool(re.match(r"keras\.(src\.)?layers\.", type(layer).__module__)) and "Lambda" not in type(layer).__name__


def works_by_rows(layer: Any, rank: int) -> bool:
    """Looks at a layer whose result has some number of axes, and at the layers that it wraps."""
    config = layer.get_config()
    along = tf.nest.flatten([config.get(key) for key in ("axis", "axes", "attention_axes")])
    if config.get("stateful") or 0 in along or -rank in along or "equation" in config:
        return False
    inner = (getattr(layer, name, None) for name in ("layer", "forward_layer", "backward_layer", "cell"))
    rank -= type(layer).__name__ == "TimeDistributed"
    return all(is_plain(part) and works_by_rows(part, rank) for part in inner if part)


def cause(error: Exception) -> str:
    """Returns TensorFlow's reason without the stack of the code that built the graph."""
    lines = str(getattr(error, "message", error)).split("\nOriginal stack trace")[0].strip().splitlines()
    reasons = [line.strip() for line in lines if line.strip() and not line.startswith(("  ", "\t", "Detected at"))]
    return re.sub(r"\{\{function_node \S+\}\} ?", "", reasons[-1] if reasons else type(error).__name__)


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        file = Path(args["file"])
        inputs, outputs = (names or [] for names in json.loads(args["names"]))
        with file.open("rb") as opened:
            is_keras = opened.read(4) in (b"\x89HDF", b"PK\x03\x04")
        if is_keras and inputs:
            raise Refusal("a Keras model has no nodes to feed but its own inputs: leave out input_names")
        self.model = Keras(file) if is_keras else Graph(file, args["signature"], inputs, outputs)

    def describe(self) -> dict[str, Any]:
        return self.model.describe()

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        try:
            outputs = self.model.run(inputs, request.requested_output_names())
        except (tf.errors.OpError, ValueError) as error:
            callers = isinstance(error, (tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError, ValueError))
            code = pb.TritonError.INVALID_ARG if callers else pb.TritonError.INTERNAL
            return pb.InferenceResponse(error=pb.TritonError(cause(error), code))
        arrays = {
            name: np.asarray(value, object if isinstance(value, bytes) else None) for name, value in outputs.items()
        }
        return pb.InferenceResponse([pb.Tensor(name, array) for name, array in arrays.items()])
