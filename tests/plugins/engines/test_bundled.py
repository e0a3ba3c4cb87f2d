"""The bundled backends, on the engines themselves. `make test-engines` installs those."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnx_fixtures as fx
from manual import ROOT, example
from samples import NEG, model, noise, only, use_plugin

pytestmark = pytest.mark.engines
ENGINES = ["tract", "openvino", "opencv"]

PLAIN_TYPES = ["bool", "float16", "float", "double"]
PLAIN_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NARROW_TYPES = ["bfloat16", "float8e4m3fn", "float8e5m2", "float4e2m1", "int4", "uint4"]

# The names in the shapes of `hidden` are what stops tract when only its inputs are given sizes.
OPEN_SIZES = """
g (float[batch, length, 32] x) => (float[batch, length, 32] y) <float[batch, length, 32] hidden> {
    hidden = MatMul(x, w)
    y = Relu(hidden)
}
"""


def failures(report):
    return {(case.name, case.backend): case.message for case in report.cases if case.status != "unchanged"}


def outputs_of(proto, engine, inputs, **options):
    with fx.open_session(proto, engine, **options) as session:
        return session.run(inputs)


def numpy_type(name):
    return onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper()))


@pytest.mark.parametrize("name", PLAIN_TYPES)
@pytest.mark.parametrize("engine", ENGINES)
def test_each_of_numpys_types_goes_in_and_comes_out(engine, name):
    x = np.array([[0, 1, 2], [100, 0, 7]]).astype(numpy_type(name))
    transpose = model(f"g ({name}[2,3] x) => ({name}[3,2] y) {{ y = Transpose(x) }}")
    np.testing.assert_array_equal(outputs_of(transpose, engine, {"x": x})["y"], x.T, strict=True)


@pytest.mark.parametrize("name", NARROW_TYPES)
@pytest.mark.parametrize("engine", ["openvino", "opencv"])
def test_so_do_the_types_that_numpy_lacks(engine, name):
    # An odd count leaves half a byte over in the 4-bit types.
    floats = np.float32([[0, 1, 2], [3, 4, 6], [6, 1, 0]])
    narrow = floats.astype(numpy_type(name))
    text = f"""g ({name}[3,3] a, float[3,3] b) => (float[3,3] from_a, {name}[3,3] from_b) {{
        from_a = Cast<to = 1>(a)
        from_b = Cast<to = {onnx.TensorProto.DataType.Value(name.upper())}>(b)
    }}"""
    outputs = outputs_of(model(text, opset=23, ir=11), engine, {"a": narrow, "b": floats})
    np.testing.assert_array_equal(outputs["from_a"], floats, strict=True)
    assert outputs["from_b"].dtype == narrow.dtype
    np.testing.assert_array_equal(outputs["from_b"].astype(np.float32), floats)


def test_openvino_exchanges_strings():
    column = model("g (string[3] x) => (string[3,1] y) { y = Reshape(x, shape) }", shape=np.int64([3, 1]))
    outputs = outputs_of(column, "openvino", {"x": np.array(["a", "", "żółw"], object)})
    assert outputs["y"].tolist() == [["a"], [""], ["żółw"]]


@pytest.mark.parametrize("engine", ENGINES)
def test_shapes_and_scalars_come_out_in_their_declared_types(engine):
    sizes = model("g (float[2,3] x) => (int64[2] s, float y) { s = Shape(x)\n y = ReduceSum<keepdims=0>(x) }")
    outputs = outputs_of(sizes, engine, {"x": np.ones((2, 3), np.float32)})
    np.testing.assert_array_equal(outputs["s"], np.int64([2, 3]), strict=True)
    np.testing.assert_array_equal(outputs["y"], np.float32(6), strict=True)


def test_named_dimensions_take_new_sizes_in_each_data_set(tree):
    recipe = "[inputs]\nsets = 3\ndims = { batch = [1, 2, 3], length = [5, 4, 7] }\n"
    tree.add("test_inline", model(OPEN_SIZES, w=noise(32, 32)), recipe)
    tree.add("test_external", model(OPEN_SIZES, w=noise(32, 32)), recipe + "[externalize]")
    assert tree.run().ok
    assert len({data.inputs["x"].shape for data in tree.case("test_inline").data_sets}) == 3
    report = tree.check(backend=ENGINES)
    assert (len(report.cases), failures(report)) == (6, {})


@pytest.mark.parametrize("engine", ENGINES)
def test_an_unused_input_does_not_take_the_place_of_another(engine):
    difference = model("g (float[1] unused, float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }")
    inputs = {"unused": np.float32([100]), "a": np.float32([5]), "b": np.float32([3])}
    assert outputs_of(difference, engine, inputs)["y"].tolist() == [2]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "graph",
    [
        "g (float[1] x) => (float[1] y) { y = com.example.Unheard(x) }",
        "g (float[1] x) => (seq(float[1]) y) { y = SequenceConstruct(x) }",
    ],
)
def test_what_an_engine_lacks_is_unsupported(engine, graph):
    with pytest.raises(fx.CaseError) as failure:
        outputs_of(model(graph, domains=', "com.example": 1'), engine, {"x": np.float32([1])})
    assert failure.value.cause == "unsupported"


@pytest.mark.parametrize("engine", ENGINES)
def test_so_is_what_it_lacks_in_a_model_without_inputs(engine):
    graph = "g () => (float[1] y) <float[1] x = {1}> { y = com.example.Unheard(x) }"
    with pytest.raises(fx.CaseError) as failure:
        outputs_of(model(graph, domains=', "com.example": 1'), engine, {})
    assert failure.value.cause == "unsupported"


def test_tract_names_the_operator_that_it_lacks():
    with pytest.raises(fx.SessionError, match=r"tract: unimplemented operator Det\)"):
        outputs_of(model("g (float[2,2] x) => (float y) { y = Det(x) }"), "tract", {"x": noise(2, 2)})


def test_openvino_computes_in_float32():
    # Neither bfloat16 nor float16, which it prefers where the CPU has them, can hold this number.
    x = np.full((16, 64), 1 + 2**-14, np.float32)
    product = model("g (float[16,64] x) => (float[16,64] y) { y = MatMul(x, w) }", w=np.eye(64, dtype="f"))
    np.testing.assert_array_equal(outputs_of(product, "openvino", {"x": x})["y"], x)


def test_openvino_does_not_quantize_what_it_multiplies_by_quantized_weights():
    x, weights = noise(4, 128), (noise(128, 64, seed=1) * 30 + 128).astype(np.uint8)
    text = "g (float[4,128] x) => (float[4,64] y) { w = DequantizeLinear(q, scale, zero)\n y = MatMul(x, w) }"
    product = model(text, q=weights, scale=np.full(64, 0.01, "f"), zero=np.full(64, 128, np.uint8))
    expected = x.astype(float) @ ((weights - 128.0) * 0.01)
    np.testing.assert_allclose(outputs_of(product, "openvino", {"x": x})["y"], expected, atol=1e-4)


def test_openvinos_telemetry_is_never_imported(tree, cli, tmp_path):
    # This stands in for the real package, so that the test sends nothing even when it fails.
    mark = tmp_path / "imported"
    (tmp_path / "openvino_telemetry.py").write_text(f"open({str(mark)!r}, 'w').close()\nraise ImportError")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    tree.add("test_neg", NEG)
    assert tree.run().ok
    assert cli("check", tree.path, "--backend", "openvino", env=environment).returncode == 0
    assert not mark.exists()

    subprocess.run([sys.executable, "-c", "import openvino"], env=environment, check=True)
    assert mark.exists()


@pytest.mark.parametrize(
    ("engine", "option"),
    [("tract", "runtime=abacus"), ("openvino", "device=ABACUS"), ("opencv", "target=ABACUS")],
)
def test_a_device_that_is_not_there_is_misuse(tree, cli, engine, option):
    tree.add("test_neg", NEG)
    assert tree.run().ok
    done = cli("check", tree.path, "--backend", engine, "--option", option)
    assert done.returncode == 2
    assert "abacus" in (done.stdout + done.stderr).lower()


def test_the_example_backend_wins_over_the_bundled_one_and_takes_named_dimensions(tree):
    tree.add("test_open", model(OPEN_SIZES, w=noise(32, 32)), "inputs.sets = 2\n[externalize]")
    assert tree.run().ok
    source = (ROOT / "examples/tract-backend/onnx_fixtures_tract.py").read_text()
    use_plugin(tree, source.replace("tract.version()", "'the example'"))
    result = only(tree.check(backend="tract"))
    assert (result.status, result.backend_version) == ("unchanged", "the example"), result.message


def test_the_manuals_named_engine(tree):
    tree.add("test_neg", NEG)
    tree.write("pipeline.toml", example("engines.md", "Named engines", "toml"))
    assert tree.run().ok
    result = only(tree.check(backend="openvino-bf16", update_known=True))
    assert (result.backend, result.status) == ("openvino-bf16", "unchanged")
    assert (tree.path / "known/openvino-bf16.toml").is_file()
