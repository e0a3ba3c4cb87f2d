"""In a worker: noticing that a user's code has run, and which modules were imported.

A user's code is any Python file that is not installed: a script, a module that it imports, a plugin file.
It may have changed anything in the process, so the worker gets no further case. An engine is the exception,
wherever its code lies: it stays loaded, and its failures are confirmed in a fresh process instead.
"""

import contextlib
import importlib
import os
import sys
import time
from collections.abc import Iterator
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

# Libraries that the bundled plugins import only once a case needs them.
_COMMON_LIBRARIES = frozenset({"PIL", "onnx_ir", "onnxruntime", "psutil"}) | sys.stdlib_module_names
# Importing one of these makes test cases. They would hold stray memory unless the node suite imports it.
_NEVER_AHEAD = ("onnx.backend.test.case.node.",)


class Imports(NamedTuple):
    """Modules in the order of their import, with what a template needs to import them in the same way.

    They `are_common` if any worker may need them. `blocked` names modules that were made to seem absent,
    as an engine's telemetry is. `edited_at` has the time of each of their files that is not installed.
    """

    modules: list[str]
    are_common: bool = True
    blocked: tuple[str, ...] = ()
    environment: dict[str, str] | None = None
    folder: str = "/"
    search_path: list[str] | None = None
    edited_at: dict[str, int] | None = None

    def repeat(self) -> None:
        """Import them in a template. If one fails, the worker that needs it will say why."""
        sys.modules.update(dict.fromkeys(self.blocked))  # type: ignore[arg-type]
        os.environ.update(self.environment or {})
        sys.path[:] = self.search_path or sys.path
        for name in self.modules:
            with contextlib.suppress(Exception, SystemExit), contextlib.chdir(self.folder):
                importlib.import_module(name)


class _Watch:
    def __init__(self) -> None:
        self.has_run = self.has_set_environment = self.is_paused = False
        self.wanted: dict[str, None] = {}
        self.environment, self.started_ns = dict(os.environ), time.time_ns()
        self.packages = {name for name in sys.modules if "." not in name}
        self.installed = _installed_folders(self.packages)

    def is_installed(self, file: str) -> bool:
        """True also for code that has no file, such as the `<string>` that makes a dataclass."""
        return file.startswith("<") or os.path.normcase(file).startswith(self.installed)

    def hear(self, event: str, details: tuple[Any, ...]) -> None:
        if self.is_paused:
            return
        if event == "exec" and not self.is_installed(getattr(details[0], "co_filename", "<")):
            self.has_run = True
        elif event == "os.putenv" and not self.is_installed(_caller_outside_os(sys._getframe(1))):
            self.has_set_environment = True

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        """As the first of the import system's finders, it hears of each import as that begins."""
        if "__main__" not in name and not name.startswith(_NEVER_AHEAD):
            self.wanted[name] = None


_watch: _Watch


def watch() -> None:
    """Start noting imports. Packages that are imported by now count as installed, wherever they lie."""
    global _watch
    _watch = _Watch()
    sys.meta_path.insert(0, _watch)


@cache
def watch_for_scripts() -> None:
    """Start to notice a user's code as it runs. That slows all else, so only a build asks for it."""
    sys.addaudithook(_watch.hear)


def has_run() -> bool:
    return _watch.has_run


def has_imported_own_files() -> bool:
    """Whether a module that is not installed has been imported since the last answer, even by an engine."""
    return not all(map(_watch.is_installed, _new_files().values()))


def mark_as_run() -> None:
    """Say that a user's code runs which `watch` cannot see, since it was loaded earlier or is native."""
    _watch.has_run = True


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For an engine, and for loading the plugin files that every case of this worker has."""
    was_paused, _watch.is_paused = _watch.is_paused, True
    try:
        yield
    finally:
        _watch.is_paused = was_paused


def new_imports() -> Imports | None:
    """The modules that were imported since the last call, which a template could import ahead."""
    if not _watch.wanted:
        return None
    files = _new_files()
    _watch.wanted.clear()
    # A library may read a script's variable as it is imported, so it must come after the script.
    if not files or _watch.has_set_environment:
        return None
    own = {file: edited_at(file) for file in files.values() if not _watch.is_installed(file)}
    # A script's modules are its own, and so is what an engine has just generated for one model.
    own_ahead = {file: ns for file, ns in own.items() if ns and ns < _watch.started_ns and not _watch.has_run}
    modules = [name for name, file in files.items() if file not in own or file in own_ahead]
    if {name.partition(".")[0] for name in modules} <= _watch.packages | _COMMON_LIBRARIES:
        return Imports(modules)
    if _watch.has_run:
        return Imports(modules, are_common=False)
    blocked = tuple(name for name, module in list(sys.modules.items()) if module is None)
    environment = dict(os.environ.items() - _watch.environment.items())
    return Imports(modules, False, blocked, environment, os.getcwd(), sys.path, own_ahead)


def edited_at(file: str) -> int | None:
    try:
        return os.stat(file).st_mtime_ns
    except OSError:
        return None


def _new_files() -> dict[str, str]:
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in _watch.wanted}
    return {name: file for name, file in files.items() if isinstance(file, str)}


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
