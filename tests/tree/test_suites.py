"""Suites that a plugin lists."""

import json
import os

import numpy as np
import onnx
import pytest

import onnx_fixtures as fx
from samples import load, stamps, statuses

PLUGIN = """
import os, time
from dataclasses import dataclass
import numpy as np, onnx, onnx_fixtures as fx

@dataclass
class Options:
    factor: int = 1
    fault: str = ""

def list_members(request):
    if request.options.fault == "crash":
        os._exit(3)
    if request.options.fault == "hang":
        time.sleep(60)
    if request.options.fault == "clash":
        return [fx.SuiteMember("test_a"), fx.SuiteMember("test_A")]
    if request.options.fault == "params":
        return [fx.SuiteMember("test_a", params={"x": object()})]
    if request.options.fault == "name":
        return [fx.SuiteMember("../test_a")]
    with open(request.folder.parent.parent / "listings.log", "a") as log:
        log.write(f"{os.getpid()}\\n")
    lines = [line.split() for line in request.depend("members.txt").read_text().splitlines()]
    factor = request.options.factor
    return [
        fx.SuiteMember(f"test_{name}", (op,), 18, {"op": op, "x": int(x) * factor}, tuple(allow))
        for name, op, x, *allow in lines
    ]

def load(ctx, source, params):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = %s(x) }' % params["op"]
    )
    x = np.float32([params["x"], -1])
    ctx.note("oracle", "numpy")
    if params["x"] == 13:
        ctx.warn("unlucky", "it is 13")
    y = {"Abs": np.abs, "Neg": np.negative}[params["op"]](x)
    return fx.SourcedModel(model, inputs=[{"x": x}], outputs=[{"y": y}], origin="numpy")

@fx.hookimpl
def onnx_fixtures_model_sources():
    yield fx.ModelSource(
        "listed", load, prefix="listed:", list_members=list_members, options=Options, brings_inputs=True
    )
    bare = lambda *arguments: fx.SourcedModel(load(*arguments).model)
    yield fx.ModelSource("bare", bare, prefix="bare:", list_members=list_members, options=Options)
"""
RECIPE = 'model.source = "listed:"\n'


@pytest.fixture
def suite(tree):
    tree.write("pipeline.toml", 'plugins = ["listed.py"]')
    tree.write("listed.py", PLUGIN)
    tree.write("s/case.toml", RECIPE)
    tree.write("s/members.txt", "a Abs 2\nb Neg 3")
    return tree


def listings(tree):
    return (tree.path.parent / "listings.log").read_text().split()


def output(tree, name):
    return load(tree.path / name / "test_data_set_0/output_0.pb").tolist()


def test_a_suite_is_listed_once_in_a_worker_from_its_folder_and_options(suite):
    suite.write("s/case.toml", RECIPE + "suite.factor = 10")
    assert statuses(suite.run()) == {"s/test_a": "built", "s/test_b": "built"}
    assert output(suite, "s/test_a") == [20, 1] and output(suite, "s/test_b") == [-30, 1]
    lock = json.loads((suite.path / "s/test_a/case.lock").read_text())
    assert lock["recorded"]["origin"] == lock["stages"]["model"]["notes"]["oracle"] == "numpy"
    before = stamps(suite.path)
    assert suite.run().counts == suite.check().counts == {"unchanged": 2}
    assert stamps(suite.path) == before
    (pid,) = listings(suite)
    assert int(pid) != os.getpid()


def test_only_the_members_that_changed_are_built_again(suite):
    suite.write("s/members.txt", "a Abs 2\nb Neg 3\nc Neg 4")
    suite.run()
    suite.write("s/members.txt", "a Abs 2\nb Neg 5\nd Abs 6")
    assert suite.check().counts == {"unchanged": 1, "stale": 3}
    assert suite.run().counts == {"unchanged": 1, "built": 3}
    assert output(suite, "s/test_b") == [-5, 1]
    assert [case.name for case in fx.find_cases(suite.path / "s")] == ["test_a", "test_b", "test_d"]
    assert suite.check().counts == {"unchanged": 3}


def test_a_member_can_be_run_alone_and_a_suite_built_elsewhere(suite, tmp_path):
    assert fx.run(suite.path, out=tmp_path / "out").counts == {"built": 2}
    assert fx.run(suite.path, out=tmp_path / "out").counts == {"unchanged": 2}
    assert fx.check(tmp_path / "out").counts == {"unchanged": 2}
    suite.run()
    (suite.path / "s/test_b/test_data_set_0/output_0.pb").unlink()
    assert fx.run(suite.path / "s/test_b").counts == {"built": 1}
    assert output(suite, "s/test_b") == [-3, 1]


def test_a_member_waives_the_warnings_that_it_intends(suite):
    suite.write("s/members.txt", "a Abs 13 unlucky\nb Neg 13")
    assert statuses(suite.run(strict=True)) == {"s/test_a": "built", "s/test_b": "failed"}
    suite.write("s/members.txt", "a Abs 13\nb Neg 13 unlucky")
    assert statuses(suite.run(strict=True)) == {"s/test_a": "failed", "s/test_b": "unchanged"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("suite.fault = 'crash'", "exited with status 3"),
        ("suite.fault = 'hang'\ntimeout = 0.5", "timed out"),
        ("suite.fault = 'clash'", "would share a folder"),
        ("suite.fault = 'params'", "cannot be stored as JSON"),
        ("suite.fault = 'name'", "../test_a"),
        ("suite.facter = 2", "did you mean 'factor'"),
        ("suite.factor = 'two'", "suite.factor: Expected `int`"),
        ("suite.operators = ['abs']", "did you mean 'Abs'"),
    ],
)
def test_a_suite_that_cannot_be_listed_fails_alone(suite, lines, message):
    suite.write("s/case.toml", RECIPE + lines)
    result = suite.run()["s"]
    assert result.status == "failed" and message in result.message
    assert sorted(path.name for path in (suite.path / "s").iterdir()) == ["case.toml", "members.txt"]


def test_add_takes_operators(suite, cli):
    suite.write("listed.py", PLUGIN.replace('"members.txt"', '"../s/members.txt"'))
    assert cli("add", "listed:", suite.path / "new", "--op", "Neg").returncode == 0
    assert [case.name for case in fx.find_cases(suite.path / "new")] == ["test_b"]


def test_brought_outputs_are_never_given_to_other_inputs(suite):
    suite.run()
    extra = onnx.numpy_helper.from_array(np.float32([7, 8]), "x")
    suite.write("s/test_a/test_data_set_1/input_0.pb", extra.SerializeToString())
    assert "no outputs for a data set" in suite.run()["s/test_a"].message


@pytest.mark.parametrize("file", ["s/case.toml", "pipeline.toml"])
def test_members_without_data_take_the_inputs_table(suite, file):
    suite.write("s/case.toml", 'model.source = "bare:"\n')
    before = (suite.path / file).read_text()
    suite.write(file, before + "\n[inputs]\nsets = 2\nvalues.x.range = [100, 200]")
    assert statuses(suite.run()) == {"s/test_a": "built", "s/test_b": "built"}
    assert [data.inputs["x"].min() >= 100 for data in suite.case("s/test_a").data_sets] == [True, True]


def test_a_default_for_inputs_leaves_a_suite_with_its_own_data_alone(suite):
    suite.run()
    suite.write("pipeline.toml", 'plugins = ["listed.py"]\n[inputs]\nsets = 2')
    assert set(statuses(suite.run()).values()) == {"unchanged"}
