"""`--dry-run`: say whether a case would be built, and why."""

from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._build.review import consumer_warnings
from onnx_fixtures._build.verify import stored_fixture
from onnx_fixtures._commands.progress import Progress, describe_reasons
from onnx_fixtures._commands.staleness import reasons_to_build, reasons_to_write_tolerance


def dry_run_case(progress: Progress) -> CaseResult:
    state = progress.read_state()
    state.check_layout()
    fixture = stored_fixture(state, progress.settings)
    if reasons := reasons_to_build(progress, fixture) or reasons_to_write_tolerance(fixture):
        return progress.result("stale", describe_reasons(reasons))
    if progress.settings.force and state.lock:
        return progress.result("stale", "--force rebuilds it")
    if progress.skipped:
        return progress.result("skipped", progress.skipped)
    progress.warnings += consumer_warnings(fixture)
    return progress.result("unchanged")
