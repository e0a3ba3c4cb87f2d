"""Models from Python scripts."""

import ast
import contextlib
import importlib
import os
import pkgutil
import random
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx

import onnx_fixtures as fx


def load_script(ctx: fx.StageContext, path: Path, params: Mapping[str, Any]) -> fx.SourcedModel:
    if not ctx.tree_code:
        raise fx.CaseError(f"{path.name} would have to run, which --no-tree-code forbids")
    script = _Script(ctx, path)
    with script.running(ctx):
        tree = ast.parse(path.read_bytes(), str(path))
        module = script.execute(tree, as_main=not _binds_build(tree))
        if module.__name__ != "__main__":
            model = module.build(**params)
            if not isinstance(model, onnx.ModelProto):
                raise fx.CaseError(f"build() must return an onnx.ModelProto, not {type(model).__name__}")
        elif params:
            raise fx.CaseError(f"{path.name} has no build() to take the params {list(params)}")
        else:
            model = script.saved_model()
    if not hasattr(module, "expected") or not callable(module.expected):
        return fx.SourcedModel(model)

    def expected(caller: fx.StageContext, inputs: Mapping[str, fx.Value]) -> dict[str, fx.Value]:
        with script.running(caller):
            own = {
                name: value.copy() if isinstance(value, np.ndarray) else value
                for name, value in inputs.items()
            }
            outputs = module.expected(own, **params)
        if not isinstance(outputs, Mapping):
            raise fx.CaseError(
                f"expected() must return a dict of outputs by name, not {type(outputs).__name__}"
            )
        types = {slot.name: slot.type for slot in caller.model.outputs}
        return {name: _as_declared(name, value, types.get(name)) for name, value in outputs.items()}

    return fx.SourcedModel(model, expected=expected)


class _Script:
    """A script, with the modules beside it. They are in sys.modules only while it runs."""

    def __init__(self, ctx: fx.StageContext, path: Path) -> None:
        self._path, self._folder = path, ctx.scratch / "script"
        self._modules: dict[str, ModuleType] = {}
        self._folder.mkdir(exist_ok=True)

    @contextlib.contextmanager
    def running(self, ctx: fx.StageContext) -> Iterator[None]:
        before, state = dict(sys.modules), (sys.path, sys.argv, sys.dont_write_bytecode)
        environment = dict(os.environ)
        sys.path, sys.argv, sys.dont_write_bytecode = (
            [str(self._path.parent), *sys.path],
            [str(self._path)],
            True,
        )
        hidden = self._hide_namesakes()
        sys.modules.update(self._modules)
        importlib.invalidate_caches()
        random.seed(0)
        np.random.seed(0)
        try:
            with contextlib.chdir(self._folder):
                yield
        except fx.FixtureError:
            raise
        except (Exception, SystemExit) as error:
            raise fx.CaseError(f"{self._place(error)}: {type(error).__name__}: {error}") from error
        finally:
            added = [os.path.abspath(entry) for entry in sys.path if entry not in state[0]]
            sys.path, sys.argv, sys.dont_write_bytecode = state
            os.environ.clear()
            os.environ.update(environment)
            self._forget(ctx, before, [str(self._path.parent), *added])
            sys.modules.update(hidden)

    def execute(self, tree: ast.Module, *, as_main: bool) -> ModuleType:
        module = ModuleType("__main__" if as_main else f"onnx_fixtures_script_{self._path.stem}")
        module.__file__ = str(self._path)
        sys.modules[module.__name__] = module
        try:
            exec(compile(tree, str(self._path), "exec", dont_inherit=True), vars(module))
        except SystemExit as exit:
            if exit.code or not as_main:
                raise
        return module

    def saved_model(self) -> Path:
        saved = sorted(self._folder.rglob("*.onnx"))
        if len(saved) != 1:
            raise fx.CaseError(
                f"{self._path.name} has no build(), so it must save exactly one .onnx file under the current "
                f"folder, and it saved {[path.name for path in saved] or 'none there'}"
            )
        return saved[0]

    def _hide_namesakes(self) -> dict[str, ModuleType]:
        """A module beside the script wins over a library's of that name, whatever was imported before."""
        beside = {module.name for module in pkgutil.iter_modules([str(self._path.parent)])} - {
            self._path.stem
        }
        names = [name for name in sys.modules if name.partition(".")[0] in beside] if beside else []
        return {name: sys.modules.pop(name) for name in names}

    def _forget(self, ctx: fx.StageContext, before: dict[str, ModuleType], folders: list[str]) -> None:
        """Take the script's own modules out of sys.modules, so that the next case imports its own."""
        libraries = tuple(os.path.join(entry, "") for entry in sys.path if "-packages" in entry)
        own = tuple(os.path.join(folder, "") for folder in folders)
        found = {}
        for name, module in list(sys.modules.items()):
            if before.get(name) is not module:
                file = getattr(module, "__dict__", {}).get("__file__")
                place = file or next(iter(getattr(module, "__dict__", {}).get("__path__") or ()), "")
                if isinstance(place, str) and place.startswith(own) and not place.startswith(libraries):
                    found[name] = module
                    if file:
                        ctx.depend(file)
        self._modules = found
        for name in found:
            del sys.modules[name]
            if name in before:
                sys.modules[name] = before[name]

    def _place(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == self._path.parent]
        return f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else self._path.name


def _binds_build(node: ast.AST) -> bool:
    """Whether the script defines, imports or assigns `build` at its top level."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return node.name == "build"
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == "build"
    if isinstance(node, ast.Name):
        return node.id == "build" and isinstance(node.ctx, ast.Store)
    return any(map(_binds_build, ast.iter_child_nodes(node)))


def _as_declared(name: str, value: fx.Value, declared: onnx.TypeProto | None) -> fx.Value:
    """Plain numpy widens freely, so a tensor is cast back if that changes nothing but float rounding."""
    if declared is None or declared.tensor_type.elem_type in (
        onnx.TensorProto.UNDEFINED,
        onnx.TensorProto.STRING,
    ):
        return value
    array, dtype = np.asarray(value), onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type)
    if array.dtype == dtype or array.dtype.kind in "OUS":
        return array
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    rounds = "complex" in dtype.name or ("float" in dtype.name and array.dtype.kind != "c")
    if not rounds and not np.array_equal(cast, array):
        raise fx.CaseError(f"expected() gave {array.dtype} for {name!r}, and its values do not fit {dtype}")
    return cast
