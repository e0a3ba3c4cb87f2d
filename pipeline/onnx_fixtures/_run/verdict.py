"""How `[expect]` and --strict turn what happened into a status."""

from msgspec.structs import replace

from onnx_fixtures._results import CaseResult
from onnx_fixtures._run.settings import Settings
from onnx_fixtures._tree.tables import Expect

NO_BACKEND = "no installed backend can run it"


def apply_expectations(result: CaseResult, expect: Expect, settings: Settings) -> CaseResult:
    if expect.allow and result.warnings:
        result = replace(result, warnings=tuple(w for w in result.warnings if w.code not in expect.allow))
    if expect.fail and not settings.dry_run:
        if result.status in ("built", "refreshed", "unchanged"):
            message = f"it works now, but [expect] says that it fails ({expect.fail}); remove `fail`"
            return replace(result, status="failed", message=message)
        message = f"expected to fail ({expect.fail}): {result.message}"
        return replace(result, status="skipped", message=message, stack="")
    if settings.strict and result.warnings and result.ok:
        codes = ", ".join(dict.fromkeys(warning.code for warning in result.warnings))
        message = f"--strict: {codes}; mend the cause, or list what is intended in [expect] allow"
        return replace(result, status="failed", message=message)
    return result
