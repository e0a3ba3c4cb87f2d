"""Locks, open files, names and paths, which each system treats in its own way."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import onnx_fixtures as fx
from onnx_fixtures._os import locks, paths
from samples import NEG, SCRIPT, dense, load, lock_of, only, statuses, use_plugin

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="tests Windows itself")

HOLDS_A_LOCK = """
import sys
from onnx_fixtures._os import locks

with locks.locked(sys.argv[1], write=sys.argv[2] == "write"):
    print("held", flush=True)
    sys.stdin.read()
"""

WRITES_A_FILE = """
import os
import onnx_fixtures as fx

@fx.hookimpl
def onnx_fixtures_stages():
    yield fx.Stage("note", lambda ctx, options: ctx.write(os.environ["NAME"], b"text"), always=True)
"""


def can_lock(folder, *, write):
    try:
        with locks.locked(str(folder), write=write, wait=False):
            return True
    except BlockingIOError:
        return False


@pytest.mark.parametrize("purpose", ["read", "write"])
def test_a_lock_admits_only_readers_beside_readers_and_dies_with_its_holder(tmp_path, purpose):
    (folder := tmp_path / "case").mkdir()
    command = [sys.executable, "-c", HOLDS_A_LOCK, folder, purpose]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "held\n"
        assert can_lock(folder, write=False) == (purpose == "read")
        assert not can_lock(folder, write=True)
        assert can_lock(tmp_path, write=True)
        holder.kill()
    with locks.locked(str(folder), write=True):
        assert not list(folder.iterdir())


def test_a_lock_file_has_only_forward_slashes_and_line_feeds(tree):
    tree.write("pipeline.toml", "root = true\ninputs.values.x.file = 'data\\x.npy'")
    tree.write("data/x.npy", np.float32([1, 2, 3]))
    tree.write("lib/scripts/neg.py", "import helper\n" + SCRIPT)
    tree.write("lib/scripts/helper.py", "")
    tree.write("lib/notes/a.txt", "")
    recipe = "[model]\nsource = '..\\..\\lib\\scripts\\neg.py'\ndepends = ['../../lib/notes/*.txt']"
    folder = tree.add("deep/test_a", recipe=recipe)
    assert only(tree.run()).name == "deep/test_a"
    assert sorted(lock_of(folder)["sources"]) == [
        "../../data/x.npy",
        "../../lib/notes/a.txt",
        "../../lib/scripts/helper.py",
        "../../lib/scripts/neg.py",
    ]
    assert not set(b"\\\r") & set((folder / "case.lock").read_bytes())


def test_names_that_the_consoles_encoding_lacks_are_escaped_there_and_whole_in_reports(tree, cli, tmp_path):
    tree.add("test_模型", dense(), "[externalize]")
    report = tmp_path / "report.json"
    done = cli("run", tree.path, "--json", report, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0
    assert r"test_\u6a21\u578b" in done.stdout
    assert json.loads(report.read_bytes())["cases"][0]["name"] == "test_模型"
    assert only(tree.check()).status == "unchanged"


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(tree):
    script = tree.add("test_a", files={"model.py": SCRIPT}) / "model.py"
    tree.run()
    tree.run()
    before = script.stat()
    with open(script, "r+b") as file:
        file.write(SCRIPT.replace("Neg", "Abs").encode())
    os.utime(script, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert only(tree.run()).status == "built"


def test_a_path_past_the_limit_of_windows_fails_its_case_and_says_what_to_do(tree, monkeypatch):
    for name in "test_short", "test_" + "x" * 20, "y" * 70 + "/test_hidden":
        tree.add(name, NEG)
    monkeypatch.setattr(paths, "longest_path", lambda: len(str(tree.path)) + 60)
    report = tree.run()
    assert statuses(report) == {"test_short": "built", "test_" + "x" * 20: "failed", "y" * 70: "failed"}
    assert all("LongPathsEnabled" in case.message for case in report.cases if not case.ok)


def test_a_long_path_works_where_the_system_allows_it(tree):
    if paths.longest_path():
        pytest.skip("long paths are turned off")
    tree.add("/".join(["folder_" * 12] * 3) + "/test_a", dense(), "[externalize]")
    assert only(tree.run()).status == "built"
    assert only(tree.check()).status == "unchanged"


@on_windows
def test_wildcards_are_expanded_in_paths_and_not_in_flags(tree, cli):
    for name in "test_a1", "test_a2", "test_b1", "test_[a]1":
        tree.add(name, NEG)

    def names(*arguments, report):
        done = cli(*arguments, "--json", report, cwd=tree.path)
        assert done.returncode == 0, done.stdout + done.stderr
        cases = json.loads((tree.path / report).read_text())["cases"]
        return sorted(os.path.basename(case["path"]) for case in cases)

    assert names("run", "test_a*", report="part1.json") == ["test_a1", "test_a2"]
    assert names("run", "test_[a]1", report="part2.json") == ["test_[a]1"]
    assert names("merge", "part*.json", report="all.json") == ["test_[a]1", "test_a1", "test_a2"]
    assert names("run", ".", "-k", "test_?1", report="chosen.json") == ["test_a1", "test_b1"]


@on_windows
@pytest.mark.parametrize("name", ["nul", "Aux.txt", "com1.tar.gz", "a:b", "what?", "dot."])
def test_a_name_that_windows_reserves_is_refused(tree, monkeypatch, name):
    use_plugin(tree, WRITES_A_FILE)
    tree.add("test_a", NEG)
    before = tree.snapshot()
    monkeypatch.setenv("NAME", name)
    assert "Windows does not allow" in only(tree.run()).message
    assert tree.snapshot() == before


def test_a_name_that_only_resembles_a_device_is_written(tree, monkeypatch):
    use_plugin(tree, WRITES_A_FILE)
    folder = tree.add("test_a", NEG)
    monkeypatch.setenv("NAME", "console.aux")
    assert tree.run().ok
    assert (folder / "console.aux").read_bytes() == b"text"


@on_windows
def test_a_file_that_another_program_holds_open_stops_the_case_before_any_change(tree):
    folder = tree.add("test_a", NEG, "inputs.values.x.value = 1")
    tree.run()
    tree.write("test_a/case.toml", "inputs.values.x.value = 2")
    before, output = tree.snapshot(), folder / "test_data_set_0/output_0.pb"
    with open(output, "rb"):
        message = only(tree.run()).message
    assert "output_0.pb" in message and "open in another program" in message
    assert tree.snapshot() == before
    assert tree.run().ok
    assert (load(output) == -2).all()


def test_weights_that_the_engine_had_mapped_are_replaced(tree):
    folder = tree.add("test_a", dense(), "[externalize]")
    tree.run()
    for recipe in "[externalize]\nfiles = 'per-tensor'", "[externalize]", "[externalize]\nalign = 64":
        tree.write("test_a/case.toml", recipe)
        assert only(tree.run()).status == "built"
    assert only(tree.check()).status == "unchanged"
    assert fx.Case(folder).data_sets[0].outputs
    shutil.rmtree(folder)  # Windows would refuse if a worker still held a file.
