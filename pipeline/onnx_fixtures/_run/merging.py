"""One report from those of several shards, or of several engines."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from onnx_fixtures._api.errors import UsageError
from onnx_fixtures._api.results import CaseResult, Report


def merge_reports(paths: Sequence[str]) -> Report:
    reports = [_read(path) for path in paths]
    cases: dict[tuple[str, str, str], CaseResult] = {}
    for path, report in zip(paths, reports, strict=True):
        for case in report.cases:
            engine = case.backend if report.engines else ""
            if cases.setdefault((case.name, case.path, engine), case) is not case:
                raise UsageError(f"{case.name} is in {path} and in another report; give each shard once")
    problems = [report.problem for report in reports if report.problem]
    if len(commands := {report.command for report in reports}) > 1:
        raise UsageError(f"these reports are of different commands: {', '.join(sorted(commands))}")
    engines = tuple(dict.fromkeys(engine for report in reports for engine in report.engines))
    problems += _missing_shards([report for report in reports if not report.engines], "")
    for engine in engines:
        problems += _missing_shards([report for report in reports if engine in report.engines], engine)
    return Report(
        command=reports[0].command,
        cases=tuple(cases[key] for key in sorted(cases)),
        interrupted=any(report.interrupted for report in reports),
        problem="; ".join(dict.fromkeys(problems)) or ("" if cases else "these reports hold no case"),
        seconds=max(report.seconds for report in reports),
        trees=tuple(dict.fromkeys(tree for report in reports for tree in report.trees)),
        engines=engines,
        started=min((report.started for report in reports if report.started), default=""),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
    )


def _missing_shards(reports: Sequence[Report], engine: str) -> list[str]:
    shards = {report.shard for report in reports if report.shard}
    problems = []
    for count in sorted({count for _, count in shards}):
        absent = next((number for number in range(1, count + 1) if (number, count) not in shards), None)
        if absent:
            whose = f" for {engine}" if engine else ""
            problems.append(f"the report of shard {absent}/{count} is missing{whose}")
    return problems


def _read(path: str) -> Report:
    try:
        report = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=Report)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not a report written by --json: {error}") from error
    if report.format > Report(cases=()).format:
        raise UsageError(
            f"{path} has format {report.format}, newer than this release reads; upgrade onnx-fixtures"
        )
    return report
