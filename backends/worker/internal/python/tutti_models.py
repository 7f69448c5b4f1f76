"""Asks tutti whether other models are ready, and to load or unload them."""

from __future__ import annotations

import numpy as np

from tutti_link import CALL
from tutti_request import calls
from tutti_tensor import Tensor


class StartAgain(BaseException):
    """Ends a start that tutti will repeat with one more model loaded. It is no Exception, so models let it pass."""


def is_model_ready(model_name: str, model_version: str = "") -> bool:
    return bool(calls.ask(CALL, {"action": "ready", "model": model_name, "version": int(model_version or -1)}))


def load_model(model_name: str, config: str = "", files: dict[str, bytes] | None = None) -> None:
    contents = [Tensor(name, np.frombuffer(content, np.uint8)) for name, content in (files or {}).items()]
    if not calls.ask(CALL, {"action": "load", "model": model_name, "config": config}, contents):
        raise StartAgain


def unload_model(model_name: str, unload_dependents: bool = False) -> None:
    calls.ask(CALL, {"action": "unload", "model": model_name, "dependents": bool(unload_dependents)})
