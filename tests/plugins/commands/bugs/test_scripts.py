"""A bug's script must hand a real engine each kind of value, so on a right result it ends well."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bug_reports.script import script_for
from onnx_fixtures_plugins.lib.bug_reports.short_script import short_script
from onnx_fixtures_plugins.lib.runners import Runner
from onnx_fixtures_plugins.lib.shrinking.reduction import Result
from samples import model

pytestmark = pytest.mark.engines

BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
SIZES = "g (float[2,3] x) => (int64[2] y) { y = Shape(x) }", np.ones((2, 3), "f4"), np.array([2, 3])
WORDS = "g (string[1] x) => (int64[1] y) { y = Shape(x) }", np.array(["cat"], object), np.array([1])
NARROW = "g (bfloat16[1] x) => (bfloat16[1] y) { y = Identity(x) }", *[np.array([1.5], BFLOAT16)] * 2


@pytest.mark.parametrize(
    ("backend", "sample"),
    [
        ("tract", SIZES),
        ("openvino", WORDS),
        ("openvino", NARROW),
        ("opencv", NARROW),
        ("onnxruntime", NARROW),
        ("transform:onnxslim", NARROW),
    ],
)
def test_values_that_an_engine_does_not_exchange_as_plain_arrays(tmp_path, backend, sample):
    text, x, y = sample
    case = fx.create_case(tmp_path / "test_a", model(text), [{"x": x}], [{"y": y}])
    engine = fx.Engine(name=backend, backend=backend)
    result = Result(engine, Runner(backend, {}), Runner("reference", {}), None)
    (case.path / "reproduce.py").write_text(short_script(engine, case, "title") or script_for(result, case))
    done = subprocess.run([sys.executable, "reproduce.py"], cwd=case.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
