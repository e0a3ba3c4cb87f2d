"""The side of an isolated session that runs in the helper process, which holds one session at a time."""

import contextlib
import gc
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from onnx_fixtures._api.errors import UsageError
from onnx_fixtures._api.value import Value
from onnx_fixtures._backends.context import BackendContext
from onnx_fixtures._backends.in_process import model_in_memory, runner_on, with_cause
from onnx_fixtures._backends.runner import Runner
from onnx_fixtures._formats.model import StoredModel, open_model
from onnx_fixtures._formats.model_parsing import read_model
from onnx_fixtures._os.process import keep_output
from onnx_fixtures._recipes.registry import PluginSet, Registry, load_registry


class SessionRequest(NamedTuple):
    """`model` is bytes or an absolute path. Paths among the `options` are relative to `home`."""

    model: bytes | str
    backend: str
    options: dict[str, Any]
    plugins: PluginSet
    home: str
    tree_code: bool


_runner: Runner | None = None
_cleanup = contextlib.ExitStack()


def prepare(plugins: PluginSet) -> None:
    onnx.defs.has("Abs")  # The first question about any operator loads them all.
    with contextlib.suppress(UsageError):  # A failure shows when a session needs the plugins.
        load_registry(plugins.installed())
    gc.freeze()


def load(request: SessionRequest) -> tuple[str, str, list[str]]:
    """The name and the version of the backend that took the model, and the files that it read."""
    global _runner
    keep_output()
    registry = load_registry(request.plugins)
    context = BackendContext(_model(request.model, registry), request.home, request.tree_code)
    _runner = runner_on(context, registry, request.backend, request.options)
    with with_cause():
        engine = _runner.engine
    return engine.name, engine.version, context._sources


def run(inputs: dict[str, Value]) -> dict[str, Value]:
    assert _runner
    with with_cause():
        return _runner.run(inputs, declared=False)


def unload(_: None) -> None:
    global _runner
    _runner = None
    gc.collect()
    _cleanup.close()


def _model(source: bytes | str, registry: Registry) -> StoredModel:
    if isinstance(source, bytes):
        return model_in_memory(source, _cleanup)
    if Path(source).suffix in (".onnx", ".ort", ""):  # A model that is not published yet has no suffix.
        return open_model(Path(source), registry.read_signature)
    return model_in_memory(read_model(source).SerializeToString(), _cleanup)
