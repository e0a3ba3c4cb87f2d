"""The script that shows the failure with only onnx and the engine. Its parts are in scripts/.

Each engine's part defines `run_engine(feeds, outputs)`, which yields the outputs of each feed in turn.
"""

from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.privacy import PublicOptions, Withheld, public_path, relative_path
from onnx_fixtures_plugins.lib.shrinking.reduction import Result

_SCRIPTS = resources.files("onnx_fixtures_plugins.lib.bug_reports") / "scripts"


def public_options(engine: fx.Engine) -> PublicOptions:
    return PublicOptions(engine, is_bundled=_part_for(engine) != "plugin")


def script_for(result: Result, case: fx.Case) -> str:
    part = "plugin" if needs_adapter(result.engine, case) else _part_for(result.engine)
    module = "" if part == "plugin" else result.engine.backend.partition(":")[2]
    options = public_options(result.engine).table | ({"module": module} if module else {})
    # A command from a recipe runs in that recipe's folder.
    folders = [getattr(value, "folder", "") for value in result.engine.options.values()]
    is_within_root = public_path(case.path).split("/")[0] not in ("", "..")
    fields = {
        "options": _as_code(options),
        "backend": repr(str(result.engine.backend)),
        "root": f"HERE / {relative_path(Path.cwd(), case.path)!r}" if is_within_root else "Path.cwd()",
        "folder": repr(public_path(Path(next(filter(None, folders), ""))) or "."),
        "tree": _as_code(_tree_of_plugins(result.runner.tree)),
        "plugins": _as_code(
            [_plugin_file(number, file) for number, file in enumerate(result.runner.plugins)]
        ),
        "rtol": repr(case.tolerance.rtol),
        "atol": repr(case.tolerance.atol),
        "integer_steps": repr(case.tolerance.integer_steps),
        "left_to_chance": repr(fx.random_outputs(case.model.proto, case.data_sets[-1].inputs)),
        "data_sets": repr([data_set.name for data_set in case.data_sets]),
    }
    return _template("main").substitute(fields, run_engine=_template(part).substitute(fields).rstrip())


def needs_adapter(engine: fx.Engine, case: fx.Case) -> bool:
    """Whether the case has a value that the engine's own API does not exchange as a numpy array."""
    values = [*case.data_sets[-1].inputs.values(), *case.data_sets[-1].outputs.values()]
    types = {value.dtype for value in values if isinstance(value, np.ndarray)}
    if engine.backend == "openvino" and np.dtype(object) in types:
        return True
    is_native = engine.backend.partition(":")[0] in ("onnxruntime", "opencv", "openvino", "transform")
    return is_native and any(dtype.isbuiltin != 1 for dtype in types)


def _part_for(engine: fx.Engine) -> str:
    backend = engine.backend.partition(":")[0]
    return backend if backend != "main" and (_SCRIPTS / f"{backend}.txt").is_file() else "plugin"


def _tree_of_plugins(case: Path | None) -> str | Withheld | None:
    for folder in (case, *case.parents) if case else ():
        if (folder / "pipeline.toml").is_file():
            return public_path(folder) or Withheld("ENGINE_TREE", "the folder whose pipeline.toml loads it")
    return None


def _plugin_file(number: int, file: str) -> str | Withheld:
    return public_path(Path(file)) or Withheld(f"ENGINE_PLUGIN_{number}", f"the path of {Path(file).name}")


def _as_code(value: Any) -> str:
    if isinstance(value, Withheld):
        advice = f"Set {value.variable} to what this report leaves out: {value.hint}"
        return f"os.environ.get({value.variable!r}) or sys.exit({advice!r})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_as_code(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_code, value)) + "]"
    return repr(value)


def _template(name: str) -> Template:
    return Template((_SCRIPTS / f"{name}.txt").read_text(encoding="utf-8"))
