"""What plugins declare. Each is a frozen record, so the host can inspect it before anything runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    from onnx import ModelProto, TypeProto

    from onnx_fixtures._build.backend_context import BackendContext
    from onnx_fixtures._build.context import StageContext
    from onnx_fixtures._results import Report, Tolerance
    from onnx_fixtures._run.job import Execution, Outcome
    from onnx_fixtures._values.value import Value


@dataclass(frozen=True)
class Stage:
    """One step in building a case: `run(context, options)`, in a worker.

    It follows whatever produces its `needs`. One that needs and produces the same thing changes it,
    and so runs before the others that need it. `options` (a dataclass or msgspec.Struct) is the type
    of the recipe table called `name`; the stage runs for cases that have that table, or for all
    with `always`. Raise `version` to rebuild them. With `replaces`, it takes the place of the stage
    of the same name.
    """

    name: str
    run: Callable[[StageContext, Any], None]
    _: KW_ONLY
    needs: tuple[str, ...] = ()
    produces: tuple[str, ...] = ()
    options: type | None = None
    version: int = 1
    always: bool = False
    replaces: bool = False


@dataclass(frozen=True)
class SourcedModel:
    """What a model source gives: a model file, or a model in memory.

    `inputs` are ready data sets. `expected(context, inputs)` gives the outputs by name, which are
    then recorded in place of a backend's, with `tolerance` as their default; `origin` names it in the
    lock. A `verbatim` model is not sorted, completed or checked.
    """

    model: ModelProto | Path
    _: KW_ONLY
    inputs: Sequence[Mapping[str, Value]] = ()
    expected: Callable[[StageContext, Mapping[str, Value]], Mapping[str, Value]] | None = None
    tolerance: Tolerance | None = None
    origin: str = "expected()"
    verbatim: bool = False


@dataclass(frozen=True)
class SuiteMember:
    """One case of a suite. `name` becomes its folder; the rest is what `[suite]` filters on."""

    name: str
    operators: tuple[str, ...] = ()
    opset: int = 0


@dataclass(frozen=True)
class ModelSource:
    """Where models come from: `load(context, source, params)`, in a worker.

    It serves each `[model] source` that starts with `prefix`. With `members(source)`, which runs in
    the parent, it is a suite: each member becomes a case, loaded with `params = {"member": name}`.
    """

    name: str
    load: Callable[[StageContext, str, Mapping[str, Any]], SourcedModel]
    _: KW_ONLY
    prefix: str
    members: Callable[[str], Iterable[SuiteMember]] | None = None


@dataclass(frozen=True)
class InputRequest:
    """The input that a generator is to make. Draw only from `rng`, so that builds repeat."""

    ctx: StageContext
    name: str
    type: TypeProto
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data_set: int
    rng: np.random.Generator


@dataclass(frozen=True)
class InputGenerator:
    """A key for `[inputs.values]`: `generate(request, options)`, in a worker.

    `options` is the type of the hint's table, and has a field called `name`.
    """

    name: str
    generate: Callable[[InputRequest, Any], Value]
    options: type


@dataclass(frozen=True)
class Session:
    """A loaded model. `run(inputs by name)` gives the outputs in the graph's order."""

    run: Callable[[Mapping[str, Value]], Sequence[Value]]
    version: str


@dataclass(frozen=True)
class Backend:
    """An engine: `open(context, options)` loads the model, in a worker.

    `options` is the type of `[record.options]`. `--cross-check` asks it once with each table in
    `opinions`. `read_signature(path)` gives the inputs and outputs of an `.ort` file, as a model
    without nodes.
    """

    name: str
    open: Callable[[BackendContext, Any], Session]
    _: KW_ONLY
    options: type | None = None
    opinions: tuple[Mapping[str, Any], ...] = ()
    read_signature: Callable[[Path], ModelProto] | None = None


@dataclass(frozen=True)
class Reporter:
    """A report format: `render(report)` gives the file's text, in the parent."""

    name: str
    render: Callable[[Report], str]


@dataclass(frozen=True)
class Executor:
    """Where cases run: `execute(execution)`, in the parent, yields what each job's `run()` returns."""

    name: str
    execute: Callable[[Execution], Iterable[Outcome]]
