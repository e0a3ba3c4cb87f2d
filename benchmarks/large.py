"""One model of 2.5 GiB: the whole pipeline against onnx.load and onnx.save alone. It needs 8 GiB of disk."""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import corpus
from measure import COMMAND, prepare, usage

LOAD_AND_SAVE = """
import sys, onnx
onnx.save(onnx.load(sys.argv[1]), sys.argv[2], save_as_external_data=True, location="model.onnx.data")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", type=Path, help="a folder with test_large/model.onnx, in place of the corpus"
    )
    parser.add_argument("--width", type=int, default=2048, help="of each square matrix of weights")
    arguments, found = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        prepare(work := Path(name))
        if not (models := arguments.models):
            corpus.large(models := work / "models", arguments.width)
        for _ in range(3):
            (out := work / "out").mkdir()
            saving = usage(
                sys.executable, "-c", LOAD_AND_SAVE, models / "test_large/model.onnx", out / "model.onnx"
            )
            found["`onnx.load` and `onnx.save`"].append(saving)
            shutil.rmtree(out)
            shutil.copytree(models, out)
            (out / "test_large/case.toml").write_text("[externalize]\n")
            for label, command in (
                ("`run` with `[externalize]`", "run"),
                ("Nothing changed", "run"),
                ("`check`", "check"),
            ):
                found[label].append(usage(COMMAND, command, out))
            shutil.rmtree(out)
    print("| Job | Time | Range | Largest process |\n|---|---|---|---|")
    for label, runs in found.items():
        times, memory = [run.seconds for run in runs], max(run.largest for run in runs)
        spread = f"{min(times):.1f} to {max(times):.1f} s"
        print(f"| {label} | {median(times):.1f} s | {spread} | {memory:,.0f} MiB |")


if __name__ == "__main__":
    main()
