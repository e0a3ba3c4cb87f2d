"""In a worker: noticing that a user's code has run, and which installed modules were imported.

A user's code is any Python file that is not installed: a script, a module that it imports, a plugin file.
It may have changed anything in the process, so the worker gets no further case.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

# Libraries that the bundled plugins import only once a case needs them.
_COMMON_LIBRARIES = frozenset({"PIL", "onnx_ir", "onnxruntime", "psutil"})
# Importing one of these makes test cases. They would hold stray memory unless the node suite imports it.
_NEVER_AHEAD = ("onnx.backend.test.case.node.",)


class Imports(NamedTuple):
    """Names of installed modules: those that any worker may need, and those of other libraries."""

    common: tuple[str, ...] = ()
    other: tuple[str, ...] = ()


class _Watch:
    def __init__(self) -> None:
        self.has_run = False
        self.has_set_environment = False
        self.is_paused = False
        self.modules = set(sys.modules)
        self.packages = {name for name in self.modules if "." not in name}
        self.installed = _installed_folders(self.packages)

    def is_installed(self, file: str) -> bool:
        """True also for code that has no file, such as the `<string>` that makes a dataclass."""
        return file.startswith("<") or os.path.normcase(file).startswith(self.installed)

    def hear(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "exec":
            if not self.is_paused and not self.is_installed(getattr(details[0], "co_filename", "<")):
                self.has_run = True
        elif event == "os.putenv" and not self.is_installed(_caller_outside_os(sys._getframe(1))):
            self.has_set_environment = True


_watch: _Watch | None = None


def watch() -> None:
    """Start watching. Packages that are imported by now count as installed, wherever they lie."""
    global _watch
    _watch = _Watch()
    sys.addaudithook(_watch.hear)


def has_run() -> bool:
    return _watch is not None and _watch.has_run


def mark_as_run() -> None:
    """Say that a user's code runs which `watch` cannot see, since it was loaded earlier or is native."""
    if _watch:
        _watch.has_run = True


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For code that every case of this worker runs alike, so that none is changed by another's."""
    assert _watch
    _watch.is_paused = True
    try:
        yield
    finally:
        _watch.is_paused = False


def new_imports() -> Imports:
    """The installed modules that were imported since the last call, which a template could import ahead."""
    if _watch is None or len(sys.modules) == len(_watch.modules):
        return Imports()
    common, other = [], []
    for name, module in list(sys.modules.items()):
        if name not in _watch.modules and "__main__" not in name and not name.startswith(_NEVER_AHEAD):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and _watch.is_installed(file):
                package = name.partition(".")[0]
                if package in _watch.packages or package in _COMMON_LIBRARIES | sys.stdlib_module_names:
                    common.append(name)
                else:
                    other.append(name)
    _watch.modules = set(sys.modules)
    if _watch.has_set_environment:
        return Imports()  # A library may read the user's variable as it is imported, so it must come after.
    return Imports(tuple(common), tuple(other))


def _installed_folders(packages: set[str]) -> tuple[str, ...]:
    folders = [os.path.dirname(os.__file__)]
    folders += [entry for entry in sys.path if entry.rstrip("/\\").endswith("-packages")]
    for name in packages - sys.stdlib_module_names:
        path = getattr(sys.modules[name], "__dict__", {}).get("__path__")
        if isinstance(path, list):
            folders += path
    return tuple({os.path.normcase(os.path.join(folder, "")) for folder in folders})


def _caller_outside_os(frame: FrameType | None) -> str:
    while frame and frame.f_globals.get("__name__") in ("os", "collections.abc"):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else "<"
