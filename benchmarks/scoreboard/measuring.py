"""Checking one engine and triaging its failures. A step whose result is there is not done again."""

import datetime
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import tomlkit
from board import CHECKOUT, Board, Engine, Result
from environments import NO_TELEMETRY, UnmeasuredError, install, last_lines
from msgspec.structs import replace

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.folder import LIST
from onnx_fixtures_plugins.lib.reporting import read_report
from onnx_fixtures_plugins.reporters.support import support_table

SUITES, BUGS, CASES_PAGE = "suites", "bugs", "cases.html"
_REPORT, _RESULT, _METHOD = "report.json", "result.json", "method.txt"


def build_suites(board: Board, folder: Path) -> None:
    for name, recipe in board.suites.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "case.toml").write_text(tomlkit.dumps(recipe), "utf-8")
    command = [sys.executable, "-m", "onnx_fixtures", "run", *board.suites]
    done = subprocess.run(command, cwd=folder, env=os.environ | NO_TELEMETRY, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"The suites could not be built: {last_lines(done.stdout + done.stderr)}")


def stored_result(board: Board, name: str, folder: Path) -> Result | None:
    """None if the engine has not been measured to the end, or by another method."""
    if not _has_method(folder, board.method_of(name)) or not (folder / _RESULT).exists():
        return None
    return msgspec.json.decode((folder / _RESULT).read_bytes(), type=Result)


def measure(board: Board, name: str, folder: Path, suites: Path, *, again: bool) -> Result:
    method = board.method_of(name)
    if folder.exists() and (again or not _has_method(folder, method)):
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _METHOD).write_text(method)
    try:
        result = _measured(board, name, folder, suites)
    except UnmeasuredError as error:
        result = Result(problem=str(error).replace(str(folder), ".").replace(str(CHECKOUT), "."))
    fx.replace_file(folder / _RESULT, msgspec.json.encode(result))
    return result


def _has_method(folder: Path, method: str) -> bool:
    return (folder / _METHOD).exists() and (folder / _METHOD).read_text() == method


def _measured(board: Board, name: str, folder: Path, suites: Path) -> Result:
    """The commands run in the engine's folder, so that no report or script names anything outside it."""
    engine = board.engines[name]
    python, version = install(engine, folder)
    if not (folder / SUITES).is_symlink():
        (folder / SUITES).symlink_to(os.path.relpath(suites, folder))
    flags, trees = _flags(name, engine), [f"{SUITES}/{suite}" for suite in board.suites]
    sample = ["--shard", f"1/{engine.one_in}"] if engine.one_in > 1 else []
    check = ["check", *trees, *flags, *sample, "--json", _REPORT, "--html", CASES_PAGE]
    triage = ["triage", _REPORT, *flags, "--budget", f"{engine.budget:g}", "--out", BUGS]
    if not _is_checked(folder):
        _run(python, check, folder, _REPORT)
    report = read_report(str(folder / _REPORT))
    if problem := _why_it_says_nothing(report):
        (folder / _REPORT).unlink()
        raise UnmeasuredError(problem)
    shutil.rmtree(folder / BUGS, ignore_errors=True)  # A triage that was cut short would count as earlier.
    _run(python, triage, folder, f"{BUGS}/{LIST}")
    scores = {}
    for suite, tree in zip(board.suites, trees, strict=True):
        cases = tuple(case for case in report.cases if Path(case.path).is_relative_to(tree))
        scores[suite] = support_table(replace(report, cases=cases)).totals[report.engines[0]]
    return Result(
        version=version or support_table(report).versions[report.engines[0]],
        date=datetime.datetime.now(datetime.UTC).date().isoformat(),
        machine=f"{fx.cpus()} cores, {platform.system()} on {platform.machine()}",
        suites=scores,
        skipped=len(report.cases) - sum(score.tried for score in scores.values()),
        commands=tuple(shlex.join(["onnx-fixtures", *words]) for words in (check, triage)),
    )


def _flags(name: str, engine: Engine) -> list[str]:
    flags = ["--serve", engine.serve] if engine.serve else ["--backend", engine.backend or name]
    plugins = [word for file in engine.adapter if file.suffix == ".py" for word in ("--plugin", file.name)]
    return [*flags, *plugins, "--timeout", f"{engine.timeout:g}"]


def _is_checked(folder: Path) -> bool:
    is_written = (folder / _REPORT).exists() and (folder / CASES_PAGE).exists()
    return is_written and not read_report(str(folder / _REPORT)).interrupted


def _why_it_says_nothing(report: fx.Report) -> str:
    """A broken installation or adapter must not be published as an engine that fails everything."""
    if not_run := [case for case in report.cases if not case.ok and not case.cause]:
        return f"{not_run[0].path} could not be checked: {not_run[0].message}"
    if not any(case.status == "unchanged" for case in report.cases):
        return f"it passed no case: {report.problem or report.cases[0].message}"
    return ""


def _run(python: str, words: list[str], folder: Path, product: str) -> None:
    """Status 1 only says that the engine fails some cases."""
    print(f"  {shlex.join(['onnx-fixtures', *words])}", flush=True)
    log = folder / f"{words[0]}.log"
    with log.open("wb") as file:
        command, environment = [python, "-m", "onnx_fixtures", *words], os.environ | NO_TELEMETRY
        status = subprocess.run(command, cwd=folder, env=environment, stdout=file, stderr=file).returncode
    if status not in (0, 1) or not (folder / product).exists():
        raise UnmeasuredError(f"{words[0]} failed: {last_lines(log.read_text('utf-8', errors='replace'))}")
