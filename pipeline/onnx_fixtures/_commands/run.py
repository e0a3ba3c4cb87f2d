"""`run`: build what is behind its sources, and replace no output that has merely drifted."""

from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._commands import writing
from onnx_fixtures._commands.progress import Progress
from onnx_fixtures._commands.staleness import reasons_to_build, reasons_to_write_tolerance
from onnx_fixtures._commands.verifying import refuse_drift


def run_case(progress: Progress) -> CaseResult:
    fixture = writing.open_for_writing(progress)
    state = fixture.state
    reasons = reasons_to_build(progress, fixture) or reasons_to_write_tolerance(fixture)
    writing.refuse_damage(progress, state, reasons)
    forced = writing.forced_stages(progress, state)
    has_computed = False
    if reasons or forced:
        has_computed = writing.build_and_publish(progress, state, forced)
    if progress.skipped:
        return progress.result("skipped", progress.skipped)
    # A second opinion and an expected failure both need the model to run, also where the case is up to date.
    if not has_computed and (progress.settings.cross_check or state.setup.keys.expect.fail):
        refuse_drift(progress, writing.ready_to_verify(progress, fixture))
    return writing.conclude(progress, state, reasons)
