"""The example cases are up to date, and hold the values that they are meant to."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import onnx_fixtures as fx
from samples import load

ROOT = Path(__file__).parents[1] / "testcases"


@pytest.fixture(scope="module", params=["committed", "rebuilt"])
def root(request, tmp_path_factory):
    if request.param == "committed":
        return ROOT
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_FIXTURES_CACHE", str(tmp_path_factory.mktemp("cache")))
        out = tmp_path_factory.mktemp("out")
        assert fx.run(ROOT, out=out, strict=True).ok
    return out


def test_they_pass_a_strict_check(root):
    assert fx.check(root, strict=True).counts == {"unchanged": 20}


def test_they_pass_onnxruntime_at_its_default_settings(root):
    for case in fx.find_cases(root):
        session = onnxruntime.InferenceSession(case.model_path)
        for data_set in case.data_sets:
            data_set.assert_matches(session.run(None, data_set.inputs))


@pytest.mark.parametrize(
    ("data_set", "expected"),
    [
        ("graphs/test_pad_external/test_data_set_0", [[1, 2, 0], [0, 0, 0]]),
        ("basics/test_add_three/test_data_set_0", [6]),
        ("basics/test_add_three/test_data_set_1", [15]),
        ("inputs/test_gathernd/test_data_set_0", [1, 4]),
        ("inputs/test_eyelike/test_data_set_0", np.eye(6, 10, -3).tolist()),
        ("inputs/test_isinf/test_data_set_0", [False, False, True, False, True, False]),
    ],
)
def test_known_results(root, data_set, expected):
    assert load(root / data_set / "output_0.pb").tolist() == expected


def test_pads_lie_outside_the_model(root):
    assert np.fromfile(root / "graphs/test_pad_external/Pads.bin", "<i8").tolist() == [0, 0, 1, 1]


def test_the_gru_model_is_sorted(root):
    nodes = onnx.load(root / "graphs/test_gru_unsorted/model.onnx").graph.node
    assert [node.op_type for node in nodes] == ["GRU", "Conv", "Relu", "Conv", "Add"]


@pytest.mark.parametrize(("a", "b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(root, a, b):
    folder = root / f"matrices/gemm/test_{a}_{b}/test_data_set_0"
    x, w, bias = (load(folder / f"input_{k}.pb") for k in range(3))
    expected = 0.5 * (x.T if a else x) @ (w.T if b else w) + 2 * bias
    np.testing.assert_allclose(load(folder / "output_0.pb"), expected, atol=1e-6)


def test_the_plain_script_flattens(root):
    folder = root / "basics/test_plain_script/test_data_set_0"
    np.testing.assert_array_equal(
        load(folder / "output_0.pb"), load(folder / "input_0.pb").reshape(1, 3, 1024)
    )


def test_only_the_picture_is_fed(root):
    (path,) = (root / "inputs/test_image_conv/test_data_set_0").glob("input_*")
    pixels = np.asarray(Image.open(ROOT / "inputs/test_image_conv/kite.png")).transpose(2, 0, 1)
    np.testing.assert_allclose(load(path)[0], (pixels / 255 - 0.5) / 0.25, atol=1e-6)
