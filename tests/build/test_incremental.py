"""No change, no diff; and a change rebuilds what it affects."""

import os
import shutil

import numpy as np
import pytest

import onnx_fixtures as fx
from onnx_fixtures.testing import Tree
from samples import ADD, NEG, SCRIPT, changed, dense, only, stamps, statuses, use_plugin


def fill(tree):
    tree.add("test_own", dense(), "[externalize]\n[inputs]\nsets = 2")
    tree.add("g", recipe="[matrix]\nsize = [2, 5]", files={"model.py": SCRIPT})
    tree.add("test_bare", ADD)
    return tree


def test_a_second_run_writes_nothing_even_without_the_cache(tree, monkeypatch, tmp_path):
    fill(tree).run()
    before = stamps(tree.path)
    assert tree.run().counts == {"unchanged": 4}
    monkeypatch.setenv("ONNX_FIXTURES_CACHE", str(tmp_path / "other"))
    for report in tree.run(), tree.check(), tree.refresh(), tree.run(dry_run=True):
        assert report.counts == {"unchanged": 4}
    assert stamps(tree.path) == before


def test_force_gives_the_same_bytes(tree):
    fill(tree).run()
    before = tree.snapshot()
    assert tree.run(force=True).ok
    assert tree.snapshot() == before


@pytest.mark.parametrize("content", [b"not a database" * 100, None])
def test_a_broken_cache_only_costs_time(tree, content, monkeypatch):
    fill(tree).run()
    folder = os.environ["ONNX_FIXTURES_CACHE"]
    if content:
        for name in os.listdir(folder):
            with open(f"{folder}/{name}", "wb") as file:
                file.write(content)
    else:
        monkeypatch.setenv("ONNX_FIXTURES_CACHE", os.devnull + "/cache")
    assert tree.run().counts == tree.run().counts == {"unchanged": 4}


def test_bytes_depend_on_neither_folder_nor_workers(tmp_path):
    one, other = fill(Tree(tmp_path / "one")), fill(Tree(tmp_path / "quite/another place"))
    one.run(jobs=1)
    for shard in (2, 2), (1, 2):
        other.run(jobs=2, shard=shard)
    assert one.snapshot() == other.snapshot()
    assert not [name for name, content in one.snapshot().items() if str(tmp_path).encode() in content]


def test_a_moved_tree_is_up_to_date(tree, tmp_path):
    fill(tree).run()
    shutil.move(tree.path, tmp_path / "moved")
    assert fx.run(tmp_path / "moved").counts == {"unchanged": 4}


def test_a_dry_run_says_why_and_writes_nothing(tree):
    tree.add("test_a", files={"model.py": SCRIPT})
    assert only(tree.run(dry_run=True)).message == "it is not built yet"
    tree.run()
    tree.write("test_a/model.py", SCRIPT + "# more")
    tree.write("test_a/case.toml", "[inputs]\nseed = 1")
    before = stamps(tree.path)
    result = only(tree.run(dry_run=True))
    assert (result.status, result.message) == ("stale", "model.py changed; [inputs] or its plugin changed")
    assert stamps(tree.path) == before


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("case.toml", "# only a comment\ntimeout = 9", []),
        ("model.py", SCRIPT + "# only a comment", ["case.lock"]),
        ("case.toml", "[record]\nrtol = 0.25", ["case.lock", "config.txt", "data.json"]),
        ("case.toml", "[model]\nparams = { op = 'Neg' }", ["case.lock"]),
        (
            "case.toml",
            "[inputs]\nsets = 2",
            ["case.lock", "test_data_set_1/input_0.pb", "test_data_set_1/output_0.pb"],
        ),
    ],
    ids=range(5),
)
def test_only_the_files_that_differ_are_written(tree, file, text, expected):
    tree.add("test_a", files={"model.py": SCRIPT})
    tree.run()
    tree.write(f"test_a/{file}", text)
    before = tree.snapshot()
    assert tree.run().ok
    assert changed(before, tree.snapshot()) == [f"test_a/{name}" for name in expected]


def test_a_surplus_data_set_is_removed(tree):
    folder = tree.add("test_a", NEG, "[inputs]\nsets = 3")
    tree.run()
    tree.write("test_a/case.toml", "[inputs]\nsets = 1")
    tree.run()
    assert [path.name for path in folder.iterdir() if path.is_dir()] == ["test_data_set_0"]


@pytest.mark.parametrize(
    "name", ["model.onnx", "model.onnx.data", "test_data_set_0/input_0.pb", "config.txt"]
)
def test_a_deleted_file_comes_back(tree, name):
    tree.write("../net.onnx", dense().SerializeToString())
    folder = tree.add("test_a", recipe="[model]\nsource = '../../net.onnx'\n[externalize]")
    tree.run()
    before = tree.snapshot()
    (folder / name).unlink()
    assert only(tree.check()).status == "stale"
    assert only(tree.run()).status == "built"
    assert tree.snapshot() == before


def test_an_edit_that_keeps_size_and_time_is_noticed(tree):
    folder = tree.add("test_a", dense(), "[externalize]")
    tree.run()
    weights, was = folder / "model.onnx.data", tree.case("test_a").data_sets[0].outputs["y"]
    status = weights.stat()
    with open(weights, "r+b") as file:
        file.write((-np.fromfile(weights, "f")).tobytes())
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert only(tree.run()).status == "built"
    np.testing.assert_array_equal(tree.case("test_a").data_sets[0].outputs["y"], -was)


def test_a_new_match_of_a_glob_rebuilds(tree):
    tree.add("test_a", NEG, '[inputs.values]\nx = { file = "x*.npy" }', {"x1.npy": np.ones((2, 3), "f")})
    tree.run()
    assert only(tree.run()).status == "unchanged"
    tree.write("test_a/x0.npy", np.full((2, 3), 5, "f"))
    assert only(tree.run()).status == "built"
    assert tree.case("test_a").data_sets[0].inputs["x"][0, 0] == 5


def test_stored_inputs_outlive_a_better_generator(tree):
    tree.write("../net.onnx", dense().SerializeToString())
    recipe = "[model]\nsource = '../../net.onnx'\n"
    folder = tree.add("test_a", recipe=recipe)
    tree.run()
    stored = (folder / "test_data_set_0/input_0.pb").read_bytes()
    use_plugin(
        tree,
        """
        import onnx_fixtures as fx

        @fx.hookimpl
        def onnx_fixtures_operator_rules():
            yield fx.OperatorRule("MatMul", 0, lambda operand: fx.Demand(low=5, high=9))
        """,
    )
    for more in "[record]\natol = 0.001", "[externalize]", "[externalize]\nfiles = 'per-tensor'", "":
        tree.write("test_a/case.toml", recipe + more)
        assert statuses(tree.refresh()) == {"test_a": "built"}
        assert (folder / "test_data_set_0/input_0.pb").read_bytes() == stored
    tree.run(force=True)
    assert tree.case("test_a").data_sets[0].inputs["x"].min() >= 5


def test_changing_the_layout_and_back_gives_the_first_bytes(tree):
    tree.write("../net.onnx", dense().SerializeToString())
    recipe = "[model]\nsource = '../../net.onnx'\n"
    tree.add("test_a", recipe=recipe)
    tree.run()
    first = tree.snapshot()
    for more in "[externalize]", "[externalize]\nfiles = 'per-tensor'", "":
        tree.write("test_a/case.toml", recipe + more)
        tree.run()
    assert tree.snapshot() == first
