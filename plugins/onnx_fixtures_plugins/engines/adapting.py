"""What the adapters share: importing an engine, handing it a model, and giving its failures a cause."""

import importlib
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import onnx_fixtures as fx

_ADMITS_A_GAP = re.compile(r"unimplemented|not (yet )?implemented|unsupported|not support", re.IGNORECASE)


def import_engine(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise fx.UsageError(f"{extra} is not installed; pip install 'onnx-fixtures[{extra}]'") from error
    except (ImportError, OSError) as error:
        raise fx.UsageError(f"{extra} is installed but does not load: {error}") from error


@cache
def installed_packages() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def version_of(name: str) -> str:
    """The version of the imported package that a name such as `package.module:function` starts with."""
    package = name.replace(":", ".").partition(".")[0]
    module = sys.modules.get(package)
    if version := getattr(module, "__version__", None):
        return str(version)
    return _version_of_distribution(package, str(getattr(module, "__file__", "")))


@cache
def _version_of_distribution(package: str, file: str) -> str:
    """Each fresh process asks, and a search of all that is installed takes longer than a hundred cases."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    folders = [str(folder) for folder in Path(file).parents if folder.name.endswith("-packages")]
    own_file = re.compile(rf"^{re.escape(package)}[./]", re.MULTILINE)
    owners = (
        one for one in metadata.distributions(path=folders) if own_file.search(one.read_text("RECORD") or "")
    )
    return next((one.version for one in owners), "unknown")


def require_tensors(model: fx.Model) -> None:
    """None of these libraries can exchange a sequence, a map or an optional with Python."""
    if model.name.endswith(".ort"):
        raise fx.UnsupportedError("it cannot read .ort models")
    for slot in (*model.inputs, *model.outputs):
        kind = slot.type.WhichOneof("value")
        if kind not in ("tensor_type", None):
            raise fx.UnsupportedError(f"it has no inputs or outputs of type {kind.removesuffix('_type')}")


def copy_model(model: fx.Model, folder: Path, content: bytes) -> Path:
    """Write `content` as the model's file in `folder`, with its weights beside it. Engines refuse links."""
    for name in model.data_files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model.path().parent / name, folder / name)
    (folder / model.name).write_bytes(content)
    return folder / model.name


class ModelCopy:
    """A model in a new folder of its own, for a program to read. The folder is removed with this object."""

    def __init__(self, model: fx.Model) -> None:
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = copy_model(model, Path(folder), model.to_bytes())


@contextmanager
def loading(shorten: Callable[[str], str]) -> Iterator[None]:
    """An engine that refuses a model before it has seen any value does not support that model."""
    try:
        yield
    except (fx.FixtureError, MemoryError):
        raise
    except Exception as error:
        raise fx.UnsupportedError(shorten(str(error))) from error


@contextmanager
def computing(shorten: Callable[[str], str]) -> Iterator[None]:
    """A failure on values is an error, unless the engine itself says that it lacks something."""
    try:
        yield
    except (fx.FixtureError, MemoryError):
        raise
    except Exception as error:
        kind = fx.UnsupportedError if _ADMITS_A_GAP.search(str(error)) else fx.RunError
        raise kind(shorten(str(error))) from error
