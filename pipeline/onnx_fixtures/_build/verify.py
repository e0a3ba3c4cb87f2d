"""Computing a case's outputs again, and comparing them with the stored ones."""

from typing import NamedTuple

from msgspec.structs import replace

from onnx_fixtures._build import cross_check
from onnx_fixtures._build.fixture import Fixture
from onnx_fixtures._backends.runner import invalidity
from onnx_fixtures._build.workspace import Workspace
from onnx_fixtures._api.errors import (
    CaseError,
    NotInstalledError,
    RunError,
    SessionError,
    UnsupportedError,
    UsageError,
)
from onnx_fixtures._api.results import CaseWarning, Drift, Tolerance
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._formats import layout
from onnx_fixtures._tree.lock import Recorded
from onnx_fixtures._recipes.recipe import combine, digest
from onnx_fixtures._tree.state import CaseState
from onnx_fixtures._formats.compare import compare_outputs
from onnx_fixtures._formats.data_set_files import side_files


class DriftError(BaseException):
    """Outputs drifted and were not replaced. It is no Exception, so that a stage does not swallow it."""

    def __init__(self, drifts: list[Drift], changes: list[str], advice: str) -> None:
        super().__init__(advice)
        self.drifts, self.changes, self.advice = drifts, changes, advice


class NoBackendError(CaseError):
    """The case has outputs, and nothing that is installed can check them."""


class Verdict(NamedTuple):
    drifts: list[Drift]
    changes: list[str]
    theirs: bool
    warnings: list[CaseWarning]
    notes: list[str]


def stored_fixture(state: CaseState, settings: Settings) -> Fixture:
    recorded = state.lock.recorded if state.lock else None
    backend = settings.backend or (recorded.backend.name if recorded and recorded.backend else None)
    return Fixture(Workspace.as_stored(state), settings, backend, wary=False)


def gaps(fixture: Fixture) -> list[str]:
    """What the case lacks. A leftover file is an error."""
    if not fixture.workspace.model_name or not fixture.workspace.data_sets:
        return ["it is not built yet"]
    found = []
    for data_set in fixture.data_sets():
        inputs, outputs = fixture.missing(data_set, "input"), fixture.missing(data_set, "output")
        if inputs and fixture.side(data_set, "output"):
            raise CaseError(
                f"{data_set} has outputs but no file for the input {inputs[0]!r}, a gap in its numbering; "
                "inputs are never generated beside your outputs, so restore it or remove them"
            )
        found += [f"{data_set} has no input {name!r}" for name in inputs[:1]]
        if outputs:
            found.append(
                f"{data_set} has no "
                + (f"output {outputs[0]!r}" if fixture.side(data_set, "output") else "outputs")
            )
    return found


def verify(fixture: Fixture) -> Verdict:
    try:
        return _verify(fixture)
    except UnsupportedError as error:
        if fixture.settings.backend and isinstance(error, NotInstalledError):
            raise UsageError(f"{fixture.settings.backend} is not installed: {error}") from error
        if fixture.is_pinned and not isinstance(error, NotInstalledError):
            raise
        if (
            fixture.workspace.model.name.endswith(".ort")
            or (problem := invalidity(fixture.workspace.model)) == ""
        ):
            raise NoBackendError(str(error)) from error
        raise CaseError(f"{error}; it is not valid: {problem}") from error


def _verify(fixture: Fixture) -> Verdict:
    state, workspace, runner = fixture.state, fixture.workspace, fixture.runner
    old = state.lock.recorded if state.lock else None
    allowance = old.disputed if old and not fixture.settings.backend else []
    tolerance = layout.read_tolerance(workspace.files, workspace.read) or recipe_tolerance(
        fixture, layout.RUNNER_DEFAULT
    )
    if fixture.settings.engine:
        tolerance = fixture.settings.engine.tolerance(tolerance)
    drifts, theirs, notes, feeds, stored = list[Drift](), False, list[str](), {}, {}
    asks_others = fixture.settings.cross_check or (
        state.setup.record.cross_check and not fixture.settings.backend
    )
    for data_set in fixture.data_sets():
        feed, expected = fixture.feed(data_set), fixture.read(data_set, "output")
        files = side_files(data_set, "output", fixture.slots("output"), fixture.side(data_set, "output"))
        try:
            actual = runner.run(feed, declared=False)
        except RunError as error:
            if all(f"{data_set}/{name}" in allowance for name in expected):
                continue
            raise SessionError(f"{data_set}: {error}", error.cause) from error
        engine, random = runner.engine, runner.random_nodes(feed)
        same_engine = (
            old and old.backend and (old.backend.name, old.backend.version) == (engine.name, engine.version)
        )
        repeats = same_engine and old and not old.origin and workspace.supplied.isdisjoint(files.values())
        if random and not repeats:
            notes = [f"only types were compared, since {random[0]} draws random numbers"]
        for drift in compare_outputs(
            data_set, actual, expected, tolerance, types_only=bool(random and not repeats)
        ):
            if f"{data_set}/{drift.output}" not in allowance:
                drifts.append(drift)
                theirs |= files[drift.output] in workspace.supplied
        if asks_others and not random:
            feeds[data_set], stored[data_set] = feed, expected
    warnings = _layout_warnings(fixture)
    if runner.engine.fallback and not old:
        message = f"checked with {runner.engine.name}, because of {runner.engine.fallback}"
        warnings.append(CaseWarning("fallback-backend", message))
    if feeds and not drifts:
        warnings += cross_check.ask(fixture, feeds, stored, tolerance, notes, everyone=True)
    changes = changes_since(old, old and replace(old, backend=runner.engine)) if drifts else []
    return Verdict(drifts, changes, theirs, warnings, notes)


def _layout_warnings(fixture: Fixture) -> list[CaseWarning]:
    names = fixture.workspace.data_sets
    numbered = sum(bool(layout.NUMBERED_SET.fullmatch(name)) for name in names)
    missing = [name for k in range(numbered) if (name := f"test_data_set_{k}") not in names]
    message = "there is a gap in the numbering of the data sets: {} is missing"
    return [CaseWarning("data-set-gap", message.format(name)) for name in missing[:1]]


def recipe_tolerance(fixture: Fixture, default: Tolerance) -> Tolerance:
    options = fixture.state.setup.record
    rtol, atol = options.rtol, options.atol
    return Tolerance(
        float(default.rtol if rtol is None else rtol), float(default.atol if atol is None else atol)
    )


def inputs_digest(fixture: Fixture, data_set: str) -> str:
    workspace = fixture.workspace
    return combine(
        *(workspace.hash(workspace.files[name]) for name in sorted(fixture.side(data_set, "input")))
    )


def changes_since(old: Recorded | None, new: Recorded | None) -> list[str]:
    """What differs between the recording of the stored outputs and this one."""
    if not old or not new:
        return ["nothing is known of how these outputs were recorded"]
    changes = ["the model changed"] if old.model != new.model else []
    changes += [
        f"the inputs of {name} changed"
        for name, was in old.inputs.items()
        if new.inputs.get(name, was) != was
    ]
    if old.origin != new.origin:
        changes.append(
            f"outputs came from {old.origin or 'the backend'}, now from {new.origin or 'the backend'}"
        )
    if (was := old.backend) and (now := new.backend):
        if (was.name, was.version) != (now.name, now.version):
            changes.append(f"the backend was {was.name} {was.version}, now {now.name} {now.version}")
        changes += [
            f"the setting {key} was {before!r}, now {now.settings[key]!r}"
            for key, before in was.settings.items()
            if was.name == now.name and key in now.settings and digest(before) != digest(now.settings[key])
        ]
    if not changes and new.origin:
        return [f"the model, inputs and backend are the same, so {new.origin} or the machine differs"]
    return changes or [
        "the model, inputs, backend version and settings are the same, so the machine may differ"
    ]
