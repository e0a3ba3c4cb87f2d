"""The time and memory that large models and outputs take. It needs 8 GiB of disk."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import corpus
from measure import COMMAND, Usage, prepare, usage

LOAD_AND_SAVE = """
import sys, onnx
onnx.save(onnx.load(sys.argv[1]), sys.argv[2], save_as_external_data=True, location="model.onnx.data")
"""

Jobs = Iterator[tuple[str, Usage]]


def load_and_save(models: Path, out: Path) -> Jobs:
    out.mkdir()
    (model,) = models.glob("*/model.onnx")
    yield "`onnx.load` and `onnx.save`", usage(sys.executable, "-c", LOAD_AND_SAVE, model, out / "model.onnx")
    shutil.rmtree(out)


def externalize(models: Path, out: Path) -> Jobs:
    shutil.copytree(models, out)
    (out / "pipeline.toml").write_text("root = true\n[externalize]\n")
    yield "`run` with `[externalize]`", usage(COMMAND, "run", out)
    yield "Nothing changed", usage(COMMAND, "run", out)
    yield "`check` with external weights", usage(COMMAND, "check", out)
    shutil.rmtree(out)


def keep_inline(models: Path, out: Path) -> Jobs:
    shutil.copytree(models, out)
    yield "`run`", usage(COMMAND, "run", out)
    yield "`check`", usage(COMMAND, "check", out)
    shutil.rmtree(out)


def external_weights(work: Path, width: int, rounds: int) -> Jobs:
    corpus.large(work / "models", width)
    for _ in range(rounds):
        yield from load_and_save(work / "models", work / "out")
        yield from externalize(work / "models", work / "out")


def inline_weights(work: Path, width: int, rounds: int) -> Jobs:
    corpus.inline(work / "models", width)
    for _ in range(rounds):
        yield from load_and_save(work / "models", work / "out")
        yield from keep_inline(work / "models", work / "out")
        yield from externalize(work / "models", work / "out")


def large_output(work: Path, width: int, rounds: int) -> Jobs:
    corpus.large_output(work / "right", 1)
    corpus.large_output(work / "wrong", 1.5)
    for _ in range(rounds):
        yield "`check`, and it matches", usage(COMMAND, "check", work / "right")
        yield "`check`, and all of it drifted", usage(COMMAND, "check", work / "wrong", status=1)


BENCHMARKS = {"external": external_weights, "inline": inline_weights, "output": large_output}


def print_table(jobs: Jobs) -> None:
    found: dict[str, list[Usage]] = {}
    for label, used in jobs:
        found.setdefault(label, []).append(used)
    print("| Job | Time | Range | Largest process |\n|---|---|---|---|")
    for label, runs in found.items():
        times, memory = [run.seconds for run in runs], max(run.largest for run in runs)
        spread = f"{min(times):.1f} to {max(times):.1f} s"
        print(f"| {label} | {median(times):.1f} s | {spread} | {memory:,.0f} MiB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=BENCHMARKS)
    parser.add_argument("--width", type=int, default=2048, help="of each square matrix of weights")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        prepare(work := Path(name))
        print_table(BENCHMARKS[arguments.what](work, arguments.width, arguments.rounds))


if __name__ == "__main__":
    main()
