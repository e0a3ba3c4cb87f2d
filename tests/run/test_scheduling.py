import os
import subprocess
import sys

import pytest

from onnx_fixtures._os import machine
from samples import NEG, SCRIPT, dense, pb, use_plugin

LOGGER = """
import os, time
import onnx_fixtures as fx

def log(ctx, options):
    for event in "start", "end":
        with open(os.environ["LOG"], "a") as file:
            file.write(f"{event} {ctx.name}\\n")
        time.sleep(0.3 if ctx.name.startswith("test_slow") and event == "start" else 0)

@fx.hookimpl
def onnx_fixtures_stages():
    yield fx.Stage("log", log, needs=("model",), always=True)
"""


def logged(tree, monkeypatch, tmp_path, **options):
    monkeypatch.setenv("LOG", str(log := tmp_path / "log"))
    log.write_text("")
    assert tree.run(**options).ok
    return log.read_text().splitlines()


def test_long_cases_start_first(tree, monkeypatch, tmp_path):
    use_plugin(tree, LOGGER)
    tree.add("test_a", NEG)
    tree.add("test_slow", NEG)
    tree.add("test_z_large", dense())
    assert logged(tree, monkeypatch, tmp_path, jobs=1)[0] == "start test_z_large"
    assert logged(tree, monkeypatch, tmp_path, jobs=1, force=True)[0] == "start test_slow"


def test_large_cases_do_not_run_side_by_side_beyond_the_memory(tree, monkeypatch, tmp_path):
    use_plugin(tree, LOGGER)
    for name in "test_slow_a", "test_slow_b":
        tree.add(name, NEG, files={"weights": bytes(10 * 2**20)})
    events = [line.split()[0] for line in logged(tree, monkeypatch, tmp_path, jobs=2)]
    assert events == ["start", "start", "end", "end"]
    monkeypatch.setattr(machine, "free_memory", lambda: 30 * 2**20)
    events = [line.split()[0] for line in logged(tree, monkeypatch, tmp_path, jobs=2, force=True)]
    assert events == ["start", "end", "start", "end"]


ESTIMATES = """
import os, time
import onnx_fixtures as fx

def hold(ctx, options):
    held = b"x" * (300 * 2**20) if "hungry" in ctx.name else b""
    time.sleep(0.5)

def execute(execution):
    for job in execution.jobs:
        with open(os.environ["LOG"], "a") as file:
            file.write(f"{job.name} {job.memory // 2**20}\\n")
        yield job.run()

@fx.hookimpl
def onnx_fixtures_stages():
    yield fx.Stage("hold", hold, needs=("model",), always=True)

@fx.hookimpl
def onnx_fixtures_executors():
    yield fx.Executor("logging", execute)
"""


def test_the_estimate_of_memory_follows_what_a_case_used(tree, monkeypatch, tmp_path):
    def mebibytes():
        lines = logged(tree, monkeypatch, tmp_path, executor="logging", force=True)
        return {name: int(size) for name, size in map(str.split, lines)}

    use_plugin(tree, ESTIMATES)
    tree.add("test_hungry", NEG)
    tree.add("test_modest", NEG, files={"weights": b""})
    os.truncate(weights := tree.path / "test_modest/weights", 2**29)
    assert mebibytes() == {"test_hungry": 0, "test_modest": 1024}
    measured = mebibytes()
    assert 300 < measured["test_hungry"] < 800
    assert 0 < measured["test_modest"] < 300
    os.truncate(weights, 2**30)
    assert mebibytes()["test_modest"] > 1024


@pytest.mark.linux
def test_the_default_worker_count_follows_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert machine.cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def watch(*arguments):
    """The modules that a command imports, and the files that it opens, in a process of its own."""
    program = """if True:
        import atexit, sys
        opened = []
        sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
        atexit.register(lambda: print(*sys.modules, *opened, sep="\\n", file=sys.stderr))
        from onnx_fixtures._cli.main import main
        main()
    """
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    return set(done.stderr.splitlines())


HEAVY = {"numpy", "onnx", "onnxruntime", "PIL", "rich", "jinja2", "ray", "psutil"}


def test_help_imports_nothing_heavy():
    assert not watch("--help") & set(HEAVY)


def test_a_run_with_nothing_to_do_imports_nothing_heavy_and_reads_no_weights(tree, tmp_path):
    import numpy as np

    tree.add("test_own", dense(), "[externalize]")
    tree.add("g", recipe="[matrix]\nsize = [2]", files={"model.py": SCRIPT})
    ones = np.ones((2, 3), "f")
    tree.add("test_foreign", NEG, files={"s/input_0.pb": pb(ones), "s/output_0.pb": pb(-ones)})
    for out in (), ("--out", tmp_path / "out"):
        watch("run", tree.path, *out)
        seen = watch("run", tree.path, *out, "--json", tmp_path / "report.json")
        assert not seen & HEAVY
        assert [name for name in seen if name.endswith("pipeline.toml")]
        opened = [name for name in seen if not name.startswith("onnx_fixtures")]
        assert not [name for name in opened if name.endswith((".data", ".onnx", ".pb"))]


def test_telemetry_is_off_unless_the_user_says_otherwise():
    program = "import os, onnx_fixtures; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    for setting, expected in ({}, "1\n"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0\n"):
        output = subprocess.check_output(
            [sys.executable, "-c", program], env=environment | setting, text=True
        )
        assert output == expected
