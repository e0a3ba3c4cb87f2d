"""Taking a case through its stages: keeping each one that is up to date, and running the others."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from msgspec.structs import replace

from onnx_fixtures._build.build import Build, makes
from onnx_fixtures._build.context import BuildContext
from onnx_fixtures._build.drift_guard import guard_plain_outputs
from onnx_fixtures._build.workspace import Blob
from onnx_fixtures._api.errors import CaseError, explain
from onnx_fixtures._formats.model_identity import identity
from onnx_fixtures._api.stages import Stage
from onnx_fixtures._os.process import announce
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._formats import layout
from onnx_fixtures._tree.lock import StageRecord
from onnx_fixtures._recipes.recipe import combine, digest, pairs
from onnx_fixtures._recipes.setup import Step
from onnx_fixtures._tree.state import CaseState

# Stands for a file that a kept stage wrote and a later one replaced, so that it is no longer stored.
_LOST = Blob()


def build_case(
    state: CaseState, settings: Settings, again: Collection[str] = (), backend: str | None = None
) -> Build:
    """Run the stages that need it, and those named in `again`. Close the result's `cleanup` when done."""
    needed: set[str] = set()
    while True:
        build = Build(state, settings, backend)
        try:
            if not (more := _Pass(build, again, needed).run()):
                return build
        except BaseException:
            build.cleanup.close()
            raise
        build.cleanup.close()
        needed |= more


class _Pass:
    """`again` are stages whose fresh result counts even if nothing changed; `needed` merely have to run."""

    def __init__(self, build: Build, again: Collection[str], needed: Collection[str]) -> None:
        self.build, self.state, self.workspace = build, build.state, build.workspace
        self.again, self.needed = again, needed
        self.old = self.state.lock.stages if self.state.lock else {}
        self.lost = False

    def run(self, until: str = "") -> set[str]:
        """Go through the stages.

        The result names kept ones that have to run after all, for a file that is lost.
        """
        steps = {step.stage.name: step for step in self.state.setup.steps}
        if self.state.spec.standalone:
            self._run_standalone(steps)
            return set()
        for name, settings in self.state.setup.settings(self.state.spec.home).items():
            step, was = steps[name], self.old.get(name)
            if was and (name in self.again or was.fingerprint != self._fingerprint(step.stage, settings)):
                was = None
            whole = was and was.supplied == self._supplied(step.stage) and self._is_intact(was)
            holds = was and self._sources_hold(name)
            if was and whole and holds and name not in self.needed:
                self._keep(name, was)
            elif lost := self._writers_of_lost():
                return lost
            else:
                self._run(step, settings, was if whole else None, was if holds else None)
            if name == until:
                return set()
        return self._writers_of_lost()

    def _run_standalone(self, steps: dict[str, Step]) -> None:
        """With no sources to compare, every stage stands but those that were asked for."""
        staged = {file for record in self.old.values() for file in record.files}
        # The rest are copies of the user's files.
        for file in (self.state.lock.files.keys() if self.state.lock else set()) - staged:
            self.workspace.files.put(file, self.workspace.stored(file) or _LOST)
        for name, old in self.old.items():
            if name in self.again:
                self._run(steps[name], old.settings)
                record = self.build.records[name]
                record.fingerprint, record.sources_digest = old.fingerprint, old.sources_digest
            else:
                self._keep(name, old)

    def _sources_hold(self, name: str) -> bool:
        return self.state.knows_sources and not self.state.changed_sources(name)

    def _is_intact(self, record: StageRecord) -> bool:
        return all(name in record.overwritten or self.workspace.stored(name) for name in record.files)

    def _writers_of_lost(self) -> set[str]:
        files = self.workspace.files.items() if self.lost else ()
        return {self.build.writer_of(name) for name, blob in files if blob is _LOST}

    def _fingerprint(self, stage: Stage, settings: str) -> str:
        needs = {need: result for need in stage.needs if (result := self.build.results.get(need))}
        return combine(settings, pairs(needs))

    def _supplied(self, stage: Stage) -> str:
        if "inputs" not in stage.produces and "outputs" not in stage.produces:
            return ""
        theirs = dict.fromkeys(self.state.supplied_sets(), "")
        for name in filter(layout.is_fixture_data, self.workspace.supplied):
            if "outputs" in stage.produces or layout.role_of(name) == "input":
                theirs[name] = self.workspace.hash(self.workspace.files[name])
        return combine(pairs(theirs)) if theirs else ""

    def _carry_inputs(self, record: StageRecord, old: StageRecord) -> None:
        """Stored inputs stay when a data set beside them comes, goes or needs mending."""
        assert self.state.lock
        mixed = {name.partition("/")[0] for name in (*self.workspace.supplied, *self.state.lock.sources)}
        by_set: dict[str, list[str]] = {}
        for name in filter(layout.role_of, old.files):
            by_set.setdefault(name.partition("/")[0], []).append(name)
        for data_set in by_set.keys() - mixed:
            self.workspace.data_sets.add(data_set)
        for data_set, names in by_set.items():
            blobs = {
                n: blob for n in names if n not in old.overwritten and (blob := self.workspace.stored(n))
            }
            for name in names if data_set not in mixed and len(blobs) == len(names) else ():
                self.build.put(record, name, blobs[name])
        if record.files:
            record.globs, record.warnings = dict(old.globs), list(old.warnings)
            for source in old.sources:
                self.build.depend(record, source)

    def _keep(self, name: str, old: StageRecord) -> None:
        build, lock = self.build, self.state.lock
        assert lock
        build.records[name] = replace(old, sources=list(old.sources), files=[], overwritten=[], removed=[])
        self._restore(build.records[name], old)
        for source in old.sources:
            build.sources.setdefault(source, lock.sources.get(source))
        for shared in old.shares:
            build.shared[shared] = cache(lambda shared=shared: self._replay(name, shared))
        if any(layout.role_of(file) == "output" for file in old.files) or "outputs" in old.results:
            build.recorded = lock.recorded

    def _restore(self, record: StageRecord, old: StageRecord) -> None:
        """Put back what the stage did in the last build."""
        build, workspace = self.build, self.workspace
        for file in old.removed:
            build.remove(record, file)
        for file in old.files:
            self.lost |= file in old.overwritten
            if self.state.spec.elsewhere and not layout.is_fixture_data(file):
                workspace.supplied.discard(file)
            build.put(record, file, _LOST if file in old.overwritten else workspace.stored(file) or _LOST)
        workspace.data_sets.update(old.data_sets)
        if old.removed or not all(map(layout.is_fixture_data, old.files)):
            workspace.set_model(None)
        record.results = old.results
        build.results.update(old.results)

    def _replay(self, stage: str, shared: str) -> object:
        aside = Build(self.state, self.build.settings)
        self.build.cleanup.callback(aside.cleanup.close)
        _Pass(aside, list(self.old), ()).run(until=stage)
        return aside.shared.get(shared, lambda: None)()

    def _run(
        self, step: Step, settings: str, equal: StageRecord | None = None, alike: StageRecord | None = None
    ) -> None:
        """The stage's last record is `equal` if only its sources might differ, and `alike` if they hold."""
        build, stage = self.build, step.stage
        record = build.records[stage.name] = StageRecord(settings)
        announce(stage.name)
        try:
            if makes(stage, "model") and (own := self.workspace.model_name) in self.workspace.supplied:
                self._depend_on_own_model(record, own)
            if alike and makes(stage, "inputs"):
                self._carry_inputs(record, alike)
            notes = alike.notes if alike and record.files else {}
            stage.run(BuildContext(build, stage, record), step.options)
            guard_plain_outputs(build, record)
            record.notes = notes | record.notes | notes  # The old ones, in their order, then the new.
            record.fingerprint, record.supplied = self._fingerprint(stage, settings), self._supplied(stage)
            if self.state.spec.elsewhere:
                record.sources_digest = digest([build.sources[name] for name in sorted(record.sources)])
            self._note_results(stage, record)
        except CaseError as error:
            error.args = (f"{stage.name}: {error}",)
            raise
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            raise CaseError(f"{stage.name}: {explain(error)}") from error
        unknown = equal and not self.state.knows_sources and record.sources_digest == equal.sources_digest
        if equal and unknown and not equal.overwritten and "outputs" not in stage.produces:
            # Only running the stage could tell that its sources are the same. What it made before stands.
            for file in set(record.files) - set(equal.files):
                build.remove(record, file)
            record.removed, record.notes = [], equal.notes
            self._restore(record, equal)

    def _depend_on_own_model(self, record: StageRecord, name: str) -> None:
        self.build.depend(record, name)
        model = self.workspace.model
        if not model.data_files:
            return
        with ThreadPoolExecutor(1) as beside:
            if not self.state.lock:
                # A first build reads the weights for this too. Any failure shows when it is asked for again.
                beside.submit(identity, model)
            for file in model.data_files:
                self.build.depend(record, file)

    def _note_results(self, stage: Stage, record: StageRecord) -> None:
        build, workspace = self.build, self.workspace
        of_model = {workspace.model.name, *workspace.model.data_files} if workspace.model_name else set()
        others = {
            name: workspace.hash(workspace.files[name]) for name in record.files if name not in of_model
        }
        for product in stage.produces:
            if product == "model":
                result = self._model_result(stage, record, of_model)
            elif product in record.shares:
                result = digest(record.fingerprint, [build.sources[name] for name in sorted(record.sources)])
            elif others or record.data_sets or product == "outputs":
                result = combine(build.results.get(product, ""), pairs(others), *record.data_sets)
            else:
                continue
            record.results[product] = build.results[product] = result

    def _model_result(self, stage: Stage, record: StageRecord, names: set[str]) -> str:
        """What identifies the model.

        It outlives a change in where the folder's own model keeps its weights.
        """
        workspace, lock, old = self.workspace, self.state.lock, self.old.get(stage.name)
        if not names:
            raise CaseError("the stage produced no model")
        if "model" in self.build.results and names.isdisjoint(record.files):
            return self.build.results["model"]
        hashes = {name: workspace.hash(workspace.files[name]) for name in names}
        untouched = lock and names <= workspace.supplied and hashes.items() <= lock.sources.items()
        if old and untouched and "model" in old.results and names.isdisjoint(old.files):
            return old.results["model"]
        return combine(pairs(hashes))
