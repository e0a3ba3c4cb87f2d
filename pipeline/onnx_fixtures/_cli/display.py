"""What a run prints: plain lines, or a live bar on a terminal, and then a summary with the failures last."""

import click

from onnx_fixtures._api.results import CaseResult, Report
from onnx_fixtures._api.text import printable
from onnx_fixtures._run.session import Display

COLOURS = {
    "built": "green",
    "refreshed": "cyan",
    "unchanged": "white",
    "skipped": "blue",
    "stale": "yellow",
    "drifted": "magenta",
    "failed": "red",
    "warning": "yellow",
    "note": "blue",
}
_MOST_WARNINGS = 20
_MOST_DRIFTS = 5


class Lines(Display):
    """One line for each case that is built. Whatever needs reading waits for the summary."""

    colour = False

    def __init__(self, *, by_path: bool, verbose: bool) -> None:
        self._by_path, self._verbose = by_path, verbose

    def finished(self, result: CaseResult) -> None:
        if result.status == "built" or (self._verbose and result.status == "unchanged"):
            print(self._line(result.status, result, result.message), flush=True)

    def close(self) -> None:
        """Leave the terminal as it was."""

    def summarize(self, report: Report) -> None:
        remarks = [self._line("note", case, note) for case in report.cases for note in case.notes]
        warnings = [
            self._line("warning", c, f"{w.code}: {w.message}") for c in report.cases for w in c.warnings
        ]
        lines = self._bounded(remarks, "notes") + self._bounded(warnings, "warnings")
        for status in "skipped", "refreshed", "stale", "drifted", "failed":
            lines += [line for case in report.cases if case.status == status for line in self._details(case)]
        counts = [self._paint(status, f"{count} {status}") for status, count in report.counts.items()]
        counts += (
            [self._paint("warning", f"{len(warnings)} warning{'s' * (len(warnings) > 1)}")]
            if warnings
            else []
        )
        lines += [self._paint("failed", f"error: {printable(report.problem)}")] if report.problem else []
        ending = "interrupted after" if report.interrupted else "in"
        lines.append(f"{', '.join(counts) or 'no cases'} {ending} {report.seconds:.1f} s")
        print("\n".join(lines), flush=True)

    def _bounded(self, lines: list[str], kind: str) -> list[str]:
        if self._verbose or len(lines) <= _MOST_WARNINGS:
            return lines
        return [
            *lines[:_MOST_WARNINGS],
            f"... and {len(lines) - _MOST_WARNINGS} more {kind}; --verbose lists them all",
        ]

    def _details(self, case: CaseResult) -> list[str]:
        others = case.drifts[1 : None if self._verbose else _MOST_DRIFTS]
        details = [*map(str, others), *(f"since it was recorded: {change}" for change in case.changes)]
        details += case.stack.splitlines()
        return [
            self._line(case.status, case, case.message),
            *(f"{'':10}  {printable(line)}" for line in details),
        ]

    def _line(self, kind: str, case: CaseResult, message: str) -> str:
        name = case.path if self._by_path else case.label
        return f"{self._paint(kind, f'{kind:<9}')} {printable(f'{name}: {message}' if message else name)}"

    def _paint(self, kind: str, text: str) -> str:
        return click.style(text, fg=COLOURS[kind]) if self.colour else text
