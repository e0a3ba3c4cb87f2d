"""A lock or a journal may be damaged, newer, or come from anyone."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import onnx_fixtures as fx
from samples import NEG, SCRIPT, lock_of, only, stamps, symlink


@pytest.fixture
def built(tree):
    folder = tree.add("test_a", NEG)
    tree.run()
    return folder


@pytest.fixture
def precious(tmp_path):
    path = tmp_path / "precious.txt"
    path.write_text("mine")
    return path


def test_the_lock_holds_true_hashes_and_the_backend(built):
    import onnxruntime

    lock = lock_of(built)
    hashes = {name: sha for name, sha in (lock["sources"] | lock["files"]).items() if sha}
    files = {
        p.relative_to(built).as_posix(): p for p in built.rglob("*") if p.is_file() and p.name != "case.lock"
    }
    assert hashes == {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    assert lock["recorded"]["backend"]["version"] == onnxruntime.__version__


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("<<<<<<< HEAD", "damaged"),
        ("", "damaged"),
        ('{"format": 1, "files": 3}', "damaged"),
        ('{"format": 2, "files": 3}', "upgrade"),
    ],
)
def test_a_lock_that_cannot_be_read_says_so_and_loses_nothing(tree, built, content, words):
    tree.write("test_a/case.lock", content)
    before = tree.snapshot()
    for report in tree.run(), tree.run(force=True), tree.check(), tree.refresh():
        assert only(report).status == "failed"
        assert words in only(report).message
    assert tree.snapshot() == before


def test_a_lock_with_windows_line_ends_is_the_same_lock(tree, built):
    tree.write(
        "test_a/case.lock", (built / "case.lock").read_text().replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert only(tree.run()).status == only(tree.check()).status == "unchanged"


@pytest.mark.parametrize("name", ["../../precious.txt", "{absolute}", "link/precious.txt"])
def test_a_lock_cannot_remove_a_file_outside_its_case(tree, built, precious, name):
    if name.startswith("link"):
        symlink(precious.parent, built / "link")
    lock = lock_of(built)
    lock["files"][name.format(absolute=precious)] = hashlib.sha256(b"mine").hexdigest()
    tree.write("test_a/case.lock", json.dumps(lock))
    assert only(tree.run(force=True)).status == "failed"
    assert precious.read_text() == "mine"


def test_a_groups_lock_cannot_remove_another_case(tree, built):
    folder = tree.add("g", recipe="[matrix]\nsize = [2]", files={"model.py": SCRIPT})
    tree.run()
    lock = lock_of(folder)
    lock["members"]["children"].append("../test_a")
    tree.write("g/case.lock", json.dumps(lock))
    before = tree.snapshot()
    assert tree.run()["g"].status == "failed"
    assert tree.snapshot() == before


@pytest.mark.parametrize("change", [["../../precious.txt", None], ["stolen", "../../precious.txt"]])
def test_a_journal_cannot_reach_outside_its_case(tree, built, precious, change):
    journal = [[*change, hashlib.sha256(b"mine").hexdigest()], ["case.lock", ".onnx-fixtures-lock", None]]
    tree.write("test_a/.onnx-fixtures-journal", json.dumps(journal))
    tree.run()
    assert precious.read_text() == "mine"
    assert not (built / "stolen").exists()


def test_nothing_is_written_through_a_linked_data_set(tree, tmp_path):
    folder = tree.add("test_a", NEG)
    (tmp_path / "elsewhere").mkdir()
    symlink(tmp_path / "elsewhere", folder / "test_data_set_0")
    assert "link" in only(tree.run()).message
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_tree_stored_in_format_1_is_still_up_to_date(tmp_path):
    """tests/stored/format-1 was built by the first release. Never rebuild it."""
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path / "tree")
    before = stamps(tmp_path / "tree")
    for command in fx.run, fx.check, fx.refresh:
        assert command(tmp_path / "tree").counts == {"unchanged": 5}
    assert stamps(tmp_path / "tree") == before
