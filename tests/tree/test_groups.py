import time

import pytest

import onnx_fixtures as fx
from samples import SCRIPT, changed, lock_of, only, statuses


def group(tree, matrix):
    return tree.add("g", recipe=f"[matrix]\n{matrix}", files={"model.py": SCRIPT})


def test_children_are_named_by_their_values_in_key_order(tree):
    folder = group(tree, 'size = [2, 4]\nop = ["Neg", "Abs"]')
    names = ["test_2_Abs", "test_2_Neg", "test_4_Abs", "test_4_Neg"]
    assert statuses(tree.run()) == {f"g/{name}": "built" for name in names}
    assert lock_of(folder)["members"]["children"] == names
    data_set = tree.case("g/test_4_Abs").data_sets[0]
    assert data_set.outputs["y"].tolist() == [abs(x) for x in data_set.inputs["x"]]
    assert set(statuses(tree.run()).values()) == {"unchanged"}


def test_values_are_made_safe_as_names(tree):
    script = SCRIPT.replace("size=3", "size=3, tag=0")
    tree.add("g", recipe='[matrix]\ntag = ["../x", [1, 2], true, -0.5]', files={"model.py": script})
    assert set(statuses(tree.run())) == {"g/test_.._x", "g/test_1x2", "g/test_true", "g/test_-0.5"}


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ('op = ["Neg", "neg"]', "clash"),
        (f"a = {list(range(101))}\nb = {list(range(101))}", "limit"),
        ("a = []", "matrix"),
    ],
    ids=["clash", "size", "empty"],
)
def test_a_bad_matrix_fails_the_group(tree, matrix, words):
    group(tree, matrix)
    result = only(tree.run())
    assert (result.name, result.status) == ("g", "failed")
    assert words in result.message


def test_a_child_given_as_path_finds_its_recipe(tree):
    folder = group(tree, "size = [2, 4]")
    tree.run()
    (folder / "test_2/model.onnx").unlink()
    assert statuses(fx.run(folder / "test_2")) == {".": "built"}
    assert tree.check().ok


def test_a_dropped_variant_is_removed_but_never_by_a_filter(tree):
    folder = group(tree, "size = [2, 4, 6]")
    tree.run()
    tree.write("g/test_6/notes.txt", "mine")
    group(tree, "size = [2]")
    before = tree.snapshot()
    assert statuses(tree.check()) == {"g/test_2": "unchanged", "g/test_4": "stale", "g/test_6": "stale"}
    tree.run(select="test_2")
    tree.run(shard=(1, 1))
    fx.run(folder / "test_2")
    assert tree.snapshot() == before
    assert tree.run().ok
    assert not (folder / "test_4").exists()
    assert [path.name for path in (folder / "test_6").iterdir()] == ["notes.txt"]
    assert statuses(tree.check()) == {"g/test_2": "unchanged"}


def test_an_edited_file_of_a_dropped_variant_waits_for_force(tree):
    folder = group(tree, "size = [2, 4]")
    tree.run()
    tree.write("g/test_4/config.txt", "per_sample_tolerance: 1\n")
    group(tree, "size = [2]")
    assert "edited" in tree.run()["g/test_4"].message
    assert (folder / "test_4/model.onnx").exists()
    assert tree.run(force=True).ok
    assert not (folder / "test_4").exists()


def test_a_new_variant_leaves_the_others_alone(tree):
    group(tree, "size = [2]")
    tree.run()
    group(tree, "size = [2, 4]")
    before = tree.snapshot()
    assert statuses(tree.run()) == {"g/test_2": "unchanged", "g/test_4": "built"}
    assert not [name for name in changed(before, tree.snapshot()) if "test_2" in name]


@pytest.mark.parametrize("missing", ["case.toml", "model.py"])
def test_a_group_whose_source_is_missing_fails_and_loses_nothing(tree, missing):
    folder = group(tree, "size = [2, 4]")
    tree.run()
    (folder / missing).unlink()
    before = tree.snapshot()
    assert set(statuses(tree.run()).values()) == {"failed"}
    assert tree.snapshot() == before


def test_a_case_becomes_a_group_and_a_case_again(tree):
    tree.add("g", recipe="timeout = 60", files={"model.py": SCRIPT})
    tree.run()
    as_case = tree.snapshot()
    folder = group(tree, "size = [2]")
    assert statuses(tree.run()) == {"g/test_2": "built"}
    assert sorted(path.name for path in folder.iterdir()) == ["case.lock", "case.toml", "model.py", "test_2"]
    tree.write("g/case.toml", "timeout = 60")
    assert tree.run().ok
    assert tree.snapshot() == as_case


def test_one_failing_variant_leaves_no_folder(tree):
    folder = group(tree, 'op = ["Neg", "Nope"]')
    assert statuses(tree.run()) == {"g/test_Neg": "built", "g/test_Nope": "failed"}
    assert not (folder / "test_Nope").exists()


def test_a_child_may_have_a_recipe_of_its_own(tree):
    group(tree, 'op = ["Neg", "Nope"]')
    tree.write("g/test_Nope/case.toml", "[expect]\nfail = 'no such operator'")
    assert statuses(tree.run()) == {"g/test_Neg": "built", "g/test_Nope": "skipped"}


def test_a_broken_group_is_not_hidden_by_a_filter(tree):
    group(tree, "size = [2]")
    tree.run()
    tree.write("g/case.toml", "[matrix")
    assert statuses(tree.check(select="test_2")) == {"g": "failed"}


def test_swapping_the_keys_gives_each_name_its_new_meaning(tree):
    script = SCRIPT.replace("size=3):", "a=0, b=0):\n    size = 10 * a + b")
    for matrix, size in ("a = [1, 2]\nb = [1, 2]", 12), ("b = [1, 2]\na = [1, 2]", 21):
        tree.add("g", recipe=f"[matrix]\n{matrix}", files={"model.py": script} if size == 12 else {})
        time.sleep(0.05)  # Old enough for the cache to vouch for.
        tree.run()
        assert tree.case("g/test_1_2").data_sets[0].inputs["x"].shape == (size,)


@pytest.mark.parametrize("was", ["timeout = 60", "[matrix]\nsize = [2]"])
def test_nothing_is_removed_while_no_new_child_builds(tree, was):
    tree.add("g", recipe=was, files={"model.py": SCRIPT})
    tree.run()
    before = tree.snapshot()
    group(tree, "typo = [1, 5]")
    assert set(statuses(tree.run()).values()) == {"failed"}
    tree.write("g/case.toml", was)
    assert tree.run().ok
    assert tree.snapshot() == before


def test_a_case_that_became_a_group_under_a_filter_is_not_passed(tree):
    tree.add("g", recipe="timeout = 60", files={"model.py": SCRIPT})
    tree.run()
    group(tree, "size = [2]")
    assert tree.run(shard=(1, 1))["g"].status == "failed"
    assert tree.check()["g"].status == tree.check(shard=(1, 1))["g"].status == "stale"
    assert tree.run().ok
    assert statuses(tree.check()) == {"g/test_2": "unchanged"}


def test_check_reports_a_lost_group_lock_and_a_shard_its_dropped_variant(tree):
    folder = group(tree, "size = [2, 4]")
    tree.run()
    (folder / "case.lock").unlink()
    assert tree.check()["g"].status == "stale"
    tree.run()
    group(tree, "size = [2]")
    assert tree.check(shard=(1, 1))["g/test_4"].status == "stale"
