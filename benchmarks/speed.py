"""Many small cases: the command against a plain loop, side by side, and how it grows."""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import corpus
import onnx
from measure import COMMAND, prepare, seconds, usage

CASES = 2200


def side_by_side(models: Path, loop: Path, work: Path, rounds: int) -> None:
    times = defaultdict(list)
    # The first round warms the disk's cache and compiles the modules, and is not counted.
    for number in range(rounds + 1):
        now = {}
        for sets in 3, 1:
            tree = shutil.copytree(models, work / f"tree-{number}-{sets}")
            (tree / "pipeline.toml").write_text(f"root = true\n[inputs]\nsets = {sets}\n")
            now["loop", sets] = seconds(sys.executable, loop, models, work / f"loop-{number}-{sets}", sets)
            now["build", sets] = seconds(COMMAND, "run", tree)
        now["nothing", 1] = seconds(COMMAND, "run", tree)
        model = onnx.load(path := min(tree.glob("*/model.onnx")))
        model.doc_string = "changed"
        onnx.save(model, path)
        now["one", 1] = seconds(COMMAND, "run", tree)
        now["check", 1] = seconds(COMMAND, "check", tree)
        for key, value in now.items() if number else ():
            times[key].append(value)
    print("| Job | Plain loop | onnx-fixtures | Range | Speed-up |\n|---|---|---|---|---|")
    for label, job, sets in [
        ("Build, 1 data set each", "build", 1),
        ("Build, 3 data sets each", "build", 3),
        ("Nothing changed", "nothing", 1),
        ("One model changed", "one", 1),
        ("`check`", "check", 1),
    ]:
        theirs, ours = median(times["loop", sets]), times[job, sets]
        spread = f"{min(ours):.2f} to {max(ours):.2f} s"
        print(
            f"| {label} | {theirs:.2f} s | {median(ours):.2f} s | {spread} | {theirs / median(ours):.2f}× |"
        )


def start_up() -> None:
    pairs = [
        (seconds(COMMAND, "--help"), seconds(sys.executable, "-c", "import onnx, onnxruntime"))
        for _ in range(15)
    ]
    ours, theirs = (median(column) * 1000 for column in zip(*pairs, strict=True))
    print(f"\n--help: {ours:.0f} ms; importing onnx and onnxruntime: {theirs:.0f} ms")


def growth(work: Path) -> None:
    print("\n| Size | Build | Nothing changed | Parent's memory |\n|---|---|---|---|")
    sizes = [(corpus.small, n, "cases") for n in (CASES, 10 * CASES)] + [
        (corpus.chain, n, "nodes") for n in (5000, 50_000)
    ]
    for make, size, unit in sizes:
        make(tree := work / f"{size}-{unit}", size)
        build, again = usage(COMMAND, "run", tree), seconds(COMMAND, "run", tree)
        print(f"| {size:,} {unit} | {build.seconds:.1f} s | {again:.2f} s | {build.parent:.0f} MiB |")


def many_inputs(work: Path, rounds: int) -> None:
    print("\n| Inputs of one model | Build | `check` |\n|---|---|---|")
    for count in 1000, 10_000:
        corpus.many_inputs(tree := work / f"{count}-inputs", count)
        build = seconds(COMMAND, "run", tree)
        check = median(seconds(COMMAND, "check", tree) for _ in range(rounds))
        print(f"| {count:,} | {build:.2f} s | {check:.2f} s |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a folder of */model.onnx to time in place of the corpus")
    parser.add_argument(
        "--loop", type=Path, default=Path(__file__).with_name("plain_loop.py"), help="another baseline"
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        prepare(work := Path(name))
        if not arguments.models:
            corpus.small(work / "models", CASES)
        side_by_side(arguments.models or work / "models", arguments.loop, work, arguments.rounds)
        start_up()
        if not arguments.models:
            growth(work)
            many_inputs(work, arguments.rounds)


if __name__ == "__main__":
    main()
