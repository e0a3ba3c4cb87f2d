"""An engine that is a program."""

import json
import shlex
import sys
import time
from pathlib import Path

import psutil
import pytest

import onnx_fixtures as fx
from samples import ADD, NEG, dense, only

# It negates its input without any library: the sign is the top bit of each float at the end of the file.
ENGINE = """
import json, os, pathlib, sys, time

fault, model, inputs, outputs = sys.argv[1], *map(pathlib.Path, sys.argv[2:])
seen = {"model": os.listdir(model.parent), "inputs": os.listdir(inputs), "outputs": os.listdir(outputs)}
pathlib.Path("seen.json").write_text(json.dumps(seen | {"pid": os.getpid()}))
data = bytearray((inputs / "input_0.pb").read_bytes())
if fault != "copy":
    for index in range(len(data) - 21, len(data), 4):
        data[index] ^= 0x80
if fault in ("1", "77"):
    print(*(f"line {number}" for number in range(5000)), "no \\x1b[31mkernel", sep="\\n", file=sys.stderr)
    sys.exit(int(fault))
if fault == "abort":
    os.abort()
if fault in ("sleep", "hog"):
    print("stuck in a kernel", file=sys.stderr, flush=True)
    held = b"x" * (700 * 2**20 if fault == "hog" else 1)
    time.sleep(600)
if fault != "silent":
    (outputs / "output_0.pb").write_bytes(b"\\xff\\xff" if fault == "garbage" else data)
"""
PYTHON = shlex.quote(Path(sys.executable).as_posix())


def command(fault="none"):
    return f"{PYTHON} 'my engine.py' {fault} {{model}} {{inputs}} {{outputs}}"


@pytest.fixture
def built(tree, monkeypatch):
    tree.add("test_neg", NEG)
    tree.write("my engine.py", ENGINE)
    assert tree.run().ok
    monkeypatch.chdir(tree.path)
    return tree


def seen(tree):
    return json.loads((tree.path / "seen.json").read_text())


def test_a_right_program_passes_and_sees_no_expected_output(built):
    result = only(built.check(command=command()))
    assert (result.status, result.backend) == ("unchanged", "command")
    assert [seen(built)[key] for key in ("model", "inputs", "outputs")] == [
        ["model.onnx"],
        ["input_0.pb"],
        [],
    ]


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("copy", "wrong-values", "6 of 6 elements differ"),
        ("77", "unsupported", "line 4999 | no \x1b[31mkernel"),
        ("1", "error", "exited with status 1: line 4996"),
        ("silent", "error", "wrote no output_0.pb"),
        ("garbage", "error", "wrote a bad file"),
        pytest.param("abort", "crash", "SIGABRT", marks=pytest.mark.posix),
    ],
)
def test_each_way_to_fail_has_its_cause(built, fault, cause, words):
    result = only(built.check(command=command(fault)))
    assert result.cause == cause
    assert words in result.message


@pytest.mark.parametrize(
    ("fault", "limit", "cause"), [("sleep", "timeout = 5", "timeout"), ("hog", "memory = 0.5", "crash")]
)
def test_the_cases_limits_stop_the_program(built, fault, limit, cause):
    built.write("test_neg/case.toml", limit)
    assert only(built.check(command=command(fault))).cause == cause
    for _ in range(100):
        if not is_running(seen(built)["pid"]):
            return
        time.sleep(0.1)
    pytest.fail("the program is still running")


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_gets_every_input_and_the_models_weights(built):
    built.add("test_add", ADD)
    built.add("test_dense", dense(), "[externalize]")
    assert built.run().ok
    built.check(command=command("77"), select="test_add")
    assert sorted(seen(built)["inputs"]) == ["input_0.pb", "input_1.pb"]
    built.check(command=command("77"), select="test_dense")
    assert sorted(seen(built)["model"]) == ["model.onnx", "model.onnx.data"]


def test_a_trees_command_runs_in_its_folder_and_is_the_trees_code(built, tmp_path, monkeypatch):
    built.write("pipeline.toml", f"root = true\nengines.mine.command = {json.dumps(command())}")
    assert built.check(command=command(), tree_code=False).ok
    (built.path / "seen.json").unlink()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fx.UsageError, match="--no-tree-code forbids"):
        built.check(backend="mine", tree_code=False)
    assert not (built.path / "seen.json").exists()
    assert only(built.check(backend="mine")).backend == "mine"
    assert seen(built)


def test_a_recipe_cannot_slip_a_command_past_no_tree_code(built):
    built.write(
        "test_neg/case.toml", f"[record]\nbackend = 'command'\noptions.command = {json.dumps(command())}"
    )
    built.write("test_neg/my engine.py", ENGINE)
    assert "--no-tree-code forbids" in only(built.run(tree_code=False)).message
    assert not list(built.path.rglob("seen.json"))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("./absent {model}", "is missing"),
        ("no-such-program {model}", "on PATH"),
        ("", "is empty"),
        (f"{PYTHON} 'open", "no closing quotation"),
        (f"{PYTHON} {{input}}", "it can have"),
    ],
)
def test_a_command_that_cannot_run_is_misuse(built, template, message):
    with pytest.raises(fx.UsageError, match=message):
        built.check(command=template)


def test_what_a_program_said_before_it_hung_is_in_the_message(built):
    built.write("test_neg/case.toml", "timeout = 8")
    result = only(built.check(command=command("sleep")))
    assert result.cause == "timeout"
    assert result.message.endswith("the program last said: stuck in a kernel")
