"""A real cluster of two nodes. `make test-ray` gives these tests a network of loopback alone."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from onnx_fixtures.testing import Tree
from samples import SCRIPT, dense

pytestmark = pytest.mark.ray

# The first time, it says where it runs and waits. Run again, it goes through.
NEG_IS_ABS = """
import onnx_fixtures as fx

def load(ctx, options):
    from onnx.reference import ReferenceEvaluator
    model = ctx.model.load()
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Neg", "Abs")
    return fx.Session(lambda inputs: ReferenceEvaluator(model).run(None, dict(inputs)), "1")

@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("mine", load)
"""
STALLS_ONCE = """
import os, time
if not os.path.exists({0!r}):
    with open({0!r} + ".part", "w") as file:
        file.write(str(os.getpid()))
    os.rename(file.name, {0!r})
    time.sleep(300)
"""


@pytest.fixture(scope="module")
def cluster():
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        pytest.fail("Ray looks up outside addresses; run these tests with `make test-ray`")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 100 * 2**20}
    nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    nodes.add_workers = lambda **more: nodes.add_node(num_cpus=2, **small, **more)
    yield nodes
    nodes.shutdown()


@pytest.fixture
def node(cluster):
    added = cluster.add_workers()
    yield added
    # Ray would count a killed node as alive for some seconds, which the next test would see.
    for each in list(cluster.worker_nodes):
        cluster.remove_node(each, allow_graceful=True)


def start(cluster, tree, report, executor="ray", **variables):
    arguments = ["run", tree.path, "--executor", executor, "--json", report]
    return subprocess.Popen(
        [sys.executable, "-m", "onnx_fixtures", *arguments],
        env=os.environ | {"RAY_ADDRESS": cluster.address, **variables},
        stdout=subprocess.DEVNULL,
    )


def results(process, report):
    process.wait(240)
    return {case["name"]: case for case in json.loads(report.read_text())["cases"]}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def fill(tree):
    for number in range(10):
        tree.add(f"test_{number}", dense(number), "[externalize]\n[inputs]\nsets = 2")
    tree.add("g", recipe="[matrix]\nsize = [2, 3]", files={"model.py": SCRIPT})
    tree.add("test_crash", files={"model.py": "import os; os.abort()"})
    tree.add("test_hang", recipe="timeout = 3", files={"model.py": "while True: pass"})
    return tree


def test_the_same_bytes_timeouts_and_isolation_as_a_local_run(cluster, node, tmp_path):
    local, remote = fill(Tree(tmp_path / "local")), fill(Tree(tmp_path / "remote"))
    expected = {case.name: (case.status, case.message) for case in local.run().cases}
    found = results(start(cluster, remote, tmp_path / "r.json"), tmp_path / "r.json")
    assert {name: (case["status"], case["message"]) for name, case in found.items()} == expected
    assert sorted(status for status, _ in expected.values()) == ["built"] * 12 + ["failed"] * 2
    assert remote.snapshot() == local.snapshot()


def test_a_hunt_finds_its_bug_on_a_cluster(cluster, node, tmp_path):
    (tmp_path / "mine.py").write_text(NEG_IS_ABS)
    flags = "--plugin mine.py --backend mine --op Neg --type float32 --budget 20 --executor ray --out bugs"
    done = subprocess.run(
        [sys.executable, "-m", "onnx_fixtures", "hunt", *flags.split()],
        cwd=tmp_path,
        env=os.environ | {"RAY_ADDRESS": cluster.address},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    bugs = json.loads((tmp_path / "bugs/bugs.json").read_text())["bugs"]
    assert [(bug["operators"], bug["cause"]) for bug in bugs] == [(["Neg"], "wrong-values")], done.stderr


def test_a_lost_nodes_case_runs_again_elsewhere(cluster, node, tree, tmp_path):
    mark = tmp_path / "mark"
    tree.add("test_a", files={"model.py": STALLS_ONCE.format(str(mark)) + SCRIPT})
    process = start(cluster, tree, tmp_path / "r.json")
    wait_for(mark.exists)
    cluster.add_workers()
    cluster.remove_node(node, allow_graceful=False)
    assert results(process, tmp_path / "r.json")["test_a"]["status"] == "built"
    assert tree.check().ok


def test_progress_names_the_case_and_its_stage(cluster, node, tree, monkeypatch, tmp_path):
    from onnx_fixtures._recipes.settings import Settings
    from onnx_fixtures._run.session import Display, RunSession

    heard, display = tmp_path / "heard", Display()
    display.worker = lambda name, doing: doing == "test_a: model" and heard.touch()
    waits = f"import os, time\nwhile not os.path.exists({str(heard)!r}): time.sleep(0.05)\n"
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    tree.add("test_a", recipe="timeout = 90", files={"model.py": waits + SCRIPT})
    assert RunSession([str(tree.path)], Settings(executor="ray"), display).run().ok


def test_a_run_says_that_it_waits_for_a_node(cluster, node, tree, monkeypatch):
    from onnx_fixtures._recipes.settings import Settings
    from onnx_fixtures._run.session import Display, RunSession

    display = Display()
    display.worker = lambda name, doing: doing.startswith("waiting for a node") and cluster.add_workers()
    cluster.remove_node(node, allow_graceful=True)
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    tree.add("test_a", dense())
    assert RunSession([str(tree.path)], Settings(executor="ray"), display).run().ok


def test_ctrl_c_stops_the_remote_case_and_writes_the_report(cluster, node, tree, tmp_path):
    mark = tmp_path / "mark"
    tree.add("test_a", files={"model.py": STALLS_ONCE.format(str(mark)) + SCRIPT})
    process = start(cluster, tree, tmp_path / "r.json")
    wait_for(mark.exists)
    worker = psutil.Process(int(mark.read_text()))
    process.send_signal(signal.SIGINT)
    assert (results(process, tmp_path / "r.json"), process.returncode) == ({}, 130)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_no_cluster_is_misuse(cluster, tree, cli, tmp_path):
    tree.add("test_a", dense())
    done = cli(
        "run",
        tree.path,
        "--executor",
        "ray",
        env=os.environ | {"RAY_TMPDIR": str(tmp_path), "RAY_ADDRESS": "no such"},
    )
    assert done.returncode == 2
    assert "no Ray cluster answers" in done.stderr


# It notes the GPU that it was given, and then waits until the other case has too.
MEETS_THE_OTHER = """
import os, pathlib, time
pathlib.Path({0!r}, {1!r}).write_text(os.environ["CUDA_VISIBLE_DEVICES"])
while len(os.listdir({0!r})) < 2:
    time.sleep(0.05)
"""


@pytest.mark.parametrize(("gpus", "share", "given"), [(2, "", ["0", "1"]), (1, "0.5", ["0", "0"])])
def test_each_case_gets_a_gpu_or_a_share_of_one(cluster, node, tree, tmp_path, gpus, share, given):
    """Ray only counts the GPUs that a node declares, so none has to exist."""
    cluster.add_workers(num_gpus=gpus)
    (notes := tmp_path / "notes").mkdir()
    for name in "test_a", "test_b":
        tree.add(name, None, "timeout = 90", {"model.py": MEETS_THE_OTHER.format(str(notes), name) + SCRIPT})
    process = start(cluster, tree, tmp_path / "r.json", "ray-gpu", ONNX_FIXTURES_RAY_GPUS=share)
    assert [case["status"] for case in results(process, tmp_path / "r.json").values()] == ["built"] * 2
    assert sorted(note.read_text() for note in notes.iterdir()) == given


@pytest.mark.parametrize(
    ("executor", "share", "words"),
    [
        ("ray-gpu", "", "no node of the Ray cluster has a CPU and the 1 GPU"),
        ("ray-gpu", "1.5", "a whole number"),
        ("ray-gpu", "half", "a whole number"),
        ("ray", "1", "use --executor ray-gpu"),
    ],
)
def test_a_gpu_that_cannot_be_had_is_misuse(cluster, tree, cli, executor, share, words):
    tree.add("test_a", dense())
    variables = {"RAY_ADDRESS": cluster.address, "ONNX_FIXTURES_RAY_GPUS": share}
    done = cli("run", tree.path, "--executor", executor, env=os.environ | variables)
    assert done.returncode == 2
    assert words in done.stderr
