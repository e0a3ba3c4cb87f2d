"""One build of one case, part way through its stages."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from onnx_fixtures._api.backends import IsolatedSession
from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.results import CaseWarning, Drift
from onnx_fixtures._api.stages import Stage
from onnx_fixtures._api.value import Value
from onnx_fixtures._build.fixture import Fixture
from onnx_fixtures._build.observing import observe
from onnx_fixtures._build.workspace import LOST, Blob, Workspace
from onnx_fixtures._formats import layout
from onnx_fixtures._formats.data_set_files import encode_side
from onnx_fixtures._formats.model import StoredModel
from onnx_fixtures._formats.types import normalized
from onnx_fixtures._os import paths
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._tree.lock import Recorded, StageEntry
from onnx_fixtures._tree.state import CaseState


class Trial(NamedTuple):
    """The inputs of a data set that was just made, with its outputs if the stage had those too."""

    inputs: dict[str, Value]
    outputs: dict[str, Value] | None


class Build(Fixture):
    """Other modules read these fields, and change them only through the methods.

    `entries` holds each stage's part of the new lock, `sources` the hash of each file that they read, and
    `results` the fingerprint of each product. `computed` says that outputs were computed in this build.
    `drifts`, `changes`, `warnings` and `notes` are for this run's report only. `skipped` is the reason
    that the model's source gave for leaving the case out.
    """

    def __init__(self, state: CaseState, settings: Settings, backend: str | None = None) -> None:
        has_supplied_values = any("/" in name for name in state.supplied)
        super().__init__(Workspace(state), settings, backend, wary=not has_supplied_values)
        self.observed = observe(state)
        self.entries: dict[str, StageEntry] = {}
        self.results: dict[str, str] = {}
        self.sources: dict[str, str | None] = {}
        self.recorded: Recorded | None = None
        self.computed = False
        self.skipped = ""
        self.trials: dict[str, Trial] = {}
        self.drifts: list[Drift] = []
        self.changes: list[str] = []
        self.warnings: list[CaseWarning] = []
        self.notes: list[str] = []
        self.cleanup = contextlib.ExitStack()
        self.cleanup.callback(self.workspace.discard)
        self.cleanup.callback(self.close_sessions)
        self._sessions: list[IsolatedSession] = []
        self._shared: dict[str, Callable[[], object]] = {}
        self._guarded: dict[str, Blob] = {}
        self._writers: dict[str, StageEntry] = {}
        self._has_lost_files = False

    @cached_property
    def scratch(self) -> Path:
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

    def begin(self, stage: str, entry: StageEntry) -> None:
        self.entries[stage] = entry

    def note_results(self, entry: StageEntry, results: dict[str, str]) -> None:
        entry.results = results
        self.results.update(results)

    def note_recording(self, recorded: Recorded | None, *, is_new: bool = True) -> None:
        self.recorded = recorded
        self.computed |= is_new

    def note_skipped(self, reason: str) -> None:
        self.skipped = reason or "no reason was given"

    def note_replaced(self, drifts: list[Drift], changes: list[str]) -> None:
        """Report outputs that drifted and are being replaced."""
        self.drifts += drifts
        self.changes = changes

    def note(self, text: str) -> None:
        self.notes.append(text)

    def report(self, warnings: Iterable[CaseWarning], notes: Iterable[str]) -> None:
        self.warnings += warnings
        self.notes += notes

    def share(self, name: str, make: Callable[[], object]) -> None:
        self._shared[name] = make

    def shared(self, name: str) -> object:
        return self._shared[name]() if name in self._shared else None

    def hold_session(self, session: IsolatedSession) -> None:
        self._sessions.append(session)

    def close_sessions(self) -> None:
        """A session may hold the model's files open, and Windows replaces no open file."""
        self._runner = None
        while self._sessions:
            self._sessions.pop().close()

    def trust_sources(self, hashes: Mapping[str, str | None]) -> None:
        """Take the sources of a stage that is kept."""
        for name, sha256 in hashes.items():
            self.sources.setdefault(name, sha256)

    def exchange_sources(self, old: Sequence[str], new: Mapping[str, str]) -> None:
        """The stages that read the model file `old[0]` count as having read its new files."""
        self.sources.update(new)
        for entry in self.entries.values():
            if old[0] in entry.sources:
                entry.sources = [name for name in entry.sources if name not in old] + list(new)

    def depend(self, entry: StageEntry, name: str) -> None:
        """Note a source, by its path from the case folder, as it is before the stage reads it."""
        if name not in self.sources:
            self.sources[name] = self.state.source_hash(name)
        if name not in entry.sources:
            entry.sources.append(name)

    def put(self, entry: StageEntry, name: str, blob: Blob) -> None:
        workspace = self.workspace
        if name in workspace.supplied:
            if workspace.hash(blob) != workspace.hash_of(name):
                raise CaseError(
                    f"{name} is yours, and the pipeline would have to replace it; move or remove it"
                )
            self.depend(entry, name)
            return
        if self._writers.get(name) is not entry:
            self._supersede(name)
            self._writers[name] = entry
            entry.files.append(name)
        workspace.files.put(name, blob)
        self._has_lost_files |= blob is LOST
        if "/" in name:
            workspace.data_sets.add(data_set := name.partition("/")[0])
            if layout.role_of(name) == "input":
                self.trials.pop(data_set, None)

    def put_guarded(self, entry: StageEntry, name: str, blob: Blob) -> None:
        """Put an output that has passed the rules for drift."""
        self.put(entry, name, blob)
        self._guarded[name] = blob

    def is_guarded(self, name: str) -> bool:
        return self._guarded.get(name) is self.workspace.files[name]

    def use_model(self, model: StoredModel) -> None:
        """Go on with a new model. What the old one gave no longer counts."""
        self.workspace.set_model(model)
        self.trials.clear()

    def put_bytes(self, entry: StageEntry, name: str, content: bytes) -> None:
        self.put(entry, name, Blob(content))

    def put_inputs(
        self,
        entry: StageEntry,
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
                self.put_bytes(entry, name, content)
        if not slots:
            self.workspace.data_sets.add(data_set)
            entry.data_sets.append(data_set)
        if len(values) == len(slots) and self.workspace.supplied.isdisjoint(present):
            self.trials[data_set] = Trial(values, None if outputs is None else dict(outputs))

    def remove(self, entry: StageEntry, name: str) -> None:
        if self._writers.get(name) is entry:
            entry.files.remove(name)
            del self._writers[name]
        self._supersede(name)
        self.workspace.files.pop(name, None)
        self.workspace.supplied.discard(name)
        entry.removed.append(name)

    def writers_of_lost_files(self) -> set[str]:
        """The kept stages that must run after all, since a file of theirs is needed and was not stored."""
        if not self._has_lost_files:
            return set()
        writers = [self._writers[name] for name, blob in self.workspace.files.items() if blob is LOST]
        return {stage for stage, entry in self.entries.items() if any(entry is each for each in writers)}

    def relative(self, path: str | os.PathLike[str]) -> str:
        """The name of a source: its path from the case's folder."""
        path, folder = paths.with_slashes(path), self.state.spec.folder
        return path[len(folder) + 1 :] if path.startswith(f"{folder}/") else paths.relpath(path, folder)

    def _supersede(self, name: str) -> None:
        if earlier := self._writers.pop(name, None):
            earlier.overwritten.append(name)


def makes(stage: Stage, product: str) -> bool:
    """Whether the stage is the first to produce this, rather than one that changes it."""
    return product in stage.produces and product not in stage.needs
