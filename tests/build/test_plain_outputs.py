"""Outputs that a stage writes as plain files pass the same rules for drift as recorded ones."""

import pytest

from samples import NEG, load, only, use_plugin

STAGE = """
import onnx, onnx_fixtures as fx

def run(ctx, options):
    y = ctx.run_data_set("test_data_set_0")["y"] * {scale}
    ctx.write("test_data_set_0/output_0.pb", onnx.numpy_helper.from_array(y, "y").SerializeToString())

@fx.hookimpl
def onnx_fixtures_stages():
    yield fx.Stage({stage}, produces=("outputs",), always=True)
"""
IN_PLACE_OF_RECORD = '"record", run, needs=("model", "inputs"), replaces=True'
AFTER_RECORD = '"scale", run, needs=("outputs",)'
VALUES = "inputs.values.x.value = [[1, 2, 3], [4, 5, 6]]\n"


def first(folder):
    return load(folder / "test_data_set_0/output_0.pb")[0, 0]


@pytest.fixture(params=[IN_PLACE_OF_RECORD, AFTER_RECORD], ids=["in place of record", "after it"])
def scale_by(request, tree):
    return lambda scale: use_plugin(tree, STAGE.format(scale=scale, stage=request.param))


def test_drift_waits_for_refresh(tree, scale_by):
    scale_by(1)
    folder = tree.add("test_a", NEG, VALUES)
    tree.run()
    scale_by(5)
    assert (only(tree.run()).status, first(folder)) == ("drifted", -1)
    assert (only(tree.refresh()).status, first(folder)) == ("refreshed", -5)
    assert (only(tree.run(force=True)).status, first(folder)) == ("unchanged", -5)


def test_what_still_matches_keeps_its_bytes(tree, scale_by):
    scale_by(1)
    folder = tree.add("test_a", NEG, VALUES)
    tree.run()
    scale_by(1.00001)
    assert (only(tree.run()).status, first(folder)) == ("built", -1)


def test_new_inputs_bring_new_outputs(tree, scale_by):
    scale_by(1)
    folder = tree.add("test_a", NEG, VALUES)
    tree.run()
    tree.write("test_a/case.toml", VALUES.replace("[1,", "[7,"))
    assert (only(tree.run()).status, first(folder)) == ("built", -7)


def test_taking_the_stage_away_is_drift_too(tree, scale_by):
    scale_by(5)
    folder = tree.add("test_a", NEG, VALUES)
    tree.run()
    tree.write("pipeline.toml", "root = true")
    assert (only(tree.run()).status, first(folder)) == ("drifted", -5)
