"""run --out leaves PATH alone and makes a tree that stands alone."""

import os
import shutil

import numpy as np
import pytest

import onnx_fixtures as fx
from samples import ADD, NEG, SCRIPT, dense, load, only, pb, stamps, statuses, symlink, use_wobbly


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def sources(tree):
    tree.add("test_own", dense(), "[externalize]")
    tree.add("g", recipe="[matrix]\nsize = [2, 5]", files={"model.py": SCRIPT})
    tree.add("test_theirs", ADD, files={"test_data_set_0/input_0.pb": pb(np.float32([1, 2, 3]))})
    tree.add(
        "test_weak",
        NEG.replace("Neg(x)", "Sub(x, x)"),
        "[expect]\nallow = ['constant-output', 'zeros-would-pass']",
    )
    return tree


@pytest.mark.parametrize("built_in_place", [False, True])
def test_the_result_needs_no_sources(sources, out, built_in_place):
    if built_in_place:
        sources.run()
    before = stamps(sources.path)
    assert sources.run(out=out).counts == {"built": 5}
    assert stamps(sources.path) == before
    assert load(out / "test_theirs/test_data_set_0/input_0.pb").tolist() == [1, 2, 3]
    assert not [path for path in out.rglob("*") if path.suffix in (".py", ".toml")]
    assert not [path for path in out.rglob("case.lock") if "model.py" in path.read_text()]
    shutil.rmtree(sources.path)
    before = stamps(out)
    for command in fx.check, fx.run, fx.refresh:
        assert command(out, strict=True).counts == {"unchanged": 5}
    assert fx.run(out, force=True).counts == fx.check(out).counts
    assert stamps(out) == before


@pytest.mark.parametrize("cache", ["kept", "lost"])
def test_it_is_incremental(sources, out, cache):
    sources.run(out=out)
    if cache == "lost":
        shutil.rmtree(os.environ["ONNX_FIXTURES_CACHE"])
    files = {path: stamp for path, stamp in stamps(out).items() if path.is_file()}
    assert sources.run(out=out).counts == {"unchanged": 5}
    assert files.items() <= stamps(out).items()
    sources.write("g/model.py", SCRIPT.replace('"Neg"', '"Abs"'))
    sources.write("g/case.toml", "[matrix]\nsize = [2]")
    sources.write("test_theirs/test_data_set_0/input_0.pb", pb(np.float32([7, 8, 9])))
    assert sources.run(out=out).counts == {"built": 3, "unchanged": 2}
    assert not (out / "g/test_5").exists()
    assert load(out / "g/test_2/test_data_set_0/output_0.pb").min() >= 0
    assert load(out / "test_theirs/test_data_set_0/input_0.pb").tolist() == [7, 8, 9]
    assert fx.check(out).counts == {"unchanged": 4}


@pytest.mark.parametrize("where", [".", "inner", ".."])
def test_it_may_not_overlap_path(sources, where):
    with pytest.raises(fx.UsageError, match="overlaps"):
        sources.run(out=sources.path / where)


def test_a_file_that_was_already_there_is_not_replaced(tree, out):
    tree.add("test_a", NEG)
    (out / "test_a").mkdir(parents=True)
    (out / "test_a/model.onnx").write_text("mine")
    assert only(tree.run(out=out)).status == "failed"
    assert [(path.name, path.read_text()) for path in (out / "test_a").iterdir()] == [("model.onnx", "mine")]


def test_nothing_is_written_through_a_link(tree, out, tmp_path):
    tree.add("ops/test_a", NEG)
    out.mkdir()
    (tmp_path / "elsewhere").mkdir()
    symlink(tmp_path / "elsewhere", out / "ops")
    assert only(tree.run(out=out)).status == "failed"
    assert not list((tmp_path / "elsewhere").iterdir())


def test_damage_there_is_reported(sources, out):
    sources.run(out=out)
    (out / "test_own/model.onnx.data").unlink()
    shutil.rmtree(out / "g/test_2")
    assert {name for name, status in statuses(fx.check(out)).items() if status == "stale"} == {
        "test_own",
        "g/test_2",
    }
    assert "--out" in fx.run(out)["test_own"].message
    assert sources.run(out=out).ok
    assert fx.check(out).ok


def test_refresh_works_there(tree, out, monkeypatch):
    use_wobbly(tree)
    tree.add("test_a", NEG, "[inputs.values]\nx = { value = [[1, 2, 3], [4, 5, 6]] }")
    tree.run(out=out)
    assert only(fx.check(out)).status == "skipped"
    (out / "pipeline.toml").write_text(f"plugins = [{str(tree.path / 'wobbly.py')!r}]")
    monkeypatch.setenv("WOBBLE", "2")
    result = only(fx.refresh(out))
    assert result.status == "refreshed", result.message
    assert load(out / "test_a/test_data_set_0/output_0.pb")[0].tolist() == [-2, -4, -6]
    assert only(fx.check(out)).status == only(tree.run(out=out)).status == "unchanged"


@pytest.mark.parametrize("kind", ["the same bytes", "another name", "built in place"])
def test_a_case_that_was_already_there_is_not_taken_over(tree, out, kind):
    tree.add("test_a", NEG)
    shutil.copytree(tree.path, out)
    if kind == "another name":
        (out / "test_a/model.onnx").rename(out / "test_a/net.onnx")
    elif kind == "built in place":
        fx.run(out)
    before = stamps(out)
    assert "was not built with --out" in only(tree.run(out=out)).message
    assert stamps(out) == before
