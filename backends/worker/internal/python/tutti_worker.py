"""Loads a TritonPythonModel and gives it requests."""

from __future__ import annotations

import importlib.util
import json
import sys
import threading
import traceback
from collections.abc import Coroutine
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import triton_python_backend_utils as utils
from tutti_config import ModelConfig
from tutti_files import absolute, files
from tutti_link import DONE, FINAL, READY, STOP, link, pack, read_head
from tutti_models import StartAgain
from tutti_report import Logger
from tutti_request import InferenceRequest, calls
from tutti_response import InferenceResponse, InferenceResponseSender
from tutti_tensor import TritonModelException, read_tensor

if TYPE_CHECKING:
    import asyncio

DONE_MESSAGE = pack(DONE)


def import_file(name: str, file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise TritonModelException(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_model(file: Path, args: dict[str, str]) -> Any:
    """As in Triton, the version's folder is a package, and it and the model's folder are searched last."""
    utils._model_dir = str(file.parent)
    sys.path += dict.fromkeys([args["model_repository"], str(file.parent)])
    package, init = args["model_version"], file.with_name("__init__.py")
    if init.exists():
        import_file(package, init)
    else:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(file.parent)]
    name = f"{package}.{file.stem}"
    model = getattr(sys.modules.get(name) or import_file(name, file), "TritonPythonModel", None)
    if not hasattr(model, "execute"):
        raise TritonModelException(f"{file} has no class TritonPythonModel with a method execute")
    return model


def import_source(source: str) -> Any:
    """Imports one of tutti's own models."""
    module = sys.modules["tutti_model"] = ModuleType("tutti_model")
    exec(compile(source, "<tutti>/model.py", "exec", dont_inherit=True), module.__dict__)
    return module.TritonPythonModel


def start(settings: dict[str, Any]) -> Worker | None:
    threading.Thread(target=calls.listen, name="tutti", daemon=True).start()
    args = settings["args"]
    model = import_source(settings["source"]) if "source" in settings else import_model(Path(settings["file"]), args)
    source = absolute(settings["file"])
    parameters = json.loads(args["model_config"]).get("parameters")
    if settings.get("action") == "complete":
        config = ModelConfig(args["model_config"])
        if hasattr(model, "auto_complete_config"):
            config = model.auto_complete_config(config)
        if not isinstance(config, ModelConfig):
            raise TritonModelException("auto_complete_config must return the ModelConfig that it is given")
        files.finish_loading(source, parameters)
        link.send([pack(READY, meta={"message": str(config)})])
        return None
    worker = Worker(model(), json.loads(args["model_config"]))
    if hasattr(worker.model, "initialize"):
        worker.model.initialize(args)
    if settings.get("action") == "describe":
        link.send([pack(READY, meta={"message": json.dumps(worker.model.describe())})])
        return None
    files.finish_loading(source, parameters, getattr(worker.model, "__dict__", None))
    link.send([pack(READY)])
    return worker


def report(where: str, error: BaseException) -> str:
    """Logs an exception without its message, which may hold a user's text, and returns what the caller is told."""
    if isinstance(error, StartAgain):
        return "the model starts again, with a model that it has loaded"
    stack = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<tutti>")]
    if not stack and isinstance(error, TritonModelException):
        return str(error)
    Logger.log_error(f"{where} raised {type(error).__name__}\n" + "".join(traceback.format_list(stack)).rstrip())
    own = [frame for frame in stack if frame.filename.startswith(utils._model_dir)]
    at = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{at}"


class Worker:
    def __init__(self, model: Any, config: dict[str, Any]) -> None:
        self.model = model
        self.decoupled = utils.using_decoupled_model_transaction_policy(config)
        self.outputs = frozenset(output["name"] for output in config["output"])
        self.loop: asyncio.AbstractEventLoop | None = None
        self.tasks: set[object] = set()  # the loop holds them only weakly

    def serve(self) -> None:
        calls.allowed = True
        while self.execute(self.read()):
            pass
        calls.allowed = False
        if hasattr(self.model, "finalize"):
            try:
                self.model.finalize()
            except Exception as error:
                report("finalize", error)

    def read(self) -> list[InferenceRequest]:
        stream, batch, flags = link.work, [], 0
        while not flags & FINAL:
            kind, number, flags, meta, count = read_head(stream)
            if kind == STOP:
                break
            request = InferenceRequest.__new__(InferenceRequest)
            request._meta = meta or {}
            request._outputs = frozenset(meta["outputs"]) if meta and "outputs" in meta else self.outputs
            request._inputs = [read_tensor(stream) for _ in range(count)]
            request._sender = InferenceResponseSender(number, request._outputs, self.decoupled)
            batch.append(request)
        return batch

    def execute(self, batch: list[InferenceRequest]) -> bool:
        if not batch:
            return False
        senders = [request.get_response_sender() for request in batch]
        parts = [DONE_MESSAGE]  # first, so that tutti sends the next batch before it reads these responses
        try:
            result = self.model.execute(batch)
            if type(result) is not list and isinstance(result, Coroutine):
                result = self.schedule(result, senders)
            if result is not None:
                self.answer(parts, senders, result)
        except (Exception, StartAgain) as error:
            self.fail(parts, senders, error)
        link.send(parts)
        return True

    def answer(self, parts: list[Any], senders: list[InferenceResponseSender], responses: object) -> None:
        if self.decoupled:
            raise TritonModelException("the model is decoupled, so execute must return None")
        if not isinstance(responses, list):
            raise TritonModelException(f"execute must return a list, but returned {type(responses).__name__}")
        if len(responses) != len(senders):
            raise TritonModelException(f"execute returned {len(responses)} responses for {len(senders)} requests")
        for sender, response in zip(senders, responses):
            if isinstance(response, InferenceResponse):
                sender._append(parts, response, FINAL)
            elif response is not None:
                raise TritonModelException(f"execute returned {type(response).__name__} for an InferenceResponse")

    def fail(self, parts: list[Any], senders: list[InferenceResponseSender], error: BaseException) -> None:
        message = report("execute", error)
        for sender in senders:
            sender._fail(parts, message, shared=len(senders) > 1)

    def schedule(self, coroutine: Coroutine[Any, Any, Any], senders: list[InferenceResponseSender]) -> Any:
        """Runs an async execute. That of a decoupled model goes on while later requests come."""
        import asyncio

        if self.loop is None:
            self.loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self.loop)
            threading.Thread(target=self.loop.run_forever, name="asyncio", daemon=True).start()

        async def guarded() -> None:
            try:
                await coroutine
            except (Exception, StartAgain, asyncio.CancelledError) as error:
                parts: list[Any] = []
                self.fail(parts, senders, error)
                link.send(parts)

        if not self.decoupled:
            return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()
        task = asyncio.run_coroutine_threadsafe(guarded(), self.loop)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return None
