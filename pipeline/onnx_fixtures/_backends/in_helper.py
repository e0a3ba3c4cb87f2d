"""The side of an isolated session that runs in the helper process, which holds one session at a time."""

import contextlib
import gc
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from onnx_fixtures._api.errors import (
    CaseError,
    NotInstalledError,
    SessionError,
    UnsupportedError,
    UsageError,
    explain,
)
from onnx_fixtures._api.value import Value
from onnx_fixtures._backends.context import EngineContext
from onnx_fixtures._backends.runner import Runner
from onnx_fixtures._formats.model import StoredModel, open_model
from onnx_fixtures._formats.model_parsing import parse_model, read_model
from onnx_fixtures._os import user_code
from onnx_fixtures._recipes.policy import Policy
from onnx_fixtures._recipes.preloading import load_installed_plugins
from onnx_fixtures._recipes.registry import PluginSet, Registry, load_registry
from onnx_fixtures._recipes.setup import find_backend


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
    load_installed_plugins(plugins)
    gc.freeze()


def load(request: SessionRequest) -> tuple[str, str, list[str]]:
    """The name and the version of the backend that took the model, and the files that it read."""
    global _runner
    with user_code.unwatched():  # A helper is reused only for the same plugins.
        registry = load_registry(request.plugins)
    order = Policy(registry, {}).backends(request.backend, request.options)
    try:
        find_backend(registry, *order[0])
    except CaseError as error:
        raise UsageError(str(error).replace("record.options", "options")) from None
    context = EngineContext(_model(request.model, registry), request.home, request.tree_code)
    _runner = Runner(context, registry, order)
    with _with_cause():
        engine = _runner.engine
    return engine.name, engine.version, context.sources


def run(inputs: dict[str, Value]) -> dict[str, Value]:
    assert _runner
    with _with_cause():
        return _runner.run(inputs, declared=False)


def unload(_: None) -> None:
    global _runner
    _runner = None
    gc.collect()
    _cleanup.close()


@contextlib.contextmanager
def _with_cause() -> Iterator[None]:
    try:
        yield
    except (SessionError, UsageError):
        raise
    except NotInstalledError as error:
        raise UsageError(explain(error)) from None
    except UnsupportedError as error:
        raise SessionError(explain(error), "unsupported") from None
    except Exception as error:
        raise SessionError(explain(error), "error") from None


def _model(source: bytes | str, registry: Registry) -> StoredModel:
    if isinstance(source, bytes):
        return _model_in_memory(source)
    if source.endswith((".onnx", ".ort")):
        return open_model(Path(source), registry.read_signature)
    return _model_in_memory(read_model(source).SerializeToString())


def _model_in_memory(data: bytes) -> StoredModel:
    @cache
    def write_file() -> Path:
        folder = _cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        path = Path(folder, "model.onnx")
        path.write_bytes(data)
        return path

    model = StoredModel("model.onnx", parse_model(data, "the model"), Path, write_file, data)
    if model.data_files:
        raise UsageError("this model's weights are in external files; give its path, or load them")
    return model
