"""The report as one page that needs nothing else. Its script draws the table from embedded data."""

import base64
import contextlib
import gzip
import itertools
import shlex
from importlib import resources
from typing import Any

import msgspec
import numpy as np

import onnx_fixtures as fx
from onnx_fixtures import printable
from onnx_fixtures_plugins.lib.pages.rendering import render_page
from onnx_fixtures_plugins.lib.wording import counted

from . import wording
from .grouping import DEPARTURE, in_groups
from .support import support_table, what_fails

MOST_CELLS = 3_000_000
"""The worst drifts get a picture until the pictures have this many cells. That bounds the time and size."""

_SCRIPTS = "address.js", "filters.js", "picture.js", "table.js"
_NON_FINITE = "NaN or infinity"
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
_BOUNDS = np.array(list(_LEVELS)[1:])


def render(report: fx.Report) -> str:
    name_of, painter = wording.namer(report), _Painter()
    cases = [_case(name_of(case), group, case, report, painter) for group, case in in_groups(report)]
    non_finite = sum("nonFinite" in case for case in cases)
    return render_page(
        resources.files(__package__) / "page",
        "report",
        _SCRIPTS,
        what_fails=what_fails,
        command=printable(report.command),
        verdict=wording.verdict(report),
        total=wording.total(report),
        facts=_facts(report),
        notes=report.notes,
        interrupted=wording.INTERRUPTED if report.interrupted else "",
        problem=printable(report.problem),
        non_finite=counted(non_finite, "case") if non_finite else "",
        non_finite_cause=_NON_FINITE,
        statuses=" ".join(wording.WORST_FIRST),
        support=support_table(report),
        levels=list(_LEVELS.values()),
        cases=base64.b64encode(gzip.compress(msgspec.json.encode(cases), 6, mtime=0)).decode(),
    )


def _facts(report: fx.Report) -> dict[str, str]:
    """What tells this run from others."""
    versions = dict.fromkeys(report.engines, "")
    for case in report.cases:
        if case.backend and not versions.get(case.backend):
            versions[case.backend] = case.backend_version
    facts = {
        "Tree": ", ".join(report.trees),
        "Engine": ", ".join(f"{name} {version}".strip() for name, version in versions.items()),
        "Shard": "{} of {}".format(*report.shard) if report.shard else "",
        "Started": report.started.replace("T", " ").replace("Z", " UTC"),
    }
    return {term: printable(text) for term, text in facts.items() if text}


class _Painter:
    """Turns pictures into a digit for each cell, for as long as the page has room."""

    def __init__(self) -> None:
        self._room = MOST_CELLS

    def digits(self, picture: tuple[tuple[float, ...], ...]) -> list[str] | None:
        if not picture:
            return []
        width = len(picture[0])
        if width * len(picture) > self._room:
            return None
        self._room -= width * len(picture)
        levels = _BOUNDS.searchsorted(np.fromiter(itertools.chain.from_iterable(picture), float), "right")
        text = (levels + ord("0")).astype(np.uint8).tobytes().decode()
        return [text[start : start + width] for start in range(0, len(text), width)]


def _case(name: str, group: str, case: fx.CaseResult, report: fx.Report, painter: _Painter) -> dict[str, Any]:
    drifts = wording.worst_drifts_first(case.drifts)
    non_finite = any(drift.non_finite for drift in drifts)
    causes = case.cause, _NON_FINITE if non_finite else "", DEPARTURE if case.departures else ""
    drifts += case.departures
    contents = _contents(case, report)
    optional = {
        "case": printable(case.label) if name != case.label else "",
        "path": printable(case.path),
        "engine": printable(case.backend),
        "version": printable(case.backend_version),
        "group": printable(group),
        "causes": [cause for cause in causes if cause],
        "command": printable(_command(case, report)) if case.path and (group or not case.ok) else "",
        "operators": [printable(operator) for operator in contents.operators],
        "types": [printable(type_name) for type_name in contents.types or ()],
        "opset": contents.opset,
        "nonFinite": non_finite,
        "headline": printable(_headline(drifts[0], len(drifts) - 1)) if drifts else "",
        "message": printable(wording.own_message(case)),
        "codes": list(dict.fromkeys(printable(warning.code) for warning in case.warnings)),
        "warnings": [printable(f"{warning.code}: {warning.message}") for warning in case.warnings],
        "changes": [printable(change) for change in case.changes],
        "notes": [printable(note) for note in case.notes],
        "stack": "\n".join(map(printable, case.stack.splitlines())),
        "drifts": [_drift(drift, painter) for drift in drifts],
    }
    present = {key: value for key, value in optional.items() if value}
    return {"name": printable(name), "status": case.status, "seconds": round(case.seconds, 2), **present}


def _contents(case: fx.CaseResult, report: fx.Report) -> fx.Contents:
    """A build notes none, since it opens no model that is up to date."""
    if report.command in ("run", "refresh") and case.path and not case.operators:
        with contextlib.suppress(fx.FixtureError, OSError):
            return fx.contents_of(fx.Case(case.path).model.skeleton)
    return fx.Contents(case.operators, case.opset, case.types)


def _command(case: fx.CaseResult, report: fx.Report) -> str:
    """What shows this result again, in the folder where the run was started."""
    flags = report.engine_flags.get(case.backend) or report.engine_flags.get("", "")
    if not flags and case.backend in report.engines:
        flags = shlex.join(["--backend", case.backend])
    strict = "--strict" if case.departures and not case.cause else ""
    verb = "run" if report.command == "run" else "check"
    path = f"./{case.path}" if case.path.startswith("-") else case.path
    return " ".join(filter(None, ["onnx-fixtures", verb, shlex.quote(path), flags, strict]))


def _headline(drift: fx.Drift, others: int) -> str:
    """What a closed row says: the worst output, and the size of its error."""
    if drift.non_finite or drift.max_abs is None:
        text = drift.summary.partition("; ")[0] if drift.non_finite else drift.summary
    else:
        elements = counted(drift.total, "element")
        text = f"off by up to {drift.max_abs:.3g} in {drift.count:,} of {elements}"
    more = f" (and {counted(others, 'more output')})" if others else ""
    return f"{drift.output}: {text}{more}" if drift.output else f"{text}{more}"


def _drift(drift: fx.Drift, painter: _Painter) -> dict[str, Any]:
    return {
        "dataSet": printable(drift.data_set),
        "output": printable(drift.output),
        "differs": printable(wording.what_differs(drift)),
        "excuse": printable(drift.excuse),
        "nonFinite": drift.non_finite,
        "absolute": wording.error_at(drift.max_abs, drift.max_abs_at),
        "relative": wording.error_at(drift.max_rel, drift.max_rel_at),
        "shape": drift.shape,
        "worstAt": drift.worst_at or drift.max_abs_at,
        "was": printable(drift.was),
        "now": printable(drift.now),
        "allowed": printable(drift.allowed),
        "picture": painter.digits(drift.picture),
    }
