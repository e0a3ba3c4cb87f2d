"""`check`: hold a backend to a case's stored outputs, and write nothing."""

import tempfile

from msgspec.structs import replace

from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._build.review import consumer_warnings
from onnx_fixtures._build.running import build_case
from onnx_fixtures._build.verify import stored_fixture
from onnx_fixtures._commands.progress import Progress, describe_reasons
from onnx_fixtures._commands.staleness import reasons_to_build_before_checking
from onnx_fixtures._commands.verifying import refuse_drift
from onnx_fixtures._os import paths
from onnx_fixtures._tree.hashes import Memo
from onnx_fixtures._tree.places import read_state
from onnx_fixtures._tree.state import CaseState


def check_case(progress: Progress) -> CaseResult:
    state = progress.read_state()
    state.check_layout()
    fixture = stored_fixture(state, progress.settings)
    if reasons := reasons_to_build_before_checking(progress, fixture):
        if state.setup.keys.expect.fail and _builds_after_all(progress, state):
            return progress.result("unchanged")
        return progress.result("stale", describe_reasons(reasons))
    if progress.skipped:
        return progress.result("skipped", progress.skipped)
    progress.warnings += consumer_warnings(fixture)
    refuse_drift(progress, fixture)
    return progress.result("unchanged")


def _builds_after_all(progress: Progress, state: CaseState) -> bool:
    """Build a case that is meant to fail in a temporary folder, to see that it does."""
    if not state.has_recipe or state.damage or state.is_half_published:
        return False
    progress.has_tried = True
    with tempfile.TemporaryDirectory() as folder:
        aside = read_state(replace(state.spec, target=paths.abspath(folder)), Memo())
        build_case(aside, progress.settings).cleanup.close()
    # What is expected of a case that has been built may be drift, which a new build cannot show.
    progress.has_tried = not state.lock
    return progress.has_tried
