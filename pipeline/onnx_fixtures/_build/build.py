"""One build of one case, part way through its stages."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from onnx_fixtures._build.fixture import Fixture
from onnx_fixtures._build.workspace import Blob, Workspace
from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.stages import Stage
from onnx_fixtures._api.results import CaseWarning, Drift
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._formats import layout
from onnx_fixtures._tree.lock import Recorded, StageRecord
from onnx_fixtures._tree.state import CaseState
from onnx_fixtures._formats.data_set_files import encode_side
from onnx_fixtures._formats.types import normalized
from onnx_fixtures._api.value import Value


class Build(Fixture):
    """`records` holds each stage's part of the new lock, and `results` the fingerprint of each product.

    `warnings` and `notes` are for this run's report only. `trials` holds the inputs of the data sets that
    were just made, with their outputs if the stage that made them had those too. `guarded` holds the output
    files that have passed the rules for drift.
    """

    def __init__(self, state: CaseState, settings: Settings, backend: str | None = None) -> None:
        super().__init__(Workspace(state), settings, backend, wary=not any("/" in n for n in state.supplied))
        self.records: dict[str, StageRecord] = {}
        self.results: dict[str, str] = {}
        self.sources: dict[str, str | None] = {}
        self.recorded: Recorded | None = None
        self.computed = False
        self.shared: dict[str, Callable[[], object]] = {}
        self.trials: dict[str, tuple[dict[str, Value], dict[str, Value] | None]] = {}
        self.guarded: dict[str, Blob] = {}
        self.drifts: list[Drift] = []
        self.changes: list[str] = []
        self.warnings: list[CaseWarning] = []
        self.notes: list[str] = []
        self.cleanup = contextlib.ExitStack()
        self.cleanup.callback(self.workspace.discard)
        self._writers: dict[str, StageRecord] = {}

    @cached_property
    def scratch(self) -> Path:
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

    def depend(self, record: StageRecord, name: str) -> None:
        """Note a source, by its path from the case folder, as it is before the stage reads it."""
        if name not in self.sources:
            self.sources[name] = self.state.source_hash(name)
        if name not in record.sources:
            record.sources.append(name)

    def put(self, record: StageRecord, name: str, blob: Blob) -> None:
        workspace = self.workspace
        if name in workspace.supplied:
            if workspace.hash(blob) != workspace.hash(workspace.files[name]):
                raise CaseError(
                    f"{name} is yours, and the pipeline would have to replace it; move or remove it"
                )
            self.depend(record, name)
            return
        if self._writers.get(name) is not record:
            self._supersede(name)
            self._writers[name] = record
            record.files.append(name)
        workspace.files.put(name, blob)
        if "/" in name:
            workspace.data_sets.add(data_set := name.partition("/")[0])
            if layout.role_of(name) == "input":
                self.trials.pop(data_set, None)

    def put_bytes(self, record: StageRecord, name: str, content: bytes) -> None:
        self.put(record, name, Blob(content))

    def put_inputs(
        self,
        record: StageRecord,
        data_set: str,
        values: Mapping[str, Value],
        outputs: Mapping[str, Value] | None,
    ) -> None:
        layout.check_name(data_set, "the stage", 1)
        values = {name: normalized(value) for name, value in values.items()}
        slots, present = self.slots("input"), self.side(data_set, "input")
        if unknown := values.keys() - {slot.name for slot in slots}:
            raise CaseError(f"the model has no input {min(unknown)!r}")
        self.check_fit(data_set, "input", values)
        for name, content in encode_side(data_set, "input", slots, values, present).items():
            if name not in self.workspace.supplied:
                self.put_bytes(record, name, content)
        if not slots:
            self.workspace.data_sets.add(data_set)
            record.data_sets.append(data_set)
        if len(values) == len(slots) and self.workspace.supplied.isdisjoint(present):
            self.trials[data_set] = values, None if outputs is None else dict(outputs)

    def remove(self, record: StageRecord, name: str) -> None:
        if self._writers.get(name) is record:
            record.files.remove(name)
            del self._writers[name]
        self._supersede(name)
        self.workspace.files.pop(name, None)
        self.workspace.supplied.discard(name)
        record.removed.append(name)

    def writer_of(self, name: str) -> str:
        return next(stage for stage, record in self.records.items() if record is self._writers[name])

    def relative(self, path: str | os.PathLike[str]) -> str:
        path, folder = os.fspath(path), self.state.spec.folder
        return path[len(folder) + 1 :] if path.startswith(f"{folder}/") else os.path.relpath(path, folder)

    def _supersede(self, name: str) -> None:
        if earlier := self._writers.pop(name, None):
            earlier.overwritten.append(name)


def makes(stage: Stage, product: str) -> bool:
    """Whether the stage is the first to produce this, rather than one that changes it."""
    return product in stage.produces and product not in stage.needs
