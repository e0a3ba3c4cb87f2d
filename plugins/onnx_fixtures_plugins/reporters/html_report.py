"""The report as one page that needs nothing else. Its script draws the table from embedded data."""

import base64
import hashlib
from bisect import bisect_right
from importlib import resources
from typing import Any

import jinja2

import onnx_fixtures as fx

from . import wording
from .wording import visible

# The colours of a picture: the least error that gets each, in multiples of the tolerance, and its legend.
_LEVELS = {
    0: "equal",
    5e-324: "within tolerance",
    1: "1×",
    3: "3×",
    10: "10×",
    30: "30×",
    100: "100×",
    1000: "1,000×",
    1e9: "off the scale, or NaN",
}
_BOUNDS = list(_LEVELS)[1:]


def render(report: fx.Report) -> str:
    files = resources.files(__package__) / "page"
    page, style, script = ((files / f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    name_of, counts = wording.namer(report), report.counts
    return environment.from_string(page).render(
        command=visible(report.command),
        verdict=wording.verdict(report),
        total=f"{wording.counted(len(report.cases), 'case')} in {report.seconds:.1f} s",
        interrupted=wording.INTERRUPTED if report.interrupted else "",
        problem=visible(report.problem),
        counts={status: counts[status] for status in wording.WORST_FIRST if status in counts},
        warned=sum(bool(case.warnings) for case in report.cases),
        levels=list(_LEVELS.values()),
        cases=[_case(name_of(case), case) for case in wording.worst_first(report)],
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
    )


def _case(name: str, case: fx.CaseResult) -> dict[str, Any]:
    drifted = f"Drift in {wording.counted(len(case.drifts), 'output')}" if case.drifts else ""
    optional = {
        "message": visible("; ".join(filter(None, [drifted, wording.own_message(case)]))),
        "warnings": [visible(f"{warning.code}: {warning.message}") for warning in case.warnings],
        "changes": [visible(change) for change in case.changes],
        "notes": [visible(note) for note in case.notes],
        "stack": "\n".join(map(visible, case.stack.splitlines())),
        "drifts": [_drift(drift) for drift in sorted(case.drifts, key=wording.severity, reverse=True)],
    }
    present = {key: value for key, value in optional.items() if value}
    return {"name": visible(name), "status": case.status, "seconds": round(case.seconds, 2), **present}


def _drift(drift: fx.Drift) -> dict[str, Any]:
    return {
        "dataSet": visible(drift.data_set),
        "output": visible(drift.output),
        "differs": visible(wording.what_differs(drift)),
        "absolute": wording.error_at(drift.max_abs, drift.max_abs_at),
        "relative": wording.error_at(drift.max_rel, drift.max_rel_at),
        "shape": drift.shape,
        "worstAt": drift.max_abs_at,
        # A digit for each cell keeps the page small when thousands of outputs drift.
        "picture": ["".join([str(bisect_right(_BOUNDS, cell)) for cell in row]) for row in drift.picture],
    }


def _hash(text: str) -> str:
    """What the page's Content-Security-Policy knows its own style and script by."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
