import pytest

import onnx_fixtures as fx
from samples import NEG, SCRIPT, model, only, statuses, symlink


def test_each_kind_of_case_is_found_and_nothing_else(tree):
    tree.add("bare", NEG)
    tree.write("named/net.onnx", model(NEG).SerializeToString())
    tree.write("deep/er/text/model.onnxtxt", '<ir_version: 8, opset_import: ["": 17]> ' + NEG)
    tree.write("test_script/model.py", SCRIPT)
    tree.write("package/model.py", "raise SystemExit('not a case')")
    tree.add(".hidden/test_a", NEG)
    tree.add("env/lib/test_a", NEG)
    tree.write("env/pyvenv.cfg", "")
    assert statuses(tree.run()) == dict.fromkeys(["bare", "deep/er/text", "named", "test_script"], "built")
    assert [path.name for path in (tree.path / "named").glob("*.onnx")] == ["net.onnx"]


def test_no_case_is_misuse(tree):
    with pytest.raises(fx.UsageError, match="no case found"):
        tree.run()


@pytest.mark.parametrize(
    ("extra", "words"),
    [("other.onnx", "more than one model"), ("notes/a.txt", "'notes' is not a data set")],
)
def test_what_consumers_would_trip_over_fails_the_case(tree, extra, words):
    tree.add("test_a", NEG, files={extra: "x"})
    before = tree.snapshot()
    assert words in only(tree.run()).message
    assert tree.snapshot() == before


def test_a_stray_folder_fails_a_case_that_was_up_to_date(tree):
    tree.add("test_a", NEG)
    tree.run()
    (tree.path / "test_a/__pycache__").mkdir()
    assert only(tree.run()).status == only(tree.check()).status == "failed"


def test_a_case_below_a_bad_one_still_builds(tree):
    tree.add("outer", NEG)
    tree.add("outer/inner", NEG)
    assert statuses(tree.run()) == {"outer": "failed", "outer/inner": "built"}


def test_symlink_loops_end_and_each_case_is_built_once(tree):
    tree.add("a/test_one", NEG)
    (tree.path / "b").mkdir()
    symlink("..", tree.path / "a/up")
    symlink("../b", tree.path / "a/to_b")
    symlink("../a", tree.path / "b/to_a")
    symlink("self", tree.path / "self")
    assert statuses(tree.run()) == {"a/test_one": "built"}


def test_spaces_and_other_letters_in_paths(tmp_path):
    from onnx_fixtures.testing import Tree

    tree = Tree(tmp_path / "my [tests] größe")
    tree.add("猫 one/test_é", recipe="[externalize]\nthreshold = 0", files={"model.py": SCRIPT})
    assert statuses(tree.run()) == {"猫 one/test_é": "built"}
    assert tree.check().ok


def test_a_filter_matches_any_run_of_folders(tree):
    for name in "ops/test_add", "ops/test_abs", "nets/test_add":
        tree.add(name, NEG)
    assert list(statuses(tree.run(select="test_add", dry_run=True))) == ["nets/test_add", "ops/test_add"]
    assert list(statuses(tree.run(select=["ops/*bs", "nets"], dry_run=True))) == [
        "nets/test_add",
        "ops/test_abs",
    ]
    with pytest.raises(fx.UsageError, match="no case matches"):
        tree.run(select="test_mul")


def test_shards_split_the_cases_and_do_not_move_when_one_is_added(tree):
    names = [f"test_{k}" for k in range(12)]
    for name in names:
        tree.add(name, NEG)
    shards = [set(statuses(tree.run(shard=(i, 3), dry_run=True))) for i in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard) == sorted(names)
    assert all(shards)
    tree.add("a_new_one", NEG)
    assert set(statuses(tree.run(shard=(2, 3), dry_run=True))) - {"a_new_one"} == shards[1]


def test_a_path_given_twice_is_built_once(tree):
    folder = tree.add("test_a", NEG)
    assert len(fx.run(tree.path, folder).cases) == 1
