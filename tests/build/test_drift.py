"""An expected output is never replaced in silence."""

import numpy as np
import onnx
import pytest

import onnx_fixtures as fx
from samples import NEG, SCRIPT, changed, codes, dense, load, lock_of, only, stamps, statuses, use_wobbly

VALUES = "[inputs.values]\nx = { value = [[1, 2, 3], [4, 0, -8]] }\n"
ORACLE = SCRIPT + "\ndef expected(inputs):\n    return {'y': -inputs['x'].astype('float64')}\n"
RANDOM = "g (float[50] x) => (float[50] y) { y = RandomUniformLike(x) }"


@pytest.fixture
def upgrade(tree, monkeypatch):
    use_wobbly(tree)

    def to(scale, version="2.0"):
        monkeypatch.setenv("WOBBLE", str(scale))
        monkeypatch.setenv("WOBBLE_VERSION", version)

    return to


def test_an_upgrade_that_moves_last_bits_changes_nothing(tree, upgrade):
    tree.add("test_a", NEG, VALUES)
    tree.run()
    before = stamps(tree.path)
    upgrade(1.00001)
    for report in tree.run(), tree.check(), tree.refresh():
        assert only(report).status == "unchanged"
    assert stamps(tree.path) == before


def test_real_drift_is_described_and_waits_for_refresh(tree, upgrade):
    folder = tree.add("test_a", NEG, VALUES)
    tree.run()
    before = tree.snapshot()
    upgrade(1.5)
    assert only(tree.run()).status == "unchanged"
    result = only(tree.check())
    (drift,) = result.drifts
    assert (result.status, drift.data_set, drift.output) == ("drifted", "test_data_set_0", "y")
    assert (drift.count, drift.total, drift.max_abs, drift.max_abs_at, drift.max_rel) == (
        5,
        6,
        4,
        (1, 2),
        0.5,
    )
    assert result.changes == ("the backend was wobbly 1.0, now wobbly 2.0",)
    assert tree.snapshot() == before
    refreshed = only(tree.refresh())
    assert (refreshed.status, refreshed.drifts, refreshed.changes) == (
        "refreshed",
        result.drifts,
        result.changes,
    )
    assert load(folder / "test_data_set_0/output_0.pb")[1, 2] == 12
    assert "test_a/test_data_set_0/input_0.pb" not in changed(before, tree.snapshot())
    assert lock_of(folder)["recorded"]["backend"]["version"] == "2.0"
    assert only(tree.check()).status == only(tree.run()).status == "unchanged"


def test_refresh_replaces_only_the_outputs_that_drifted(tree, upgrade):
    recipe = "record.atol = 0.01\ninputs.values.x = [{ value = [0.001, 0.002] }, { value = [100, 200] }]"
    tree.add("test_a", NEG.replace("2,3", "2"), recipe)
    tree.run()
    before = tree.snapshot()
    upgrade(1.5)
    tree.refresh()
    assert changed(before, tree.snapshot()) == ["test_a/case.lock", "test_a/test_data_set_1/output_0.pb"]


def test_a_rebuild_for_another_reason_does_not_slip_drift_in(tree, upgrade):
    tree.add("test_a", NEG, VALUES)
    tree.run()
    upgrade(1.5)
    tree.write("test_a/case.toml", "[inputs]\nsets = 2\n" + VALUES)
    before = tree.snapshot()
    assert only(tree.run()).status == "drifted"
    assert tree.snapshot() == before
    assert only(tree.run(force=True)).status == "refreshed"


def test_outputs_within_tolerance_keep_their_bytes_in_a_rebuild(tree, upgrade):
    tree.add("test_a", NEG, VALUES)
    tree.run()
    before = tree.snapshot()
    upgrade(1.00001)
    assert tree.run(force=True).ok
    assert tree.snapshot() == before


def test_outputs_from_expected_are_never_replaced_by_a_backends(tree, upgrade):
    tree.add("test_a", files={"model.py": ORACLE})
    assert not only(tree.run()).warnings
    before = tree.snapshot()
    upgrade(1.5)
    for report in tree.check(), tree.refresh(), tree.refresh(adopt=True):
        assert only(report).status == "drifted"
        assert "expected()" in only(report).message
    assert tree.snapshot() == before


def test_a_dispute_that_the_lock_holds_stays_a_warning(tree, upgrade):
    upgrade(1.5)
    tree.add("test_a", files={"model.py": ORACLE})
    assert codes(only(tree.run())) == {"disputed"}
    data_set = tree.case("test_a").data_sets[0]
    np.testing.assert_array_equal(data_set.outputs["y"], -data_set.inputs["x"], strict=True)
    for report in tree.run(), tree.check(), tree.refresh():
        assert (only(report).status, codes(only(report))) == ("unchanged", {"disputed"})
    assert only(tree.check(backend="wobbly")).status == "drifted"
    assert only(tree.check(backend="onnxruntime")).status == "unchanged"
    assert only(tree.check(strict=True)).status == "failed"


def test_expected_answers_for_new_inputs_and_after_its_own_edit(tree):
    tree.add("test_a", files={"model.py": ORACLE.replace("-inputs", "2 * inputs")})
    tree.run()
    tree.write("test_a/case.toml", "[inputs.values]\nx = { value = [1, 2, 3] }")
    tree.run()
    assert tree.case("test_a").data_sets[0].outputs["y"].tolist() == [2, 4, 6]
    tree.write("test_a/model.py", ORACLE)
    assert only(tree.run()).status == "drifted"
    result = only(tree.refresh())
    assert (result.status, result.warnings) == ("refreshed", ())
    assert tree.case("test_a").data_sets[0].outputs["y"].tolist() == [-1, -2, -3]


@pytest.mark.parametrize("backend", ["onnxruntime", "reference"])
def test_random_operators_are_named_and_check_repeats_them(tree, backend):
    tree.add("test_a", RANDOM, f"[inputs]\nsets = 2\n[record]\nbackend = '{backend}'")
    (warning,) = only(tree.run()).warnings
    assert warning.code == "nondeterministic"
    assert "RandomUniformLike 'y'" in warning.message
    result = only(tree.check())
    assert (result.status, result.notes) == ("unchanged", ())


def test_random_outputs_are_compared_by_type_under_another_version(tree, upgrade):
    tree.add("test_a", RANDOM.replace("Like(", "Like<seed = 1.0>("))
    tree.run()
    upgrade(2, version="1.0")
    assert only(tree.check()).status == "drifted"
    upgrade(2)
    result = only(tree.refresh())
    assert result.status == "unchanged"
    assert "only types" in result.notes[0]


def test_expect_fail_works_both_ways(tree):
    recipe = "[expect]\nfail = 'no such operator yet'"
    tree.add("test_fails", NEG.replace("Neg", "Nope"), recipe)
    tree.add("test_crashes", recipe=recipe, files={"model.py": "import os; os.abort()"})
    tree.add("test_works", NEG, recipe)
    report = tree.run()
    assert statuses(report) == {"test_crashes": "skipped", "test_fails": "skipped", "test_works": "failed"}
    assert "remove `fail`" in report["test_works"].message
    assert statuses(tree.run()) == statuses(tree.refresh()) == statuses(report)


def test_expect_fail_covers_known_drift_until_it_is_mended(tree, upgrade):
    tree.add("test_a", NEG, VALUES)
    tree.run()
    tree.write("test_a/case.toml", VALUES + "[expect]\nfail = 'a known fault'")
    before = tree.snapshot()
    upgrade(1.5)
    assert only(tree.check()).status == only(tree.refresh()).status == only(tree.run()).status == "skipped"
    upgrade(1)
    assert only(tree.check()).status == "failed"
    assert tree.snapshot() == before


def test_an_unknown_backend_flag_is_misuse(tree):
    tree.add("test_a", NEG)
    with pytest.raises(fx.UsageError, match="did you mean 'reference'"):
        tree.check(backend="referense")


@pytest.mark.parametrize("edit", ["rename", "notes", "layout"])
def test_drift_is_not_slipped_in_with_an_edit_that_changes_no_arithmetic(tree, upgrade, edit):
    folder = tree.add("test_a", dense())
    tree.run()
    proto = dense()
    if edit == "notes":
        proto.doc_string = proto.graph.node[0].doc_string = proto.producer_version = "new"
    (folder / "model.onnx").unlink()
    name = "net.onnx" if edit == "rename" else "model.onnx"
    onnx.save(proto, folder / name, save_as_external_data=edit == "layout", location="w.bin")
    upgrade(1.5)
    assert only(tree.run()).status == "drifted"
    tree.write(f"test_a/{name}", dense(seed=1).SerializeToString())
    assert only(tree.run()).status == "built"


def test_random_outputs_drift_when_the_recipe_changes_the_backend(tree):
    tree.add("test_a", RANDOM)
    tree.run()
    tree.write("test_a/case.toml", "record.backend = 'reference'")
    assert [only(command()).status for command in (tree.run, tree.refresh, tree.check)] == [
        "drifted",
        "refreshed",
        "unchanged",
    ]


def test_check_tries_a_case_that_is_expected_to_fail(tree):
    recipe = "expect.fail = 'for now'"
    tree.add("test_fails", NEG.replace("Neg", "Nope"), recipe)
    tree.add("test_works", NEG, recipe)
    before = stamps(tree.path)
    assert statuses(tree.check()) == {"test_fails": "skipped", "test_works": "failed"}
    assert stamps(tree.path) == before


def test_expect_fail_does_not_excuse_an_edited_file(tree):
    tree.add("test_a", NEG)
    tree.run()
    tree.write("test_a/case.toml", "expect.fail = 'for now'")
    tree.write("test_a/config.txt", "")
    assert (only(tree.check()).status, only(tree.run()).status) == ("stale", "failed")
