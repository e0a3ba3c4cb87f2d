"""What a stage is given. Plugins name it in annotations, so it imports neither numpy nor onnx."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from onnx_fixtures._errors import CaseError
from onnx_fixtures._plugins.records import InputGenerator, ModelSource, Stage
from onnx_fixtures._results import CaseWarning, Tolerance
from onnx_fixtures._rules import OperatorRule
from onnx_fixtures._tree import layout
from onnx_fixtures._tree.lock import StageRecord
from onnx_fixtures._tree.recipe import resolve
from onnx_fixtures._values.value import Value

if TYPE_CHECKING:
    from onnx import ModelProto

    from onnx_fixtures._build.build import Build
    from onnx_fixtures._onnx.model import Model

T = TypeVar("T")


class StageContext:
    """The case as earlier stages left it. The host makes these.

    A stage does not see what it wrote in an earlier build (stored inputs aside), and nothing that it writes
    reaches the tree until every stage has succeeded. Declare each file that it reads with `path`, `glob` or
    `depend`.
    """

    def __init__(self, build: Build, stage: Stage, record: StageRecord) -> None:
        self._build, self._stage, self._record = build, stage, record

    @property
    def name(self) -> str:
        """The name of the case's folder. Renaming it rebuilds nothing, so no file should depend on it."""
        return os.path.basename(self._build.state.spec.folder)

    @property
    def folder(self) -> Path:
        """Where the recipe lies: for a group's case, the group's folder. Never write here."""
        return Path(self._build.state.spec.home)

    @property
    def scratch(self) -> Path:
        """A folder outside the tree, which is removed when the case ends."""
        return self._build.scratch

    @property
    def tree_code(self) -> bool:
        """False under --no-tree-code: run no code that the tree brings or names."""
        return self._build.settings.tree_code

    @property
    def allowed(self) -> frozenset[str]:
        """The warning codes that the recipe waives."""
        return frozenset(self._build.state.setup.keys.expect.allow)

    def path(self, text: str) -> Path:
        """The file that a string from the options names. It must exist, and becomes a source."""
        path = resolve(text, self._build.state.spec.home)
        if not os.path.isfile(path):
            raise CaseError(f"{text} is missing; paths are relative to the recipe that names them")
        return self.depend(path)

    def glob(self, text: str) -> list[Path]:
        """As `path`, for a pattern: at least one file, in natural order. A new match rebuilds the stage."""
        spec = self._build.state.spec
        if os.path.isfile(path := resolve(text, spec.home)) or not any(mark in text for mark in "*?["):
            return [self.path(text)]
        base = os.path.relpath(getattr(text, "folder", spec.home), spec.folder)
        pattern = path if os.path.isabs(text) else os.path.join(glob.escape(base), text.replace("\\", "/"))
        pattern = os.path.relpath(os.path.join(spec.folder, pattern), spec.folder)
        if not (names := self._build.state.find(pattern)):
            raise CaseError(f"no file matches {text}; paths are relative to the recipe that names them")
        self._record.globs[pattern] = names
        return [self.depend(os.path.join(spec.folder, name)) for name in names]

    def depend(self, path: str | os.PathLike[str]) -> Path:
        """Rebuild the stage when this file changes, appears or goes. A relative path is from `folder`."""
        path = os.path.normpath(os.path.join(self._build.state.spec.home, path))
        name, lock = self._build.relative(path), self._build.state.lock
        if lock and name in lock.files and not self._build.state.spec.elsewhere:
            raise CaseError(f"{name} is built by the pipeline, so it cannot be a source as well")
        self._build.depend(self._record, name)
        return Path(path)

    def inherited(self, *keys: str) -> bool:
        """Whether the case's own recipe lacks this key of the stage's table, such as `("dims", "batch")`.

        A default from pipeline.toml covers many models, so it is no error if it does not apply to this one.
        """
        table: Any = self._build.state.spec.recipe.own
        for key in self._stage.name, *keys:
            table = table.get(key) if isinstance(table, dict) else None
        return table is None

    @property
    def files(self) -> list[str]:
        """The names of the case's files so far, the user's too."""
        return sorted(self._build.workspace.files)

    def read(self, name: str) -> bytes:
        if name in self._build.workspace.supplied:
            self._build.depend(self._record, name)
        return self._build.workspace.read(name)

    def write(self, name: str, data: bytes) -> None:
        """Add a file to the case, beside the model or within one of its data sets."""
        layout.check_name(name, "the stage")
        data_set, nested, _ = name.partition("/")
        if layout.is_model(name) or (nested and data_set not in self._build.workspace.data_sets):
            raise CaseError(f"cannot write {name}: consumers would take it for a model or a data set")
        self._build.put_bytes(self._record, name, bytes(data))

    @property
    def has_model(self) -> bool:
        return self._build.workspace.model_name is not None

    @property
    def model(self) -> Model:
        return self._build.workspace.model

    def write_model(
        self, model: ModelProto | Path, data: Mapping[str, Iterable[bytes]] | None = None
    ) -> None:
        """Give the case this model, or a copy of this file with its external data.

        `data` gives the content of new data files, by location. A model in memory that is past 2 GiB
        loses its large tensors to a data file. Unless the stage produces "model", only where the weights
        lie may change; the same holds for the folder's own model.
        """
        from onnx_fixtures._build.model_writing import write_model

        write_model(self._build, self._stage, self._record, model, data or {})

    def data_sets(self) -> list[str]:
        """The data sets that exist so far, in natural order."""
        return self._build.data_sets()

    def read_inputs(self, data_set: str) -> dict[str, Value]:
        """The inputs that are there, by name."""
        trial = self._build.trials.get(data_set)
        return dict(trial[0]) if trial else self._build.read(data_set, "input")

    def read_outputs(self, data_set: str) -> dict[str, Value]:
        """The outputs that are there, by name."""
        return self._build.read(data_set, "output")

    def has_outputs(self, data_set: str) -> bool:
        return bool(self._build.side(data_set, "output"))

    def write_inputs(
        self, data_set: str, values: Mapping[str, Value], outputs: Mapping[str, Value] | None = None
    ) -> None:
        """Store a data set's inputs, except those that the user supplied.

        Pass as `outputs` what `run` gave for exactly these values, to spare running the model again.
        """
        self._build.put_inputs(self._record, data_set, values, outputs)

    def run(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Run the model on the case's backend. RunError means that other inputs might work."""
        return self._build.runner.run(inputs)

    def run_data_set(self, data_set: str) -> dict[str, Value]:
        feed, outputs = self._build.trials.get(data_set) or (self._build.feed(data_set), None)
        return outputs or self.run(feed)

    def record(
        self,
        outputs: Mapping[str, Mapping[str, Value]],
        *,
        origin: str = "",
        tolerance: Tolerance | None = None,
    ) -> Tolerance:
        """Store the outputs of every data set, and give the tolerance that holds for them.

        Stored outputs that still match are kept, and drifted ones end the stage unless the command
        replaces them. Set `origin` for outputs that are not the backend's: it is then checked against them.
        """
        from onnx_fixtures._build.recording import record

        return record(self._build, self._record, outputs, origin, tolerance)

    def warn(self, code: str, message: str) -> None:
        """Add a warning. It is kept in the lock, so it must not hold a time or an absolute path."""
        if (warning := CaseWarning(str(code), str(message))) not in self._record.warnings:
            self._record.warnings.append(warning)

    def note(self, key: str, text: str) -> None:
        """Keep a line in the lock for `show` to print."""
        self._record.notes[str(key)] = str(text)

    def share(self, name: str, value: object) -> None:
        """Offer an object to later stages. List `name` in `produces`, and in their `needs`."""
        self._build.shared[name] = lambda: value
        self._record.shares.append(name)

    def shared(self, name: str) -> Any:
        """What an earlier stage offered, or None. If that stage was up to date, this runs it again, aside."""
        return self._build.shared.get(name, lambda: None)()

    def on_exit(self, callback: Callable[[], object]) -> None:
        """Call this when the case ends, however it does."""
        self._build.cleanup.callback(callback)

    def model_source(self, source: str) -> ModelSource | None:
        """The plugin record that serves this `[model] source`."""
        found = self._build.state.setup.registry.model_source(source)
        return found and self._using(found)

    @property
    def input_generators(self) -> Mapping[str, InputGenerator]:
        return _Generators(self)

    def operator_rules(self, domain: str, op_type: str) -> Sequence[OperatorRule]:
        """The rules that plugins declare for an operator."""
        rules = self._build.state.setup.registry.rules.get((domain, op_type))
        return [self._using(rule) for rule in rules] if rules else ()

    def _using(self, record: T) -> T:
        """Editing a local plugin rebuilds the stages that used one of its records."""
        if file := self._build.state.setup.registry.file_of(record):
            self.depend(file.path)
        return record


class _Generators(Mapping[str, InputGenerator]):
    def __init__(self, context: StageContext) -> None:
        self._context, self._all = context, context._build.state.setup.registry.generators

    def __getitem__(self, name: str) -> InputGenerator:
        return self._context._using(self._all[name])

    def __contains__(self, name: object) -> bool:
        return name in self._all

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
