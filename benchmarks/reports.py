"""How long the user waits after the last case of a check in which every case drifted, and after Ctrl-C."""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from measure import COMMAND, prepare

# The largest picture that a drift can have.
SHAPE = 24, 48

# At the case that the benchmark names, this notes the time. Before the last case, it also presses Ctrl-C.
WATCH = """
import os, pathlib, signal, time
import onnx_fixtures as fx

finished = 0

@fx.hookimpl
def onnx_fixtures_case_finished():
    global finished
    finished += 1
    if finished == int(os.environ["WATCH_AT"]):
        pathlib.Path(__file__).with_name("moment.txt").write_text(f"{time.time()}")
        if os.environ["WATCH_INTERRUPTS"]:
            os.kill(os.getpid(), signal.SIGINT)
"""


def write_tree(tree: Path, count: int) -> None:
    """Cases of Neg whose stored outputs are other noise."""
    declared = "float[{},{}]".format(*SHAPE)
    text = f'<ir_version: 9, opset_import: ["": 18]> g ({declared} x) => ({declared} y) {{ y = Neg(x) }}'
    model, rng = onnx.parser.parse_model(text).SerializeToString(), np.random.default_rng(0)
    for number in range(count):
        data_set = tree / f"test_{number:05}" / "test_data_set_0"
        data_set.mkdir(parents=True)
        (data_set.parent / "model.onnx").write_bytes(model)
        for file, name in ("input_0.pb", "x"), ("output_0.pb", "y"):
            tensor = onnx.numpy_helper.from_array(rng.standard_normal(SHAPE, np.float32), name)
            (data_set / file).write_bytes(tensor.SerializeToString())
    (tree / "watch.py").write_text(WATCH)
    (tree / "pipeline.toml").write_text('root = true\nplugins = ["watch.py"]\n')


def wait_after(tree: Path, page: Path, case: int, *, interrupt: bool) -> float:
    """The seconds from the end of that case until the command has written its page and is gone."""
    environment = {**os.environ, "WATCH_AT": str(case), "WATCH_INTERRUPTS": "1" if interrupt else ""}
    command = [COMMAND, "check", str(tree), "--html", str(page)]
    done = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False)
    if done.returncode != (130 if interrupt else 1):
        raise subprocess.CalledProcessError(done.returncode, command)
    return time.time() - float((tree / "moment.txt").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    count = parser.parse_args().cases
    # A shell's background job ignores Ctrl-C, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as name:
        prepare(work := Path(name))
        write_tree(tree := work / "tree", count)
        print(f"| {count:,} drifted cases, with `--html` | Until it exits | The page |\n|---|---|---|")
        for label, case in ("After the last case", count), ("After Ctrl-C near the end", count * 99 // 100):
            page = work / f"{case}.html"
            waited = wait_after(tree, page, case, interrupt=case < count)
            print(f"| {label} | {waited:.1f} s | {page.stat().st_size / 1e6:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
