"""Tells tutti which files a model depends on, so that a reload notices when one changes.

An audit hook sees what Python code opens. It cannot see what a native library does, such as ONNX Runtime or
safetensors, so the weights that the model names, or that lie beside a file it has read, count as read too.
"""

from __future__ import annotations

import _thread
import importlib.machinery
import importlib.util
import itertools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType
from typing import Any

from tutti_link import FILE, link, pack

# The actions of a report. The Go type dependencies says what each means.
LOADED, USED, WRITTEN, UNKNOWN = "loaded", "used", "written", "unknown"

MAX_FILES = 4096
MAX_TEXTS = 20000
MAX_TEXT_LENGTH = 1024
MAX_ITEMS = 256  # a larger list or dict is data, and no setting
MAX_DEPTH = 3

WEIGHTS = (
    *(".onnx", ".ort", ".onnx_data", ".data", ".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".gguf", ".engine"),
    *(".plan", ".h5", ".hdf5", ".keras", ".pb", ".tflite", ".model", ".ubj", ".cbm", ".ftz", ".faiss", ".index"),
)
PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
IGNORED = (f"{Path(os.__file__).parent}{os.sep}", "/proc/", "/sys/", "/dev/")
SYSTEM = ("/etc/", "/run/", "/var/run/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/share/")
SCRATCH = {Path("/tmp"), Path("/var/tmp"), Path(os.environ.get("TMPDIR") or "/tmp")}
EVENTS = {
    *("open", "os.listdir", "os.scandir", "import", "ctypes.dlopen", "sqlite3.connect", "exec"),
    *("os.rename", "tempfile.mkstemp", "tempfile.mkdtemp"),
}


def absolute(name: Any) -> Path:
    return Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100, since resolve would follow a link that may be moved


def is_own(path: Path | str) -> bool:
    """Reports whether a path belongs to the model, and not to the interpreter, its packages or the system."""
    return not str(path).startswith(IGNORED) and PACKAGE_FOLDERS.isdisjoint(str(path).split(os.sep))  # noqa: PTH206


def is_private(path: Path, folder: Path) -> bool:
    """Reports whether a file may be a secret or differ between replicas, for a model in some folder.

    Those are the system's, such as a pod's token, and hidden ones, such as .env and ~/.aws/credentials.
    """
    if any(place.name.startswith(".") for place in {path, *path.parents} - {folder, *folder.parents}):
        return True
    return str(path).startswith(SYSTEM) and folder not in path.parents


def add_latest(paths: dict[str, None], path: str) -> None:
    paths[path] = None
    if len(paths) > MAX_FILES:
        del paths[next(iter(paths))]


def report(action: str, path: str) -> None:
    if link.forked:
        return
    parts = [pack(FILE, meta={"action": action, "file": path})]
    if link.lock.locked():  # perhaps by this thread, if the collector has run a finalizer
        _thread.start_new_thread(link.send, (parts,))
    else:
        link.send(parts)


def texts_in(value: object, depth: int = MAX_DEPTH) -> Iterator[str]:
    """Yields the strings and paths in some code's constants, or in a value."""
    if isinstance(value, (str, PurePath)):
        yield str(value)
    elif isinstance(value, CodeType):
        for constant in value.co_consts:
            yield from texts_in(constant)
    elif isinstance(value, dict) and depth and len(value) <= MAX_ITEMS:
        yield from texts_in(list(value.values()), depth)
    elif isinstance(value, (list, tuple)) and depth and len(value) <= MAX_ITEMS:
        for item in value:
            yield from texts_in(item, depth - 1)


def is_compiled_from(source: Path) -> bool:
    """Reports whether a module's .pyc, if it has one, is surely of this source.

    Python compares only the size and the second of the last change, which a new file may share with the old.
    """
    try:
        return Path(importlib.util.cache_from_source(str(source))).stat().st_mtime > source.stat().st_ctime
    except OSError:
        return True


class Files:
    """The paths that it keeps are strings, since a Path costs more than the open that it stands for."""

    def __init__(self) -> None:
        self.begun = time.time()
        self.loading = False
        self.searching = 0  # the thread that looks for weights, whose own listings do not count
        self.used: set[str] = set()
        self.loaded: set[str] = set()
        self.written: dict[str, None] = {}  # the latest files
        self.temporary: dict[str, None] = {}  # the latest files and folders that tempfile has made
        self.texts: dict[tuple[Path, str], None] = {}  # that may name a file, each with the folder of its code

    def watch(self) -> None:
        self.loading = True
        get_code = importlib.machinery.SourceFileLoader.get_code

        def get_fresh_code(loader: Any, name: str) -> Any:
            source = absolute(loader.path)
            if is_own(source):
                self.read(str(source))
                if not is_compiled_from(source):
                    return loader.source_to_code(loader.get_data(loader.path), loader.path)
            elif "." not in name and not PACKAGE_FOLDERS.isdisjoint(source.parts):
                self.use(str(source))  # an upgrade replaces every file of a package, so one stands for all
            return get_code(loader, name)

        importlib.machinery.SourceFileLoader.get_code = get_fresh_code  # type: ignore[method-assign,assignment]

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in EVENTS and self.searching != _thread.get_ident():
                with suppress(Exception):  # what a hook raises would fail the model's own call
                    self.notice(event, args)

        sys.addaudithook(audit)

    def notice(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "exec":
            if self.loading and not args[0].co_filename.startswith("<"):
                self.remember(absolute(args[0].co_filename), args[0])
            return
        name = args[1] if event in ("import", "os.rename") else args[0]  # an import has a file only if it is native
        if name is None or isinstance(name, int):
            return
        path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100
        if event.startswith("tempfile."):
            add_latest(self.temporary, path)
        elif not is_own(path) or "__pycache__" in path or self.is_temporary(path):
            return
        elif event == "os.rename" or (event == "open" and args[2] & (os.O_WRONLY | os.O_TRUNC)):
            self.write(path)
        elif event == "open" and args[2] & os.O_CREAT:
            self.use(path)
            self.write(path)
        elif event == "sqlite3.connect" or (event == "open" and args[2] & os.O_RDWR):
            self.use(path)
        elif event in ("os.listdir", "os.scandir"):
            # An import lists every folder of sys.path, and what else lies there is nothing to the model.
            if "importlib" not in sys._getframe(2).f_globals["__name__"]:
                self.use(path)
        else:
            self.read(path)

    def is_temporary(self, path: str) -> bool:
        while path and path not in self.temporary:
            path = path.rpartition(os.sep)[0]
        return bool(path)

    def read(self, path: str) -> None:
        self.use(path)
        if self.loading and path in self.used:
            self.loaded.add(path)

    def use(self, path: str) -> None:
        if path in self.used or len(self.used) > MAX_FILES or (path in self.written and not self.loading):
            return
        self.used.add(path)
        report(USED if len(self.used) <= MAX_FILES else UNKNOWN, path)

    def write(self, path: str) -> None:
        if path in self.written:
            return
        if len(self.written) < MAX_FILES or path in self.used:
            report(WRITTEN, path)
        add_latest(self.written, path)

    def remember(self, source: Path, value: object) -> None:
        if not is_own(source):
            return
        for text in texts_in(value):
            if len(self.texts) < MAX_TEXTS and text.strip("./\\") and len(text) < MAX_TEXT_LENGTH and "\n" not in text:
                self.texts[source.parent, text] = None

    def finish_loading(self, source: Path, *values: object) -> None:
        """Reports what was loaded, also by native code. The values may name files, relative to the model's source."""
        if not self.loading:
            return
        self.searching = _thread.get_ident()
        loaded = set(map(Path, self.loaded.copy()))
        for value in values:
            self.remember(source, value)
        for module in list(sys.modules.values()):
            with suppress(Exception):  # anything may stand in sys.modules
                variables = object.__getattribute__(module, "__dict__")  # which wakes no lazy module
                if Path(variables["__file__"]) in loaded:
                    self.remember(Path(variables["__file__"]), {k: v for k, v in variables.items() if k[:2] != "__"})
        found: set[Path] = set()
        for folder in {path.parent for path in loaded if path.suffix != ".py"} - SCRATCH:
            with suppress(OSError):
                found.update(path for path in folder.iterdir() if path.name.endswith(WEIGHTS))
        for folder, text in list(self.texts):
            with suppress(OSError, ValueError):  # most texts are no path at all
                found.update(self.named(folder, text))
        for path in sorted(found - loaded):
            with suppress(OSError):
                self.use_found(path)
        for path in map(Path, sorted(self.loaded.copy())):
            with suppress(OSError):
                # To watch a file that each start makes anew would start the model for ever.
                if path.stat().st_ctime <= self.begun and not is_private(path, source.parent):
                    report(LOADED, str(path))
        self.written.clear()  # so that tutti learns which of them the model goes on writing
        self.texts.clear()
        self.loading = False
        self.searching = 0

    def named(self, folder: Path, text: str) -> Iterator[Path]:
        """Yields the files that a text in some folder's code may stand for."""
        paths = [path for path in {absolute(folder / text), absolute(text)} if is_own(path) and path.exists()]
        if not paths and text.endswith(WEIGHTS):  # the end of a name that the code puts together
            yield from (path for path in folder.iterdir() if path.name.endswith(PurePath(text).name))
        for path in paths:
            if path.is_file():
                yield path
                if path.suffix == ".onnx":  # whose weights may lie in a file of their own
                    yield from (other for other in path.parent.iterdir() if other.name.startswith(path.name))
            elif path not in SCRATCH and not any(path in (place, *place.parents) for place in (folder, Path.cwd())):
                inside = itertools.islice(path.rglob("*"), MAX_FILES)
                yield from (other for other in inside if other.name.endswith(WEIGHTS))

    def use_found(self, path: Path) -> None:
        if not path.name.endswith(WEIGHTS):
            if str(path) not in self.written:  # such as a log
                self.use(str(path))
            return
        self.read(str(path))
        if path.stat().st_ctime > self.begun and str(path) not in self.written:
            report(UNKNOWN, str(path))  # the model may have read the file that this one replaced


files = Files()
