"""The CPU time that it takes to find a wrong Erf in MiniLM, with `reduce` and with Polygraphy.

Both get the same engine, model and input shapes, and must end with a model that has the Erf. The time is
user plus system, of every process that a command starts. This needs Linux.
"""

import argparse
import contextlib
import ctypes
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import onnx
from measure import COMMAND, prepare

MODEL = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
ENGINE = Path(__file__).resolve().with_name("reduce_engine.py")
POLYGRAPHY = [sys.executable, Path(sys.executable).with_name("polygraphy")]
MOST_OF_POLYGRAPHY = 1 / 5
PR_SET_CHILD_SUBREAPER = 36

# Polygraphy keeps values as JSON. Its checker gets them as .npz, which loads far faster in each round.
TO_NPZ = """
import numpy, polygraphy.json
numpy.savez("values.npz", **polygraphy.json.load_json("values.json")[0])
"""


def cpu_seconds(work: Path, *command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), cwd=work, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()  # Processes that outlived the command were handed to this one, and count too.
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def with_polygraphy(work: Path) -> float:
    """The steps that its manual gives for a model with open shapes, where real values must reach each cut."""
    inputs = sorted((work / "minilm/test_data_set_0").glob("input_*.pb"))
    shapes = [
        f"{tensor.name}:{list(tensor.dims)}".replace(" ", "") for tensor in map(onnx.load_tensor, inputs)
    ]
    ranges = "input_ids:[0,30521] attention_mask:[1,1] token_type_ids:[0,1]"
    checker = [sys.executable, ENGINE, "check", "polygraphy_debug.onnx", "values.npz"]
    steps = [
        f"surgeon sanitize minilm/model.onnx -o folded.onnx --fold-constants"
        f" --override-input-shapes {' '.join(shapes)}",
        f"run folded.onnx --onnxrt --val-range {ranges} --onnx-outputs mark all"
        " --save-inputs inputs.json --save-outputs outputs.json",
        "data merge inputs.json outputs.json -o values.json",
    ]
    seconds = sum(cpu_seconds(work, *POLYGRAPHY, *step.split()) for step in steps)
    cpu_seconds(work, sys.executable, "-c", TO_NPZ)  # This step is ours, so it is not counted.
    search = "debug reduce folded.onnx -o polygraphy.onnx --mode bisect --load-inputs values.json --check"
    return seconds + cpu_seconds(work, *POLYGRAPHY, *search.split(), *checker)


def operators(path: Path) -> list[str]:
    found = [node.op_type for node in onnx.load(path).graph.node]
    if "Erf" not in found:
        sys.exit(f"{path} has no Erf")
    return found


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("cannot adopt orphaned processes, so their time would be missed")
    os.environ.update(POLYGRAPHY_AUTOINSTALL_DEPS="0", OPENBLAS_NUM_THREADS="1")
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [str(ENGINE.parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    )
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        prepare(work)
        cpu_seconds(work, COMMAND, "add", MODEL, "minilm")
        theirs = with_polygraphy(work)
        rows = [(f"Polygraphy {metadata.version('polygraphy')}", theirs, operators(work / "polygraphy.onnx"))]
        program = shlex.join([sys.executable, str(ENGINE), "run", "{model}", "{inputs}", "{outputs}"])
        for flag, engine in ("--backend", "module:reduce_engine"), ("--command", program):
            out = work / flag.strip("-")
            seconds = cpu_seconds(work, COMMAND, "reduce", "minilm", flag, engine, "--out", out)
            rows.append((f"`reduce {flag}`", seconds, operators(out / "model.onnx")))
    print("| Tool | CPU seconds | Share | Nodes left |\n|---|---|---|---|")
    for name, seconds, found in rows:
        print(f"| {name} | {seconds:.1f} | {seconds / theirs:.0%} | {', '.join(found)} |")
    if rows[1][1] > theirs * MOST_OF_POLYGRAPHY:
        sys.exit("reduce took more than a fifth of Polygraphy's time")


if __name__ == "__main__":
    main()
