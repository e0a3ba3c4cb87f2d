"""The lock vouches only for what the case was built from, and stored inputs change only when they must."""

import json

import numpy as np
import onnx
import pytest

from samples import ADD, NEG, SCRIPT, codes, dense, load, lock_of, model, only, pb, use_plugin

TEXT = '<ir_version: 8, opset_import: ["": 17]> '

# The user saves `later` over `name` once, at a moment when the stage has read the old content.
SAVED_MEANWHILE = """
import os
import onnx_fixtures as fx

def run(ctx, options):
    path = ctx.folder / "../note.txt"
    if {declares_first}:
        ctx.depend(path)
    ctx.write("copy.txt", path.read_bytes())
    if (later := ctx.folder / "../later.txt").exists():
        os.replace(later, path)
    ctx.depend(path)

@fx.hookimpl
def onnx_fixtures_stages():
    yield fx.Stage("copy", run, always=True)
"""

BETTER_INPUTS = """
import onnx_fixtures as fx

@fx.hookimpl
def onnx_fixtures_operator_rules():
    yield fx.OperatorRule("Add", 0, lambda operand: fx.Demand(low=50, high=60))
    yield fx.OperatorRule("Add", 1, lambda operand: fx.Demand(low=50, high=60))
"""


@pytest.mark.parametrize("declares_first", [True, False])
def test_a_source_saved_during_the_build_is_built_from(tree, declares_first):
    use_plugin(tree, SAVED_MEANWHILE.format(declares_first=declares_first))
    folder = tree.add("test_a", NEG)
    tree.write("note.txt", "old")
    tree.write("later.txt", "new")
    assert tree.run().ok
    assert (folder / "copy.txt").read_text() == "new"
    assert tree.check().ok


def test_a_script_saved_just_before_the_run_is_run_once(tree, tmp_path):
    counts = f"with open({str(tmp_path / 'runs')!r}, 'a') as file: file.write('x')\n"
    tree.add("test_a")
    for edit in range(8):
        tree.write("test_a/model.py", f"{counts}{SCRIPT}# {edit}")
        assert tree.run().ok
    assert (tmp_path / "runs").read_text() == "x" * 8


def test_a_source_that_changes_on_every_try_publishes_nothing(tree):
    script = "with open(__file__ + '.count', 'a') as file: file.write('x')\n" + SCRIPT
    files = {"model.py": script, "model.py.count": ""}
    folder = tree.add("test_a", recipe="model.depends = ['model.py.count']", files=files)
    assert "model.py.count was changed while the case was being built" in only(tree.run()).message
    assert not (folder / "case.lock").exists()


def test_a_script_may_write_its_source_again_with_the_same_bytes(tree):
    script = "with open(__file__ + '.txt', 'w') as file: file.write('x')\n" + SCRIPT
    tree.add(
        "test_a", recipe="model.depends = ['model.py.txt']", files={"model.py": script, "model.py.txt": "x"}
    )
    assert tree.run().ok
    assert tree.check().ok


@pytest.mark.parametrize("in_place", [True, False])
def test_a_stage_that_needs_the_weights_follows_them(tree, in_place):
    use_plugin(
        tree,
        """
        import onnx_fixtures as fx

        def run(ctx, options):
            ctx.write("manifest.txt", " ".join(ctx.model.data_files).encode())

        @fx.hookimpl
        def onnx_fixtures_stages():
            yield fx.Stage("manifest", run, needs=("model", "weights"), always=True)
        """,
    )
    tree.write("../net.onnx", dense().SerializeToString())
    source = "" if in_place else "model.source = '../../net.onnx'\n"
    folder = tree.add("test_a", dense() if in_place else None)
    layouts = {"": "", "[externalize]": "model.onnx.data", "externalize.files = 'per-tensor'": "w.bin"}
    for recipe, files in [*layouts.items(), ("externalize.files = 'none'", "")]:
        tree.write("test_a/case.toml", source + recipe)
        assert tree.run().ok
        assert (folder / "manifest.txt").read_text() == files
        assert tree.run().counts == tree.check().counts == {"unchanged": 1}


def test_installing_a_replacement_stage_rebuilds_and_so_does_removing_it(tree, tmp_path, cli, monkeypatch):
    folder = tree.add("test_a", NEG)
    tree.run()
    tree.write("../site/ones-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: ones\nVersion: 1\n")
    tree.write("../site/ones-1.dist-info/entry_points.txt", "[onnx_fixtures]\nones = ones\n")
    tree.write(
        "../site/ones.py",
        """
        import numpy as np
        import onnx_fixtures as fx

        def run(ctx, options):
            ctx.write_inputs("test_data_set_0", {"x": np.ones((2, 3), "f")})

        @fx.hookimpl
        def onnx_fixtures_stages():
            yield fx.Stage("inputs", run, needs=("model",), produces=("inputs",), replaces=True)
        """,
    )
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "site"))
        assert cli("run", tree.path).returncode == 0
    assert load(folder / "test_data_set_0/input_0.pb").min() == 1
    assert only(tree.check()).status == "stale"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda lock: lock["stages"]["inputs"].update(settings="0" * 24),
        lambda lock: lock["stages"].pop("record"),
        lambda lock: lock["stages"].update(gone={"settings": "0"}),
        lambda lock: lock["stages"]["model"]["sources"].append("case.toml"),
        lambda lock: lock["sources"].update({"config.txt": "0"}),
        lambda lock: lock.update(data_sets=[]),
    ],
)
def test_run_clears_whatever_check_reports_of_a_badly_merged_lock(tree, spoil):
    folder = tree.add("test_a", NEG, "inputs.seed = 1")
    tree.run()
    spoil(lock := lock_of(folder))
    tree.write("test_a/case.lock", json.dumps(lock))
    assert only(tree.check()).status == "stale"
    assert tree.run().ok
    assert only(tree.check()).status == "unchanged"


def test_a_source_beside_a_case_without_a_lock_is_said_to_be_unused(tree):
    folder = tree.add("test_a", files={"model.onnxtxt": TEXT + NEG})
    tree.run()
    (folder / "case.lock").unlink()
    for report in tree.run(), tree.run(), tree.run(force=True), tree.check():
        assert codes(only(report)) == {"unused-source"}
    tree.write("test_a/case.toml", 'model.source = "model.onnx"')
    assert not only(tree.check()).warnings


def test_data_sets_whose_model_is_gone_fail(tree):
    tree.add("test_b", NEG)
    tree.write("test_a/test_data_set_0/output_0.pb", pb([1.0]))
    assert tree.run()["test_a"].status == "failed"
    assert tree.check()["test_a"].message == "it has data sets and no model file"


def test_stored_inputs_outlive_notes_in_the_model_and_any_number_of_sets(tree):
    folder = tree.add("test_a", net := model(ADD), "inputs.sets = 2")
    tree.write("test_a/mine/input_0.pb", pb(np.float32([1, 2, 3]), "a"))
    tree.run()
    kept = ["mine/input_1.pb", "test_data_set_0/input_0.pb"]
    stored = [(folder / name).read_bytes() for name in kept]
    use_plugin(tree, BETTER_INPUTS)
    net.doc_string = "edited"
    onnx.helper.set_model_props(net, {"author": "someone"})
    for recipe in "inputs.sets = 2", "inputs.sets = 4", "inputs.sets = 3":
        tree.add("test_a", net, recipe)
        assert only(tree.run()).status == "built"
        assert [(folder / name).read_bytes() for name in kept] == stored
        assert tree.check().ok
    assert load(folder / "test_data_set_1/input_0.pb").min() >= 50
    assert not (folder / "test_data_set_2").exists()


@pytest.mark.parametrize("change", ["seed", "graph", "force"])
def test_stored_inputs_are_drawn_again_when_they_no_longer_hold(tree, change):
    folder = tree.add("test_a", ADD)
    tree.run()
    use_plugin(tree, BETTER_INPUTS)
    text = ADD.replace("y = Add(a, b)", "s = Add(a, b) y = Neg(s)") if change == "graph" else ADD
    tree.add("test_a", text, "inputs.seed = 1" if change == "seed" else "")
    assert tree.run(force=change == "force").ok
    assert load(folder / "test_data_set_0/input_0.pb").min() >= 50


def test_inputs_from_a_file_follow_it_when_the_number_of_sets_changes_too(tree):
    recipe = "inputs.values.a.file = 'a.npy'\n"
    folder = tree.add("test_a", ADD, recipe, {"a.npy": np.float32([1, 2, 3])})
    tree.run()
    tree.add("test_a", ADD, recipe + "inputs.sets = 2", {"a.npy": np.float32([4, 5, 6])})
    tree.run()
    assert load(folder / "test_data_set_0/input_0.pb").tolist() == [4, 5, 6]


@pytest.mark.parametrize("dropping", [".DS_Store", "Thumbs.db", "desktop.ini", "._input_0.pb"])
def test_a_file_managers_droppings_keep_no_data_set_alive(tree, dropping):
    folder = tree.add("test_a", NEG, "inputs.sets = 2")
    tree.run()
    tree.write(f"test_a/test_data_set_1/{dropping}", "x")
    tree.write("test_a/case.toml", "inputs.sets = 1")
    assert tree.run().ok
    assert not (folder / "test_data_set_1").exists()
