"""One report from those of several shards."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from onnx_fixtures._api.errors import UsageError
from onnx_fixtures._api.results import CaseResult, Report


def merge_reports(paths: Sequence[str]) -> Report:
    reports = [_read(path) for path in paths]
    cases: dict[tuple[str, str], CaseResult] = {}
    for path, report in zip(paths, reports, strict=True):
        for case in report.cases:
            if cases.setdefault((case.name, case.path), case) is not case:
                raise UsageError(f"{case.name} is in {path} and in another report; give each shard once")
    problems = [report.problem for report in reports if report.problem]
    if len(commands := {report.command for report in reports}) > 1:
        raise UsageError(f"these reports are of different commands: {', '.join(sorted(commands))}")
    shards = {report.shard for report in reports if report.shard}
    for count in sorted({count for _, count in shards}):
        if absent := next((number for number in range(1, count + 1) if (number, count) not in shards), None):
            problems.append(f"the report of shard {absent}/{count} is missing")
    return Report(
        command=reports[0].command,
        cases=tuple(cases[key] for key in sorted(cases)),
        interrupted=any(report.interrupted for report in reports),
        problem="; ".join(dict.fromkeys(problems)) or ("" if cases else "these reports hold no case"),
        seconds=max(report.seconds for report in reports),
    )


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
