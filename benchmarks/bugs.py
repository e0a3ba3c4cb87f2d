"""How long `triage` takes beside `check` and how much it explains, and what `hunt` finds in its budget."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import measure

ENGINES = ["onnxruntime", "tract", "openvino", "opencv"]
# With the default limit, each case on which an engine hangs would add twenty minutes to the check.
TIMEOUT = 10


def triage(engines: list[str], suite: Path, work: Path) -> None:
    """Triage of a tree is a check and then triage of its report, so each is run once."""
    print("| Engine | Failures | Explained | Bugs | Missing | `check` | `triage` |\n|" + "---|" * 7)
    for engine in engines:
        report, out = work / f"{engine}.json", work / f"triage-{engine}"
        flags = "--backend", engine, "--timeout", TIMEOUT
        check = measure.usage(measure.COMMAND, "check", suite, *flags, "--json", report, status=1)
        rest = measure.usage(measure.COMMAND, "triage", report, *flags, "--out", out, status=1)
        found = json.loads((out / "bugs.json").read_text())
        cells = [engine, f"{found['failed']:,}", f"{found['explained'] / found['failed']:.1%}"]
        cells += [len(found["bugs"]), len(found["missing"])]
        row(*cells, f"{check.seconds:.0f} s", f"{check.seconds + rest.seconds:.0f} s")


def hunt(engines: list[str], budget: float, work: Path) -> None:
    columns = (
        "Engine",
        "Cases",
        "Bugs",
        "With several nodes",
        "In a named rewrite",
        "Scripts that show theirs alone",
    )
    print(
        f"\nA hunt of {budget:g} s:\n\n| {' | '.join(columns)} | Peak MiB: first process, largest |\n|"
        + "---|" * 7
    )
    for engine in engines:
        out = work / f"hunt-{engine}-{budget:g}"
        used = measure.usage(
            measure.COMMAND, "hunt", "--backend", engine, "--out", out, "--budget", budget, status=1
        )
        found = json.loads((out / "bugs.json").read_text())
        bugs = found["bugs"]
        counts = sum(bug["nodes"] > 1 for bug in bugs), sum(bool(bug["rewrite"]) for bug in bugs)
        shown = sum(shows_alone(out / bug["folder"], bug["cause"]) for bug in bugs if bug["folder"])
        row(
            engine, f"{found['tried']:,}", len(bugs), *counts, shown, f"{used.parent:.0f}, {used.largest:.0f}"
        )


def shows_alone(folder: Path, cause: str) -> bool:
    """Whether the bug's script, in an empty folder, fails in the way that the bug does."""
    with tempfile.TemporaryDirectory() as empty:
        shutil.copy(folder / "reproduce.py", empty)
        try:
            done = subprocess.run(
                [sys.executable, "reproduce.py"], cwd=empty, capture_output=True, timeout=30
            )
        except subprocess.TimeoutExpired:
            return cause == "timeout"
    if cause == "crash":
        return done.returncode not in (0, 1)
    is_own_fault = any(word in done.stderr for word in (b"FileNotFoundError", b"SyntaxError", b"NameError"))
    return (
        done.returncode == 1
        and not is_own_fault
        and (b"AssertionError" in done.stderr) == cause.startswith("wrong")
    )


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", action="append", help="Repeatable. Default: the four bundled ones.")
    parser.add_argument("--only", choices=["triage", "hunt"])
    parser.add_argument("--budget", type=float, action="append", help="Seconds of each hunt. Repeatable.")
    parser.add_argument(
        "--suite", type=Path, help="A tree that is built already, in place of a new onnx:ops."
    )
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the bugs.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work, engines = options.keep or Path(scratch), options.engine or ENGINES
        work.mkdir(exist_ok=not options.keep)
        measure.prepare(Path(scratch))
        if options.only != "hunt":
            if not options.suite:
                measure.seconds(measure.COMMAND, "add", "onnx:ops", Path(scratch, "ops"))
            triage(engines, options.suite or Path(scratch, "ops"), work)
        for budget in (options.budget or [600]) if options.only != "triage" else ():
            hunt(engines, budget, work)


if __name__ == "__main__":
    main()
