"""One tree serves Linux and Windows. These run on Linux, and call a Windows Python under Wine."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnx_fixtures as fx
from manual import ROOT
from onnx_fixtures.testing import Tree
from samples import NEG, SCRIPT, dense, load, noise

pytestmark = [pytest.mark.wine, pytest.mark.linux]


@pytest.fixture
def on_windows(tmp_path):
    """Run the command there, in tmp_path, and give each case's entry of its report."""

    def run(*arguments):
        (report := tmp_path / "report.json").unlink(missing_ok=True)
        command = [ROOT / ".ci/wine-python", "-m", "onnx_fixtures", *arguments, "--json", report.name]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHON": sys.executable}, capture_output=True
        )
        assert report.exists(), done
        return {case["name"]: case for case in json.loads(report.read_bytes())["cases"]}

    return run


def statuses(cases):
    return {case["status"] for case in cases.values()}


def test_the_committed_cases_are_unchanged_there(tree, on_windows):
    shutil.copytree(ROOT / "testcases", tree.path, dirs_exist_ok=True)
    before = tree.snapshot()
    for command in "check", "run":
        cases = on_windows(command, "tree")
        assert statuses(cases) == {"unchanged"}
        assert cases.keys() == {case.name for case in fx.find_cases(tree.path)}
    assert tree.snapshot() == before


def fill(tree):
    tree.add("test_own", dense(), "[externalize]\n[inputs]\nsets = 2")
    tree.write("data/x.npy", noise(2, 3))
    tree.add("deep/test_file", NEG, "inputs.values.x.file = '../../data/x.npy'")
    tree.add("group", recipe="matrix.op = ['Abs', 'Neg']", files={"model.py": SCRIPT})


def test_a_tree_that_was_built_there_holds_here(tree, on_windows, tmp_path):
    fill(tree)
    assert statuses(on_windows("run", "tree")) == {"built"}
    assert tree.check().counts == tree.run().counts == {"unchanged": 4}

    folder = tree.path / "test_own"
    assert onnx.load(folder / "model.onnx", load_external_data=False).graph.initializer[0].external_data
    weight = onnx.numpy_helper.to_array(onnx.load(folder / "model.onnx").graph.initializer[0])
    np.testing.assert_array_equal(weight, noise(32, 32))
    x, y = (load(folder / f"test_data_set_1/{role}_0.pb") for role in ("input", "output"))
    np.testing.assert_allclose(y, x @ weight, atol=1e-4)

    fill(here := Tree(tmp_path / "here"))
    here.run()
    for exact in "deep/", "group/":  # The last bits of a product may depend on the compiler.
        built = [{k: v for k, v in each.snapshot().items() if k.startswith(exact)} for each in (tree, here)]
        assert built[0] == built[1]


def test_a_crash_and_a_timeout_each_fail_one_case(tree, on_windows):
    fault = "import faulthandler; faulthandler._read_null()"
    tree.add("test_crash", files={"model.py": fault})
    tree.add("test_hang", recipe="timeout = 2", files={"model.py": "while True: pass"})
    tree.add("test_fine", NEG)
    cases = on_windows("run", "tree", "-j1")
    assert {name: (case["status"], case["cause"]) for name, case in cases.items()} == {
        "test_crash": ("failed", "crash"),
        "test_fine": ("built", ""),
        "test_hang": ("failed", "timeout"),
    }
    assert "an access violation" in cases["test_crash"]["message"]
