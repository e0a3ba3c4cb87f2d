"""How many bare single-operator models become sound fixtures with no hints.

The models are those of the ONNX node suite that onnxruntime runs, with their inputs thrown away. A fixture
is sound if onnxruntime at its default settings reproduces it, its values have the declared shapes, and its
outputs are no weaker than the official ones. The exit status is 1 unless all are sound.
"""

import argparse
import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import onnx_fixtures as fx

RANDOM_OPERATORS = {"Bernoulli", "Dropout", "RandomNormalLike", "RandomUniformLike"}
OFFICIAL_RTOL, OFFICIAL_ATOL = 1e-3, 1e-7


def run_onnxruntime(model: onnx.ModelProto, inputs: dict) -> list:
    """Run a model at onnxruntime's default settings, with none of the product's code."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    inputs = {name: value for name, value in inputs.items() if value is not None}
    types = [info.type.tensor_type.elem_type for info in [*model.graph.input, *model.graph.output]]
    if max(types) < onnx.TensorProto.BFLOAT16:
        return session.run(None, inputs)
    # onnxruntime takes and gives the types that numpy lacks only as packed bytes.
    packed = {name: to_ort_value(array) for name, array in inputs.items()}
    return [from_ort_value(value) for value in session.run_with_ort_values(None, packed)]


def to_ort_value(array: np.ndarray) -> onnxruntime.OrtValue:
    tensor = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def from_ort_value(value: onnxruntime.OrtValue) -> np.ndarray:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return numpy_helper.to_array(tensor)


def agree(actual, expected, rtol: float, atol: float) -> bool:
    if expected is None or actual is None:
        return actual is expected
    if isinstance(expected, list):
        same_length = len(actual) == len(expected)
        return same_length and all(agree(a, e, rtol, atol) for a, e in zip(actual, expected, strict=True))
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if "float" in expected.dtype.name:
        return np.allclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)
    return np.array_equal(actual, expected)


def weaknesses(outputs, rtol: float, atol: float) -> set[str]:
    """The ways in which these expected outputs would let a wrong engine pass."""
    found = set()
    for array in outputs:
        if not isinstance(array, np.ndarray):
            continue
        if array.size == 0:
            found.add("empty")
            continue
        if array.size > 1 and (array == array.flat[0]).all():
            found.add("constant")
        if "float" in array.dtype.name:
            if not np.isfinite(array.astype(float)).all():
                found.add("non-finite")
            if agree(np.zeros_like(array), array, rtol, atol):
                found.add("matched by zeros")
    return found


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def onnxruntime_runs(test) -> bool:
    """Whether it takes the official inputs, and gives outputs of the official shapes."""
    inputs, outputs = test.data_sets[0]
    names = [info.name for info in test.model.graph.input]
    try:
        results = run_onnxruntime(test.model, dict(zip(names, map(as_array, inputs), strict=False)))
    except Exception:
        return False
    pairs = zip(results, map(as_array, outputs), strict=True)
    return all(ours.shape == theirs.shape for ours, theirs in pairs if isinstance(ours, np.ndarray))


def make_corpus(folder: Path) -> None:
    """Write each model, and an index of their operators and the weaknesses of their official outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for test in sorted(load_model_tests(kind="node"), key=lambda test: test.name):
        operators = {node.op_type for node in test.model.graph.node}
        if "_expanded" in test.name or operators & RANDOM_OPERATORS or not onnxruntime_runs(test):
            continue
        official = map(as_array, test.data_sets[0][1])
        excused = weaknesses(official, OFFICIAL_RTOL, OFFICIAL_ATOL)
        index[test.name] = {"operators": sorted(operators), "excused": sorted(excused)}
        onnx.save(test.model, folder / f"{test.name}.onnx")
    (folder / "index.json").write_text(json.dumps(index))


def has_declared_shape(info: onnx.ValueInfoProto, value) -> bool:
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return True
    if len(tensor.shape.dim) != value.ndim:
        return False
    pairs = zip(tensor.shape.dim, value.shape, strict=True)
    return all(dim.dim_value == size for dim, size in pairs if dim.HasField("dim_value"))


def fault_in(folder: Path, excused: list[str]) -> str:
    """Why a fixture that was built is not sound, or "" if it is."""
    case, model = fx.Case(folder), onnx.load(folder / "model.onnx")
    rtol, atol = case.tolerance.rtol, case.tolerance.atol
    if not case.data_sets:
        return "no data set"
    for data_set in case.data_sets:
        values = {**data_set.inputs, **data_set.outputs}
        for info in [*model.graph.input, *model.graph.output]:
            if info.name in values and not has_declared_shape(info, values[info.name]):
                return f"{info.name!r} does not have the declared shape"
        try:
            actual = run_onnxruntime(model, data_set.inputs)
        except Exception as error:
            return f"onnxruntime refuses it: {error}"
        expected = [data_set.outputs[info.name] for info in model.graph.output]
        if not agree(actual, expected, rtol, atol):
            return "onnxruntime gives other outputs"
        if weak := weaknesses(expected, rtol, atol) - set(excused):
            return f"an output is {' and '.join(sorted(weak))}"
    return ""


def build(tree: Path, corpus: Path, names: list[str], seed: int, jobs: int | None) -> dict[str, dict]:
    """Build the models with the command, and give its report on each."""
    for name in names:
        (tree / name).mkdir(parents=True)
        shutil.copyfile(corpus / f"{name}.onnx", tree / name / "model.onnx")
    (tree / "pipeline.toml").write_text(f"root = true\n\n[inputs]\nseed = {seed}\n")
    report = tree.with_name("report.json")
    command = [sys.executable, "-m", "onnx_fixtures", "run", str(tree), "--json", str(report)]
    if jobs:
        command += ["--jobs", str(jobs)]
    done = subprocess.run(command, capture_output=True, text=True)
    if not report.exists():
        sys.exit(done.stdout + done.stderr)
    return {case["name"]: case for case in json.loads(report.read_text())["cases"]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append", help="only the models with this operator; repeatable")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-j", "--jobs", type=int)
    parser.add_argument("--corpus", type=Path, help="keep the models in this folder, and reuse them")
    parser.add_argument("--warnings", action="store_true", help="list the warnings, not only their counts")
    return parser.parse_args()


def measure(work: Path, arguments: argparse.Namespace) -> bool:
    corpus = arguments.corpus or work / "corpus"
    if not (corpus / "index.json").exists():
        make_corpus(corpus)
    index = json.loads((corpus / "index.json").read_text())
    names = list(index)
    if arguments.op:
        names = [name for name in names if set(arguments.op) & set(index[name]["operators"])]
    names = names[:: arguments.every]
    if not names:
        sys.exit("no model is selected")

    results = build(work / "tree", corpus, names, arguments.seed, arguments.jobs)
    sound, codes = 0, Counter()
    for name in names:
        result = results[name]
        if result["status"] == "built":
            fault = fault_in(work / "tree" / name, index[name]["excused"])
        else:
            fault = f"{result['status']}: {result['message']}"
        if fault:
            print(f"UNSOUND {name}: {fault}")
        else:
            sound += 1
        codes.update({warning["code"] for warning in result["warnings"]})
        if arguments.warnings:
            for warning in result["warnings"]:
                print(f"{name}: {warning['code']}: {warning['message']}")
    print("cases with a warning:", ", ".join(f"{count} {code}" for code, count in codes.most_common()) or 0)
    versions = f"onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}"
    print(f"{sound:,} of {len(names):,} are sound ({versions}, seed {arguments.seed})")
    return sound == len(names)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ONNX_FIXTURES_CACHE"] = os.path.join(folder, "cache")
        sys.exit(0 if measure(Path(folder), parse_arguments()) else 1)
