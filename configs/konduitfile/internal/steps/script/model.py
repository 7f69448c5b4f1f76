"""Runs the script of a PYTHON step. The Go type outline describes how its variables travel."""

from __future__ import annotations

import json
import math
import numbers
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import triton_python_backend_utils as pb

CENTRE, CORNERS = ("cx", "cy", "width", "height"), ("x1", "y1", "x2", "y2")
BINARY = (bytes, bytearray, memoryview)
EXACT = 2**53  # a float64 holds every integer below this


def take(outline: Any, parts: Iterator[bytes]) -> Any:
    kind = outline["type"]
    if "dtype" not in outline:
        if kind == "LIST":
            return [take(item, parts) for item in outline.get("items", [])]
        return next(parts).decode() if kind in ("STRING", "DATA") else next(parts)
    dtype, shape = outline["dtype"], outline.get("shape", [])
    if dtype in ("string", "json", "bytes"):
        texts = [next(parts) for _ in range(math.prod(shape))]
        return np.array(texts if dtype == "bytes" else [text.decode() for text in texts], object).reshape(shape)
    array = np.frombuffer(next(parts), dtype.replace("fp", "float")).reshape(shape)
    if kind == "NDARRAY":
        return array.copy()  # the script may write to it
    values = array.tolist()
    if kind not in ("POINT", "BOUNDING_BOX"):
        return values
    about = {"label": outline.get("label"), "probability": values.pop() if outline.get("probable") else None}
    if kind == "POINT":
        return {**dict(zip("xyz", values)), **about, "dimensions": len(values)}
    return {**dict(zip(CENTRE + CORNERS, values)), **about}


def kind_of(value: object) -> str:
    """Returns the type of an item of an inner list, which nothing declares."""
    kinds: list[tuple[Any, str]] = [
        ((bool, np.bool_), "BOOLEAN"),
        (numbers.Integral, "INT64"),
        (numbers.Real, "DOUBLE"),
        (str, "STRING"),
        (BINARY, "BYTES"),
        (np.ndarray, "NDARRAY"),
        (dict, "DATA"),
    ]
    return next((kind for types, kind in kinds if isinstance(value, types)), "LIST")


def add(value: Any, kind: str, items: str, parts: list[bytes]) -> dict[str, Any]:
    """Appends a value's content, and returns its outline."""
    if kind == "LIST" and isinstance(value, np.ndarray) and value.ndim:
        value = list(value)
    elif kind != "NDARRAY" and isinstance(value, (np.ndarray, np.generic)) and value.size == 1:
        value = value.item()
    given = kind_of(value)
    if kind == "NDARRAY" and isinstance(value, (np.ndarray, np.generic)):
        return add_array(np.asarray(value), kind, parts)
    if kind in ("BOOLEAN", "INT64", "DOUBLE") and (given == kind or (given, kind) == ("INT64", "DOUBLE")):
        if (given, kind) == ("INT64", "DOUBLE") and float(value) != int(value):
            raise ValueError("a DOUBLE cannot hold the integer exactly: declare it as int, or convert it with float")
        return add_array(np.array(value, {"BOOLEAN": "bool", "INT64": "int64", "DOUBLE": "float64"}[kind]), kind, parts)
    if kind in ("POINT", "BOUNDING_BOX") and isinstance(value, dict):
        return add_labelled(value, kind, parts)
    if kind == "LIST" and isinstance(value, (list, tuple)):
        return add_list(value, items, parts)
    if kind == "DATA" and isinstance(value, dict):
        parts.append(json.dumps(value, allow_nan=False, default=lambda number: number.tolist()).encode())
    elif kind in ("STRING", "DATA") and given in ("STRING", "BYTES"):
        parts.append((value if given == "STRING" else bytes(value).decode()).encode())
    elif kind in ("BYTES", "IMAGE") and given == "BYTES":
        parts.append(bytes(value))
    else:
        raise TypeError(f"expected {kind}, but got {type(value).__name__}")
    return {"type": kind}


def add_list(values: Any, items: str, parts: list[bytes]) -> dict[str, Any]:
    if not items:
        kinds = {kind_of(value) for value in values}
        items = "DOUBLE" if "DOUBLE" in kinds else min(kinds, default="")
    if items in ("INT64", "DOUBLE") and values:
        values = [value.item() if isinstance(value, np.ndarray) and value.size == 1 else value for value in values]
        for value in {type(value): value for value in values}.values():
            add(value, items, "", [])  # refuses any other type
        array = np.array(values, "int64" if items == "INT64" else "float64")
        for large in np.flatnonzero(np.abs(array) >= EXACT):
            add(values[large], items, "", [])  # refuses an integer that was rounded
        return add_array(array, "LIST", parts)
    return {"type": "LIST", "of": items, "items": [add(value, items, "", parts) for value in values]}


def add_array(array: Any, kind: str, parts: list[bytes]) -> dict[str, Any]:
    dtype = array.dtype.name.replace("float", "fp")
    if array.dtype.kind in "OSU":
        texts = array.ravel().tolist()
        if not all(isinstance(text, (str, bytes)) for text in texts):
            raise TypeError("an array of objects must hold strings")
        dtype = "string" if all(isinstance(text, str) for text in texts) else "bytes"
        parts += [text.encode() if isinstance(text, str) else text for text in texts]
    elif array.dtype.kind in "biuf" and array.itemsize <= 8:
        parts.append(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    else:
        raise TypeError(f"an array of {array.dtype} is not supported")
    return {"type": kind, "dtype": dtype, "shape": array.shape}


def add_labelled(value: dict[str, Any], kind: str, parts: list[bytes]) -> dict[str, Any]:
    forms = [("x", "y", "z"), ("x", "y")] if kind == "POINT" else [CENTRE, CORNERS]
    keys = next((form for form in forms if all(value.get(key) is not None for key in form)), None)
    if keys is None:
        raise TypeError(f"a {kind} needs the keys {', or '.join(' '.join(form) for form in forms)}")
    probable = value.get("probability") is not None
    array = np.array([float(value[key]) for key in (*keys, *["probability"] * probable)])
    label = "" if value.get("label") is None else str(value["label"])
    return {**add_array(array, kind, parts), "label": label, "probable": probable, "centred": keys == CENTRE}


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        script = json.loads(json.loads(args["model_config"])["parameters"]["script"]["string_value"])
        self.inputs, self.outputs = script["inputs"], script["outputs"]
        sys.path[:] = script["before"] + sys.path + script["after"]
        imports, self.code = (
            compile(source["text"], source["name"], "exec", dont_inherit=True)
            for source in (script["imports"], script["code"])
        )
        pb._model_dir = self.code.co_filename  # whose lines an error names
        self.variables: dict[str, Any] = {"__name__": "__main__"}
        exec(imports, self.variables)
        # One caller's values must not reach the next. An output that the imports have set is the script's own state.
        self.defaults = {name: self.variables[name] for name in self.inputs if name in self.variables}
        outputs = [name for name, _, _ in self.outputs]
        outputs += ["len_" + name for name in outputs]
        self.passing = self.inputs + [name for name in outputs if name not in self.variables]

    def execute(self, requests: list[Any]) -> list[Any]:
        (request,) = requests
        parts = iter(request.inputs()[0].as_numpy().tolist())
        try:
            self.variables.update({outline["name"]: take(outline, parts) for outline in json.loads(next(parts))})
            return [self.run()]
        finally:
            for name in self.passing:
                self.variables.pop(name, None)
            self.variables.update(self.defaults)

    def run(self) -> Any:
        absent = [name for name in self.inputs if name not in self.variables]
        try:
            exec(self.code, self.variables)
        except SystemExit:
            raise pb.TritonModelException("the script called exit") from None
        except NameError as error:
            for name in absent:
                if str(error).startswith(f"name {name!r} is not defined"):
                    missing = pb.TritonError(f'key "{name}" is missing', pb.TritonError.INVALID_ARG)
                    return pb.InferenceResponse(error=missing)
            raise
        parts = [b""]
        parts[0] = json.dumps([self.result(name, kind, items, parts) for name, kind, items in self.outputs]).encode()
        return pb.InferenceResponse([pb.Tensor("variables", np.array(parts, object))])

    def result(self, name: str, kind: str, items: str, parts: list[bytes]) -> dict[str, Any]:
        if name not in self.variables:
            raise pb.TritonModelException(f'the script did not set the output "{name}"')
        value = self.variables[name]
        try:
            if isinstance(value, BINARY):
                value = bytes(value)[: self.variables.get("len_" + name)]
            return {**add(value, kind, items, parts), "name": name}
        except (TypeError, ValueError, OverflowError, AttributeError) as error:
            raise pb.TritonModelException(f'output "{name}": {error}') from None
