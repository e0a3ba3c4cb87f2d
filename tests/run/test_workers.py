"""A worker inherits nothing from the calling program or the case before, and never outlives its owner."""

import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import onnx
import psutil
import pytest

from onnx_fixtures.testing import Tree
from samples import NEG, SCRIPT, only, statuses

# The model of a script that has set `number` first.
HOLDS_A_NUMBER = """
import onnx

def build():
    header = '<ir_version: 8, opset_import: ["": 17]>'
    graph = "g (double[1] x) => (double[1] y) <double w = {%r}> { y = Mul(x, w) }" % float(number)
    return onnx.parser.parse_model(header + graph)
"""


@pytest.fixture(params=[pytest.param("template", marks=pytest.mark.linux), "spawn"])
def either_start(request, monkeypatch):
    """Linux forks workers from a template. It can also start them as the other systems do."""
    monkeypatch.setenv("ONNX_FIXTURES_START", request.param)


def number_in(folder):
    return onnx.numpy_helper.to_array(onnx.load(folder / "model.onnx").graph.initializer[0]).item()


def run_program(folder, source):
    """Run a user's program, which has no `__main__` guard. It gives what that printed."""
    (folder / "program.py").write_text(textwrap.dedent(source))
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_program_runs_once_and_lends_its_search_path_but_not_its_state(tree, tmp_path, either_start):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/shared.py").write_text("import threading\nlock = threading.Lock()\nnumber = 3")
    script = "import shared\nassert shared.lock.acquire(blocking=False)\nnumber = shared.number"
    folder = tree.add("test_a", files={"model.py": script + HOLDS_A_NUMBER})
    program = """
        import sys
        print("started")
        sys.path.insert(0, "lib")
        import onnx_fixtures as fx, shared
        shared.lock.acquire()
        shared.number = 4
        print(fx.run("tree").counts)
    """
    assert run_program(tmp_path, program).splitlines() == ["started", "{'built': 1}"]
    assert number_in(folder) == 3


def test_a_thread_that_is_inside_numpy_does_not_stop_a_run(tree, tmp_path):
    script = "import numpy as np\nnumber = (np.ones((300, 300)) @ np.ones((300, 300)))[0, 0]"
    folder = tree.add("test_a", files={"model.py": script + HOLDS_A_NUMBER})
    program = """
        import os, threading
        os.environ["OPENBLAS_NUM_THREADS"] = "2"
        import numpy as np, onnx_fixtures as fx

        def multiply():
            while True:
                np.ones((200, 200)) @ np.ones((200, 200))
                is_busy.set()

        is_busy = threading.Event()
        threading.Thread(target=multiply, daemon=True).start()
        is_busy.wait()
        os._exit(not fx.run("tree").ok)
    """
    run_program(tmp_path, program)
    assert number_in(folder) == 300


def test_what_one_script_changes_does_not_reach_the_next(tree, either_start):
    script = textwrap.dedent("""
        import os, numpy as np
        number = hasattr(np, "mark") + ("MARK" in os.environ) + (np.geterr()["over"] == "raise")
        np.mark = os.environ["MARK"] = "set"
        np.seterr(over="raise")
    """)
    folders = [tree.add(name, files={"model.py": script + HOLDS_A_NUMBER}) for name in ("test_a", "test_b")]
    assert tree.run(jobs=1).ok
    assert [number_in(folder) for folder in folders] == [0, 0]


def test_the_command_and_the_api_write_the_same_bytes(tmp_path, cli, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    script = "import numpy as np\nv = np.random.rand(500_000)\nnumber = v @ v + hash('a') % 97"
    trees = Tree(tmp_path / "command"), Tree(tmp_path / "api")
    for tree in trees:
        tree.add("test_a", files={"model.py": script + HOLDS_A_NUMBER})
    assert cli("run", trees[0].path).returncode == 0
    assert trees[1].run().ok
    assert trees[0].snapshot() == trees[1].snapshot()


def test_a_later_run_sees_the_callers_new_environment(tree, monkeypatch):
    script = "import os\nnumber = int(os.environ['NUMBER'])"
    folder = tree.add("test_a", files={"model.py": script + HOLDS_A_NUMBER})
    for number in 2, 3:
        monkeypatch.setenv("NUMBER", str(number))
        assert tree.run(force=True).ok
        assert number_in(folder) == number


def test_a_crash_a_hang_and_a_memory_hog_each_fail_one_case(tree, either_start):
    hog = "import time; hog = b'x' * 2**30; time.sleep(300)"
    tree.add("test_crash", files={"model.py": "import os; os.abort()"})
    tree.add("test_hang", recipe="timeout = 1", files={"model.py": "while True: pass"})
    tree.add("test_hog", recipe="memory = 0.6", files={"model.py": hog})
    tree.add("test_fine", NEG)
    report = tree.run()
    assert {case.name: (case.status, case.cause) for case in report.cases} == {
        "test_crash": ("failed", "crash"),
        "test_fine": ("built", ""),
        "test_hang": ("failed", "timeout"),
        "test_hog": ("failed", "crash"),
    }
    assert "passed the memory limit of 0.6 GiB" in report["test_hog"].message


# It starts a program, writes down both process ids, and waits.
STARTS_A_PROGRAM = """
import os, subprocess, sys, time
os.chdir(os.path.dirname(__file__))
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
with open("pids.part", "w") as file:
    file.write(f"{os.getpid()} {child.pid}")
os.rename("pids.part", "pids")
time.sleep(300)
"""


def start_a_stuck_run(tree):
    """The command, its worker and the program that the worker started."""
    folder = tree.add("test_stuck", files={"model.py": STARTS_A_PROGRAM})
    command = [sys.executable, "-m", "onnx_fixtures", "run", tree.path, "-j1"]
    owner = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    wait_for((folder / "pids").exists)
    return owner, *(psutil.Process(int(pid)) for pid in (folder / "pids").read_text().split())


def test_killing_the_command_ends_its_worker_and_what_that_started(tree, either_start):
    owner, worker, program = start_a_stuck_run(tree)
    owner.kill()
    owner.communicate()
    wait_for(lambda: has_ended(worker) and has_ended(program))


@pytest.mark.linux
def test_killing_the_template_ends_them_with_no_help_from_the_command(tree, tmp_path, monkeypatch):
    monkeypatch.delenv("ONNX_FIXTURES_START", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # Nobody is left to remove the scratch folder.
    owner, worker, program = start_a_stuck_run(tree)
    template = worker.parent()
    assert template.ppid() == owner.pid
    psutil.Process(owner.pid).suspend()
    try:
        template.kill()
        wait_for(lambda: has_ended(worker) and has_ended(program))
    finally:
        owner.kill()
        owner.communicate()


def test_a_worker_that_dies_as_it_starts_fails_its_cases_with_the_reason(
    tree, tmp_path, monkeypatch, either_start
):
    tree.add("test_a", NEG)
    tree.add("test_b", NEG)
    before = tree.snapshot()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/onnx.py").write_text("raise ImportError('this onnx is broken')")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path / "lib")
        report = tree.run()
    assert statuses(report) == {"test_a": "failed", "test_b": "failed"}
    assert report["test_a"].message == "a worker could not start: ImportError: this onnx is broken"
    assert tree.snapshot() == before
    assert tree.run().counts == {"built": 2}


def test_a_python_that_is_gone_is_no_traceback(tree, tmp_path, monkeypatch, either_start):
    tree.add("test_a", files={"model.py": SCRIPT})
    monkeypatch.setattr(sys, "executable", os.fspath(tmp_path / "gone"))
    assert only(tree.run()).message.startswith("a worker could not start: ")


@pytest.mark.real
def test_a_torch_script_runs_from_a_program_that_has_used_torch(tree, tmp_path):
    """A fork of such a program waits for ever for OpenMP's threads, which it no longer has."""
    script = "import torch\ntorch.set_num_threads(2)\nx = torch.ones(700, 700)\nnumber = (x @ x + x).mean()"
    folders = [
        tree.add(f"test_{name}", recipe="timeout = 200", files={"model.py": script + HOLDS_A_NUMBER})
        for name in "abc"
    ]
    program = """
        import torch, onnx_fixtures as fx
        torch.set_num_threads(2)
        (torch.ones(700, 700) @ torch.ones(700, 700) + 1).mean()
        print(fx.run("tree", jobs=1).counts)
    """
    assert run_program(tmp_path, program) == "{'built': 3}\n"
    np.testing.assert_allclose([number_in(folder) for folder in folders], 701, rtol=1e-5)
