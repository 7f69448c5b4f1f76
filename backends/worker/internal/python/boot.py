"""Makes the worker's modules importable from memory, so that it needs no file and leaves none."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any


class Embedded:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader) if name in self.sources else None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        code = compile(self.sources[module.__name__], f"<tutti>/{module.__name__}.py", "exec", dont_inherit=True)
        exec(code, module.__dict__)


def boot(sources: dict[str, str]) -> None:
    sys.path[:] = [entry for entry in sys.path if entry]  # the working directory is tutti's, not the model's
    sys.meta_path.insert(0, Embedded(sources))
    importlib.import_module("tutti_link").link.open(*map(int, sys.argv[-3:]))
    del sys.argv[1:]  # for models that parse it
    importlib.import_module("tutti_start").main()
