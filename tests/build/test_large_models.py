"""Models whose inline weights stay on disk give what the same models give when they are read whole."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnx_fixtures._formats.model import StoredModel, open_model
from onnx_fixtures._formats.model_identity import identity
from samples import changed, load, lock_of, model, noise, only, use_plugin

GRAPH = """g (float[2,2048] x) => (float[2,2048] y) {
    h = MatMul(x, first)
    k = MatMul(h, second)
    y = Add(k, bias)
}"""
WEIGHTS = {"first": noise(2048, 2048), "second": noise(2048, 2048, seed=1), "bias": noise(2048)}

# A stage that reads the whole model, and one that changes the graph and leaves the weights alone.
STAGES = """
import onnx
import onnx_fixtures as fx

def count(ctx, options):
    sizes = [len(tensor.raw_data) for tensor in ctx.model.proto.graph.initializer]
    ctx.write("sizes.txt", repr(sizes).encode())

def negate(ctx, options):
    model = onnx.ModelProto()
    model.CopyFrom(ctx.model.skeleton)
    model.graph.node[-1].op_type = "Sub"
    ctx.write_model(model)

@fx.hookimpl
def onnx_fixtures_stages():
    yield fx.Stage("count", count, needs=("model",))
    yield fx.Stage("negate", negate, needs=("model",), produces=("model",))
"""


@pytest.fixture(scope="module")
def content():
    return model(GRAPH, **WEIGHTS).SerializeToString()


def assert_outputs_are_right(folder, sign=1):
    x = load(folder / "test_data_set_0/input_0.pb").astype("f8")
    expected = x @ WEIGHTS["first"] @ WEIGHTS["second"] + sign * WEIGHTS["bias"]
    np.testing.assert_allclose(load(folder / "test_data_set_0/output_0.pb"), expected, atol=0.02)


def assert_weights_are_whole(folder):
    stored = {t.name: numpy_helper.to_array(t) for t in onnx.load(folder / "model.onnx").graph.initializer}
    np.testing.assert_equal(stored, WEIGHTS)


def test_the_fingerprint_is_that_of_the_whole_model(tree, content):
    path = tree.write("test_a/model.onnx", content)
    large = open_model(path)
    whole = StoredModel(path.name, onnx.load(path), path.parent.joinpath, lambda: path, content)
    assert large.is_large and large.skeleton.ByteSize() < 2**14
    assert identity(large) == identity(whole)
    assert large.proto == whole.proto and large.to_bytes() == content


def test_it_builds_and_checks_and_a_changed_weight_is_seen(tree, content):
    path = tree.write("test_a/model.onnx", content)
    assert only(tree.run()).status == "built" and path.read_bytes() == content
    assert_outputs_are_right(path.parent)
    assert only(tree.check()).status == "unchanged"
    onnx.save(model(GRAPH, **WEIGHTS | {"second": -WEIGHTS["second"]}), path)
    assert only(tree.check()).status == "stale"


@pytest.mark.parametrize(
    ("table", "outside"),
    [("", {"first", "second", "bias"}), ("threshold = 99999999\ninclude = ['second']", {"second"})],
)
def test_externalizing_in_place_keeps_every_weight_and_the_stored_values(tree, content, table, outside):
    folder = tree.write("test_a/model.onnx", content).parent
    assert tree.run().ok
    before = tree.snapshot()
    tree.write("test_a/case.toml", f"[externalize]\n{table}")
    assert tree.run().ok and tree.check().ok
    assert not [name for name in changed(before, tree.snapshot()) if name.endswith(".pb")]
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    assert {tensor.name for tensor in graph.initializer if tensor.data_location} == outside
    assert_weights_are_whole(folder)


def test_weights_that_are_to_stay_inline_are_not_rewritten(tree, content):
    path = tree.write("test_a/model.onnx", content)
    tree.write("test_a/case.toml", "[externalize]\nfiles = 'none'")
    assert tree.run().ok and path.read_bytes() == content


def test_a_source_is_copied_byte_for_byte_and_so_is_a_tree_built_elsewhere(tree, content, tmp_path):
    tree.write("../export.onnx", content)
    folder = tree.write("test_a/case.toml", "[model]\nsource = '../../export.onnx'").parent
    tree.write("test_b/model.onnx", content)
    assert tree.run(out=tmp_path / "out").ok and tree.run().ok
    for built in folder, tmp_path / "out/test_a", tmp_path / "out/test_b":
        assert (built / "model.onnx").read_bytes() == content and lock_of(built)
        assert_outputs_are_right(built)


def test_a_stage_can_read_the_whole_model_and_write_a_changed_skeleton(tree, content):
    use_plugin(tree, STAGES)
    tree.write("../export.onnx", content)
    folder = tree.write("test_a/case.toml", "[model]\nsource = '../../export.onnx'\n[count]\n[negate]").parent
    assert only(tree.run()).message == ""
    assert (folder / "sizes.txt").read_text() == repr([array.nbytes for array in WEIGHTS.values()])
    assert_weights_are_whole(folder)
    assert_outputs_are_right(folder, sign=-1)


def test_a_truncated_file_is_named(tree, content):
    tree.write("test_a/model.onnx", content[:-5000])
    assert "cannot parse model.onnx: it is truncated" in only(tree.run()).message
