"""A file that the pipeline did not build is the user's."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from samples import ADD, NEG, SCRIPT, changed, codes, dense, load, model, only, pb, stamps

A, B = np.float32([1, 2, 3]), np.float32([10, 20, 30])
SET = "test_data_set_0"


def foreign(tree, folder=SET, y=A + B, recipe="", **more):
    files = {f"{folder}/input_0.pb": pb(A), f"{folder}/input_1.pb": pb(B), f"{folder}/output_0.pb": pb(y)}
    return tree.add("test_a", ADD, recipe, {k: v for k, v in (files | more).items() if v is not None})


@pytest.mark.parametrize("folder", [SET, "sample one"])
def test_a_complete_foreign_case_is_checked_and_never_written(tree, folder):
    foreign(tree, folder)
    before = stamps(tree.path)
    for report in (
        tree.run(),
        tree.run(),
        tree.check(),
        tree.refresh(),
        tree.run(force=True),
        tree.refresh(adopt=True),
    ):
        assert only(report).status == "unchanged"
    assert stamps(tree.path) == before


def test_twelve_unnamed_inputs_bind_by_number(tree):
    names = [f"in{k}" for k in range(12)]
    slots = ", ".join(f"float[1] {name}" for name in names)
    text = f"g ({slots}) => (float[12] y) {{ y = Concat<axis=0>({', '.join(names)}) }}"
    folder = tree.add("test_a", text, files={f"{SET}/input_{k}.pb": pb(np.float32([k])) for k in range(12)})
    tree.run()
    assert load(folder / SET / "output_0.pb").tolist() == list(range(12))


def test_only_what_is_missing_is_filled_in(tree):
    folder = tree.add(
        "test_a", ADD, files={f"{SET}/input_1.pb": pb(B), "config.txt": "per_sample_tolerance: 0.5\r\n"}
    )
    before = tree.snapshot()
    assert only(tree.check()).status == "stale"
    assert only(tree.run()).status == "built"
    added = ["case.lock", "data.json", f"{SET}/input_0.pb", f"{SET}/output_0.pb"]
    assert changed(before, tree.snapshot()) == [f"test_a/{name}" for name in added]
    np.testing.assert_array_equal(load(folder / SET / "output_0.pb"), load(folder / SET / "input_0.pb") + B)
    assert (folder / "data.json").read_text() == '{"rtol": 0.001, "atol": 0.5}\n'


def test_outputs_follow_the_users_changed_inputs(tree):
    folder = foreign(tree, **{f"{SET}/output_0.pb": None})
    tree.run()
    tree.write(f"test_a/{SET}/input_0.pb", pb(-A))
    assert only(tree.check()).status == "stale"
    assert only(tree.run()).status == "built"
    assert load(folder / SET / "output_0.pb").tolist() == [9, 18, 27]


def test_a_data_set_is_added_to_theirs_only_when_sets_asks(tree):
    foreign(tree, recipe="[inputs]\nsets = 2")
    before = tree.snapshot()
    assert only(tree.run()).status == "built"
    assert not [name for name in changed(before, tree.snapshot()) if SET in name]
    assert len(tree.case("test_a").data_sets) == 2


def test_the_users_data_set_beside_ours_leaves_ours_alone(tree):
    tree.add("test_a", ADD)
    tree.run()
    before = tree.snapshot()
    foreign(tree, "test_data_set_1", **{"test_data_set_1/output_0.pb": None})
    assert only(tree.run()).status == "built"
    assert not [name for name in changed(before, tree.snapshot()) if SET in name]
    assert tree.case("test_a").data_sets[1].outputs["y"].tolist() == [11, 22, 33]


@pytest.mark.parametrize("recipe", ["", "[inputs]\nsets = 2"])
def test_only_adopt_replaces_the_users_outputs(tree, recipe):
    folder = foreign(tree, y=A - B, recipe=recipe)
    before = tree.snapshot()
    tree.run(force=True)
    result = only(tree.refresh())
    assert result.status == "drifted"
    assert "--adopt" in result.message
    assert tree.snapshot() == before
    assert only(tree.refresh(adopt=True)).status == "refreshed"
    assert load(folder / SET / "output_0.pb").tolist() == [11, 22, 33]
    assert (folder / SET / "input_0.pb").read_bytes() == pb(A)
    assert only(tree.check()).status == only(tree.run()).status == "unchanged"


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({}, "drifted"),
        ({"config.txt": "per_sample_tolerance: 0.2\n"}, "unchanged"),
        ({"config.txt": "relative_per_sample_tolerance:0.02".encode("utf-8-sig")}, "unchanged"),
        ({"data.json": '{"atol": 0.2}'}, "unchanged"),
        ({"data.json": '{"atol": 0.02}'}, "drifted"),
        ({"config.txt": "# a comment\n"}, "failed"),
        ({"data.json": "[]"}, "failed"),
    ],
)
def test_a_trees_own_tolerance_holds(tree, files, status):
    foreign(tree, y=A + B + np.float32(0.1), **files)
    assert only(tree.check()).status == status


def test_post_processing_clamps_what_the_model_gives(tree):
    files = {f"{SET}/input_0.pb": pb(A * -100), "config.txt": "post_processing: true\n"}
    foreign(tree, y=np.float32([0, 0, 0]), **files)
    assert only(tree.check()).status == "unchanged"


@pytest.mark.parametrize(
    ("files", "status", "words"),
    [
        ({f"{SET}/output_0.pb": None}, "stale", "has no outputs"),
        ({f"{SET}/input_0.pb": None}, "failed", "gap"),
        ({f"{SET}/input_3.pb": pb(A)}, "failed", "leftover"),
        ({f"{SET}/output_0.pb": None, f"{SET}/output_1.pb": pb(A)}, "failed", "gap"),
        ({f"{SET}/input_0.pb": pb(A, "b")}, "failed", "stored name 'b'"),
        ({f"{SET}/input_0.pb": pb(A.astype("i"))}, "failed", "int32[3]"),
        ({f"{SET}/output_0.pb": b"\xff\xff"}, "failed", "damaged"),
        ({f"{SET}/input_0.pb": "version https://git-lfs.github.com/spec/v1"}, "failed", "LFS"),
        ({"model.onnx": model(ADD.replace("Add", "Nope")).SerializeToString()}, "failed", "does not load"),
    ],
)
def test_check_reports_what_the_runner_would_pass_in_silence(tree, files, status, words):
    foreign(tree, **files)
    result = only(tree.check())
    assert result.status == status
    assert words in result.message


def test_a_gap_in_the_data_sets_is_reported(tree):
    foreign(tree, "test_data_set_1")
    assert codes(only(tree.check())) == {"data-set-gap"}


def test_inputs_are_never_generated_beside_the_users_outputs(tree):
    tree.add("test_a", ADD, files={f"{SET}/output_0.pb": pb(A)})
    before = tree.snapshot()
    assert only(tree.run()).status == "failed"
    assert tree.snapshot() == before


def test_a_case_that_no_backend_runs_is_skipped_but_that_is_no_success(tree):
    vendor = model(ADD.replace("Add", "vendor.Add"), domains=', "vendor": 1').SerializeToString()
    foreign(tree, **{"model.onnx": vendor})
    report = tree.check()
    assert (only(report).status, report.ok) == ("skipped", False)
    tree.add("test_b", NEG)
    tree.run()
    assert tree.check().ok


def test_an_ort_model_is_built_and_checked(tree, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "net.ort")
    onnxruntime.InferenceSession(model(ADD).SerializeToString(), options)
    tree.add("test_a", files={"net.ort": (tmp_path / "net.ort").read_bytes()})
    assert only(tree.run()).status == "built"
    data_set = tree.case("test_a").data_sets[0]
    np.testing.assert_array_equal(data_set.outputs["y"], data_set.inputs["a"] + data_set.inputs["b"])
    assert only(tree.check()).status == "unchanged"
    assert only(tree.run(out=tmp_path / "out")).status == "built"


@pytest.mark.parametrize("name", ["model.onnx", f"{SET}/input_0.pb", f"{SET}/output_0.pb", "config.txt"])
def test_an_edited_built_file_fails_its_case_until_force(tree, name):
    tree.add("test_a", files={"model.py": SCRIPT})
    tree.run()
    built = tree.snapshot()
    path = tree.write(f"test_a/{name}", b"edited")
    assert only(tree.check()).status == "stale"
    for report in tree.run(), tree.refresh():
        assert only(report).status == "failed"
        assert "--force" in only(report).message
    assert path.read_bytes() == b"edited"
    assert tree.run(force=True).ok
    assert tree.snapshot() == built


def test_a_case_whose_source_is_missing_fails_and_loses_nothing(tree):
    folder = tree.add("test_a", files={"model.py": SCRIPT})
    tree.run()
    (folder / "model.py").unlink()
    before = tree.snapshot()
    for report in tree.run(), tree.run(force=True):
        assert "source is missing" in only(report).message
    assert tree.snapshot() == before


def test_a_script_never_replaces_the_users_model(tree):
    tree.add("test_a", NEG)
    tree.run()
    tree.write("test_a/model.py", SCRIPT)
    before = tree.snapshot()
    assert 'source = "model.onnx"' in only(tree.run(force=True)).message
    assert tree.snapshot() == before
    tree.write("test_a/case.toml", '[model]\nsource = "model.onnx"')
    assert tree.run().ok


def test_the_folders_own_model_is_converted_only_with_out(tree, tmp_path):
    tree.add("test_a", dense(), "[model]\nopset = 21")
    before = tree.snapshot()
    assert "--out" in only(tree.run()).message
    assert only(tree.run(out=tmp_path / "out")).status == "built"
    assert onnx.load(tmp_path / "out/test_a/model.onnx").opset_import[0].version == 21
    assert tree.snapshot() == before


@pytest.mark.parametrize("folder", ["a_bug", "test_data_set_7", "z_bug"])
@pytest.mark.parametrize("recipe", ["inputs.sets = 3", "inputs.values.a = [{ value = 1 }, { value = 2 }]"])
def test_stored_data_sets_stay_when_the_users_comes_and_goes(tree, folder, recipe):
    tree.add("test_a", ADD, recipe)
    tree.run()
    before = tree.snapshot()
    path = tree.write(f"test_a/{folder}/input_0.pb", pb(A))
    assert only(tree.run()).status == "built"
    assert [name for name in changed(before, tree.snapshot()) if folder not in name] == ["test_a/case.lock"]
    shutil.rmtree(path.parent)
    assert only(tree.run()).status == "built"
    assert tree.snapshot() == before


def test_the_users_tolerance_goes_with_their_file(tree):
    folder = tree.add("test_a", ADD, files={"config.txt": "per_sample_tolerance: 1000"})
    tree.run()
    (folder / "config.txt").unlink()
    tree.run()
    assert tree.case("test_a").tolerance.atol < 1e-3


def test_a_surplus_data_set_that_holds_a_users_file_is_not_half_removed(tree):
    tree.add("test_a", ADD, "inputs.sets = 2")
    tree.run()
    tree.write("test_a/test_data_set_1/.notes", "")
    tree.write("test_a/case.toml", "inputs.sets = 1")
    before = tree.snapshot()
    assert ".notes" in only(tree.run()).message
    assert tree.snapshot() == before


def test_a_file_in_the_place_of_a_data_set(tree):
    tree.add("test_a", ADD, files={SET: "mine"})
    before = tree.snapshot()
    assert "must be a real folder" in only(tree.run()).message
    assert tree.snapshot() == before


def test_a_data_set_draws_by_its_number_and_not_by_its_place(tree):
    tree.add("test_alone", ADD)
    tree.add("test_beside", ADD, "inputs.sets = 2", {"a_bug/input_0.pb": pb(A)})
    tree.run()
    files = tree.snapshot()
    assert files[f"test_alone/{SET}/input_0.pb"] == files[f"test_beside/{SET}/input_0.pb"]
