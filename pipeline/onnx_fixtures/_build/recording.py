"""Storing outputs: what still matches keeps its bytes, and what drifted is never replaced in silence."""

from collections.abc import Mapping

from msgspec.structs import replace

from onnx_fixtures._api.errors import CaseError, RunError, UnsupportedError
from onnx_fixtures._api.results import CaseWarning, Drift, Tolerance
from onnx_fixtures._api.value import Value
from onnx_fixtures._build import cross_check
from onnx_fixtures._build.build import Build
from onnx_fixtures._build.verify import DriftError, changes_since, inputs_digest, recipe_tolerance
from onnx_fixtures._build.workspace import Blob
from onnx_fixtures._formats import layout
from onnx_fixtures._formats.compare import compare_outputs
from onnx_fixtures._formats.data_set_files import decode_side, encode_side, side_files
from onnx_fixtures._formats.layout import CONFIG, RUNNER_DEFAULT, SIDECAR
from onnx_fixtures._formats.model_identity import identity
from onnx_fixtures._formats.tolerance import default_tolerance, zeros_would_pass
from onnx_fixtures._formats.types import normalized
from onnx_fixtures._tree.lock import Engine, Recorded, StageRecord

Values = dict[str, dict[str, Value]]

_QUANTIZED = (b"DequantizeLinear", b"QLinear", b"MatMulInteger", b"ConvInteger")


def record(
    build: Build,
    stage: StageRecord,
    outputs: Mapping[str, Mapping[str, Value]],
    origin: str,
    suggested: Tolerance | None,
) -> Tolerance:
    values = _checked(build, outputs, origin)
    options = build.state.setup.record
    new = Recorded(
        model=_identity(build),
        inputs={name: inputs_digest(build, name) for name in values},
        backend=_engine(build, origin),
        origin=str(origin),
        asked_rtol=suggested.rtol if suggested and options.rtol is None else options.rtol,
        asked_atol=suggested.atol if suggested and options.atol is None else options.atol,
    )
    feeds = {name: build.trials[name][0] if name in build.trials else build.feed(name) for name in values}
    random = list(dict.fromkeys(node for feed in feeds.values() for node in build.runner.random_nodes(feed)))
    tolerance = _Reconciliation(build, stage, values, new, suggested, bool(random)).store()
    if random:
        message = f"{', '.join(random[:3])} draws random numbers, which no other engine or version repeats"
        stage.warnings.append(CaseWarning("nondeterministic", message))
    if origin:
        _hold_backend_to(build, stage, new, feeds, values, tolerance, bool(random))
    elif new.backend and new.backend.fallback:
        message = f"recorded with {new.backend.name}, because of {new.backend.fallback}"
        stage.warnings.append(CaseWarning("fallback-backend", message))
    for path in build.runner.context.sources:
        build.depend(stage, build.relative(path))
    if not random:
        _ask_others(build, stage, feeds, values, tolerance)
    build.recorded, build.computed = new, True
    return tolerance


def _checked(build: Build, outputs: Mapping[str, Mapping[str, Value]], origin: str) -> Values:
    if not build.workspace.data_sets or outputs.keys() != build.workspace.data_sets:
        raise CaseError(f"there are outputs for {list(outputs)}, and the data sets are {build.data_sets()}")
    names = [slot.name for slot in build.slots("output")]
    if not names:
        raise CaseError("the model has no outputs, so a fixture of it would check nothing")
    values = {}
    for data_set, given in outputs.items():
        if given.keys() != set(names):
            raise CaseError(
                f"{origin or 'the stage'} gave {list(given)}, and the model's outputs are {names}"
            )
        values[data_set] = {name: normalized(given[name]) for name in names}
        build.check_fit(f"{origin} for {data_set}" if origin else data_set, "output", values[data_set])
    return values


def _identity(build: Build) -> str:
    """Working it out reads every weight, so it is taken from the lock while the model is the same."""
    lock = build.state.lock
    results = [r.results["model"] for r in (lock.stages.values() if lock else ()) if "model" in r.results]
    if lock and lock.recorded and results[-1:] == [build.results.get("model")]:
        return lock.recorded.model
    return identity(build.workspace.model)


def _engine(build: Build, origin: str) -> Engine | None:
    try:
        engine = build.runner.engine
    except CaseError as error:
        if origin and (isinstance(error, UnsupportedError) or build.state.spec.in_suite):
            return None
        raise
    was = build.state.lock and build.state.lock.recorded and build.state.lock.recorded.backend
    # A refresh goes straight to the recorded backend, and so does not see the first one refuse.
    pinned = was and was.name == engine.name and not engine.fallback and build.is_pinned
    return replace(engine, fallback=was.fallback) if was and pinned else engine


class _Reconciliation:
    """New outputs against those that are there: the user's, and ours from the same model and inputs."""

    def __init__(
        self,
        build: Build,
        stage: StageRecord,
        values: Values,
        new: Recorded,
        suggested: Tolerance | None,
        random: bool,
    ) -> None:
        self.build, self.stage, self.values, self.new = build, stage, values, new
        self.workspace, self.slots = build.workspace, build.slots("output")
        self.old = old = build.state.lock.recorded if build.state.lock else None
        self.theirs = {
            name for data_set in values for name in build.side(data_set, "output")
        } & self.workspace.supplied
        self.ours = {name: self._stored(name) for name in values}
        was, now = old.backend if old else None, new.backend
        self.is_upgrade = bool(was and now and was.name == now.name and was.version != now.version)
        self.random = random
        if random and self.is_upgrade and not all(self.ours.values()):
            self.ours = {name: {} for name in values}  # Half from each version could never be checked again.
        self.fresh = recipe_tolerance(
            build, suggested or default_tolerance(self._all(), self.workspace.model.proto)
        )

    def store(self) -> Tolerance:
        build, tolerance = self.build, self._standing_tolerance()
        found = {name: self._compare(name, tolerance) for name in self.values}
        drifted = {file for files in found.values() for file in files}
        if drifted:
            self._accept(
                [drift for files in found.values() for drifts in files.values() for drift in drifts], drifted
            )
        kept = bool(self.theirs - drifted)
        written: list[Value] = []
        for data_set, values in self.values.items():
            present = [*build.side(data_set, "output"), *self.ours[data_set]]
            files = encode_side(data_set, "output", self.slots, values, present)
            for name, file in side_files(data_set, "output", self.slots, files).items():
                if file in self.ours[data_set] and file not in drifted:
                    build.put(self.stage, file, self.ours[data_set][file])
                    kept = True
                elif file not in self.workspace.supplied:
                    build.put(self.stage, file, Blob(files[file]))
                    written.append(values[name])
        was, now = self.old.backend if self.old else None, self.new.backend
        if not written and was and now and was.name == now.name:
            self.new.backend = replace(now, version=was.version)
        if not self.theirs and (not kept or any(zeros_would_pass(value, tolerance) for value in written)):
            tolerance = self._their_tolerance() or self.fresh
        for name, content in layout.tolerance_files(tolerance).items():
            if name not in self.workspace.supplied:
                build.put(self.stage, name, Blob(content))
        return tolerance

    def _all(self) -> list[Value]:
        return [value for values in self.values.values() for value in values.values()]

    def _stored(self, data_set: str) -> dict[str, Blob]:
        old, new = self.old, self.new
        if not old or old.model != new.model or old.inputs.get(data_set) != new.inputs[data_set]:
            return {}
        names = [f"{data_set}/outputs.pb", *(f"{data_set}/output_{k}.pb" for k in range(len(self.slots)))]
        return {
            name: blob for name in names if name not in self.theirs and (blob := self.workspace.stored(name))
        }

    def _their_tolerance(self) -> Tolerance | None:
        return layout.read_tolerance(self.workspace.supplied, self.workspace.read)

    def _standing_tolerance(self) -> Tolerance:
        """The tolerance that the outputs which are there are held to."""
        if theirs := self._their_tolerance():
            return theirs
        old, new, lock = self.old, self.new, self.build.state.lock
        was_theirs = lock and (lock.sources.get(CONFIG) or lock.sources.get(SIDECAR))
        if old and not was_theirs and (old.asked_rtol, old.asked_atol) == (new.asked_rtol, new.asked_atol):
            stored = {name: blob for name in (CONFIG, SIDECAR) if (blob := self.workspace.stored(name))}
            if tolerance := layout.read_tolerance(stored, lambda name: stored[name].read()):
                return tolerance
        return recipe_tolerance(self.build, RUNNER_DEFAULT) if self.theirs else self.fresh

    def _compare(self, data_set: str, tolerance: Tolerance) -> dict[str, list[Drift]]:
        """The drifts of one data set, by the file that holds the output."""
        blobs = {
            name: self.workspace.files[name]
            for name in self.build.side(data_set, "output")
            if name in self.theirs
        }
        types_only = self.random and (bool(blobs) or self.is_upgrade or bool(self.new.origin))
        if not (blobs := blobs | self.ours[data_set]):
            return {}
        there = decode_side(data_set, "output", self.slots, blobs, lambda name: blobs[name].read())
        files, drifts = side_files(data_set, "output", self.slots, blobs), dict[str, list[Drift]]()
        for drift in compare_outputs(
            data_set, self.values[data_set], there, tolerance, types_only=types_only
        ):
            drifts.setdefault(files[drift.output], []).append(drift)
        return drifts

    def _accept(self, drifts: list[Drift], drifted: set[str]) -> None:
        build, settings = self.build, self.build.settings
        changes = changes_since(self.old, self.new)
        if drifted & self.theirs:
            if not settings.adopt:
                raise DriftError(drifts, changes, "they are yours; `refresh --adopt` replaces them")
            for name in self.theirs:
                self.ours[name.partition("/")[0]][name] = self.workspace.files[name]
                self.workspace.supplied.remove(name)
                self.workspace.adopted.add(name)
        elif settings.command != "refresh" and not settings.force:
            raise DriftError(drifts, changes, "`refresh` replaces them")
        build.drifts, build.changes = drifts, changes


def _hold_backend_to(
    build: Build,
    stage: StageRecord,
    new: Recorded,
    feeds: Values,
    values: Values,
    tolerance: Tolerance,
    random: bool,
) -> None:
    """The outputs came from elsewhere, so the backend is the one on trial."""
    problems = []
    for data_set, feed in feeds.items():
        try:
            trial = build.trials.get(data_set, (feed, None))[1] or build.runner.run(feed, declared=False)
        except RunError as error:
            new.disputed += [f"{data_set}/{name}" for name in values[data_set]]
            problems.append(f"{data_set}: {build.runner.without_paths(str(error))}")
        except CaseError as error:
            if new.backend and not isinstance(error, UnsupportedError):
                raise
            new.backend = None
            stage.warnings.append(CaseWarning("unverified", f"no backend confirms {new.origin}: {error}"))
            return
        else:
            drifts = compare_outputs(data_set, trial, values[data_set], tolerance, types_only=random)
            new.disputed += [f"{data_set}/{drift.output}" for drift in drifts]
            problems += map(str, drifts)
    if new.backend and new.backend.name != build.runner.engine.name:
        new.backend = build.runner.engine
    if problems:
        message = f"{build.runner.engine.name} disagrees with {new.origin}: {problems[0]}"
        stage.warnings.append(CaseWarning("disputed", message))


def _ask_others(
    build: Build, stage: StageRecord, feeds: Values, values: Values, tolerance: Tolerance
) -> None:
    """What the recipe asks for is kept in the lock. What only a flag asks for is not."""
    in_recipe = build.state.setup.record.cross_check
    # Optimization changes quantized results by whole steps, which no rule on the outputs' scale foresees.
    model = build.workspace.model
    quantized = (
        model.mentions(*_QUANTIZED) and len(model.proto.graph.node) > 1 and not build.state.spec.in_suite
    )
    if in_recipe or quantized:
        stage.warnings += cross_check.ask(build, feeds, values, tolerance, build.notes, everyone=in_recipe)
    if build.settings.cross_check and not in_recipe:
        build.warnings += cross_check.ask(build, feeds, values, tolerance, build.notes, everyone=True)
