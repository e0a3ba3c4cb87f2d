"""The site: one table of all engines, and a page for each that leads to its cases and its bugs."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from board import Board, Engine, Kind, Result
from measuring import BUGS, CASES_PAGE, stored_result

from onnx_fixtures_plugins.lib.bug_reports.records import BugList
from onnx_fixtures_plugins.lib.bugs.folder import read_list
from onnx_fixtures_plugins.lib.pages.rendering import render_page
from onnx_fixtures_plugins.lib.wording import counted
from onnx_fixtures_plugins.reporters.support import Support

_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Row:
    """An engine with what was measured of it. It has `found` bugs unless its result has a problem."""

    name: str
    engine: Engine
    result: Result
    found: BugList | None

    @property
    def sample(self) -> str:
        return f"1 in {self.engine.one_in}" if self.engine.one_in > 1 else "all"

    @property
    def causes(self) -> dict[str, int]:
        """How many bugs there are of each kind, the worst first."""
        bugs = self.found.bugs if self.found else ()
        return Counter("lost precision" if bug.is_imprecision else bug.cause for bug in bugs)

    @property
    def explained(self) -> str:
        return share(self.found.explained, self.found.failed) if self.found else ""


def share(part: int, whole: int) -> str:
    """It is rounded down, so that 100% means all."""
    return f"{1000 * part // whole / 10:.1f}%" if whole else "none"


def read_rows(board: Board, work: Path) -> list[Row]:
    """By kind and then by name. No figure decides the order, since the samples differ."""
    rows = []
    for name, engine in sorted(board.engines.items()):
        result = stored_result(board, name, work / name) or Result(problem="it has not been run yet")
        rows.append(Row(name, engine, result, None if result.problem else read_list(work / name / BUGS)))
    return sorted(rows, key=lambda row: get_args(Kind).index(row.engine.kind))


def write_site(board: Board, rows: list[Row], work: Path, site: Path) -> None:
    shutil.rmtree(site, ignore_errors=True)
    site.mkdir()
    _write_page(site, "board", board=board, rows=rows)
    for row in rows:
        if row.found:
            shutil.copytree(work / row.name / BUGS, site / row.name / BUGS)
            for name in CASES_PAGE, *(file.name for file in row.engine.adapter):
                shutil.copy(work / row.name / name, site / row.name)
            _write_page(site / row.name, "engine", board=board, row=row)


def _write_page(folder: Path, template: str, **values: object) -> None:
    page = render_page(_TEMPLATES, template, ["ready.js"], share=share, counted=counted, **values)
    (folder / "index.html").write_text(page, "utf-8", errors="backslashreplace")


def summary(board: Board, rows: list[Row]) -> Iterator[str]:
    """The table of the manual, as lines of Markdown."""
    columns = ["Engine", "Version", "Cases", *(f"Passes, of `{suite}`" for suite in board.suites)]
    columns += ["Distinct bugs", "Failures explained"]
    yield f"| {' | '.join(columns)} |"
    yield "|" + "---|" * len(columns)
    for row in rows:
        cells = [f"Not measured: {row.result.problem}"]
        if row.found:
            cells = [row.result.version, row.sample, *map(_passes, row.result.suites.values())]
            cells += [str(len(row.found.bugs)), row.explained]
        yield f"| {' | '.join([row.name, *cells])} |"


def _passes(score: Support) -> str:
    return share(score.passed, score.tried)
