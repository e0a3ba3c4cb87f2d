"""`refresh`: do what `run` does, then compute the outputs again and replace those that drifted."""

from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._build.build import makes
from onnx_fixtures._build.drift_guard import DriftError
from onnx_fixtures._build.fixture import Fixture
from onnx_fixtures._commands import writing
from onnx_fixtures._commands.progress import Progress
from onnx_fixtures._commands.staleness import reasons_to_build_before_checking, reasons_to_write_tolerance
from onnx_fixtures._commands.verifying import drift_error, find_drift, origin_of_outputs
from onnx_fixtures._tree.state import CaseState


def refresh_case(progress: Progress) -> CaseResult:
    fixture = writing.open_for_writing(progress)
    state = fixture.state
    reasons = reasons_to_build_before_checking(progress, fixture) or reasons_to_write_tolerance(fixture)
    writing.refuse_damage(progress, state, reasons)
    again = writing.forced_stages(progress, state) or _stages_of_a_suite(state)
    has_computed = False
    if reasons or again:
        has_computed = writing.build_and_publish(progress, state, again)
    if progress.skipped:
        return progress.result("skipped", progress.skipped)
    if state.spec.in_suite and not progress.has_written:
        # The suite gave the same outputs, but the backend may have changed.
        has_computed = False
    if not has_computed:
        _replace_what_drifted(progress, writing.ready_to_verify(progress, fixture))
    return writing.conclude(progress, state, reasons)


def _stages_of_a_suite(state: CaseState) -> list[str]:
    """A suite's models and outputs come from installed code, which is no source, so they are made anew."""
    if not (state.spec.in_suite and state.lock and state.has_recipe):
        return []
    stages = [step.stage for step in state.setup.steps]
    return [stage.name for stage in stages if makes(stage, "model") or makes(stage, "outputs")]


def _replace_what_drifted(progress: Progress, fixture: Fixture) -> None:
    state, verdict = fixture.state, find_drift(progress, fixture)
    if not verdict.drifts:
        return
    are_protected = verdict.is_supplied and not progress.settings.adopt
    if are_protected or origin_of_outputs(fixture) or state.setup.keys.expect.fail:
        raise drift_error(fixture, verdict)
    again = [step.stage.name for step in state.setup.steps if "outputs" in step.stage.produces]
    writing.build_and_publish(progress, state, again, fixture.runner.engine.name if state.lock else None)
    if not progress.replaced:
        raise DriftError(verdict.drifts, verdict.changes, "recording them again gave the stored values")
