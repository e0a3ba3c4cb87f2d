"""`hunt` on an engine with planted faults. The filters keep it to a few operators."""

import json

import pytest

import onnx_fixtures as fx
from onnx_fixtures_plugins.commands.hunt.rounds import Hunt

pytestmark = pytest.mark.usefixtures("two_rounds")


@pytest.fixture
def two_rounds(monkeypatch):
    """A hunt ends after a round of operator cases and one of graphs, however slow the machine is."""
    usual = Hunt._round

    def go(self, inquiry):
        usual(self, inquiry, "onnx:ops", self._next_operator_cases(self._operators(), 30))
        usual(self, inquiry, "onnx:graphs", self._next_graphs(inquiry, 8))

    monkeypatch.setattr(Hunt, "go", go)


def test_it_finds_a_bug_without_a_tree_and_later_says_that_it_is_fixed(find, out, run_alone):
    first = find("hunt", "--op", "Elu", faults="alpha")
    assert (first.status, list(first.titles)) == (1, ["Elu ignores `alpha`"])
    (bug,) = first.bugs
    assert {entry.name for entry in out.iterdir()} == {bug["folder"], "bugs.json", "index.html"}
    assert run_alone(out / bug["folder"], "alpha").returncode == 1

    second = find("hunt", "--op", "Elu", faults="alpha")
    assert [(one["id"], one["status"]) for one in second.bugs] == [(bug["id"], "old")]
    assert second.bugs[0]["count"] > bug["count"] and second.tried > first.tried
    assert all(second.progress[stream] > count for stream, count in first.progress.items())

    third = find("hunt", "--op", "Elu")
    assert (third.status, [one["status"] for one in third.bugs]) == (0, ["fixed"])


def test_shards_try_other_operators_and_their_folders_merge(find, tmp_path):
    folders, filters = [tmp_path / "one", tmp_path / "two"], ["--op", "Elu", "--op", "LeakyRelu"]
    shards = [
        find("hunt", *filters, "--shard", f"{number}/2", faults="alpha", out=folder)
        for number, folder in enumerate(folders, 1)
    ]
    merged = find("hunt", "--merge", folders[0], "--merge", folders[1], faults="alpha")
    (bug,) = merged.bugs
    assert bug["operators"] == ["Elu", "LeakyRelu"]
    assert bug["count"] == sum(shard.bugs[0]["count"] for shard in shards)
    assert merged.tried == sum(shard.tried for shard in shards)


def test_a_plugins_executor_runs_the_jobs(find, tmp_path):
    (tmp_path / "far.py").write_text(
        "import pickle, onnx_fixtures as fx\n"
        "def execute(execution):\n"
        "    open('used', 'w').close()\n"
        "    return (pickle.loads(pickle.dumps(job)).run() for job in execution.jobs)\n"
        "@fx.hookimpl\n"
        "def onnx_fixtures_executors():\n"
        "    yield fx.Executor('far', execute)\n"
    )
    found = find("hunt", "--op", "Elu", "--plugin", "far.py", "--executor", "far", faults="alpha")
    assert list(found.titles) == ["Elu ignores `alpha`"] and (tmp_path / "used").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shard", "3/2"], "no shard 3/2"),
        (["--op", "Elo"], "no such operator"),
        (["--executor", "rey"], "ray"),
        (["--merge", "."], "no folder that triage or hunt made"),
        (["--known", "absent.toml"], "absent.toml is missing"),
    ],
)
def test_misuse_is_refused_before_any_case_runs(find, out, flags, message):
    found = find("hunt", *flags)
    assert (found.status, message in found.output, out.exists()) == (2, True, False)


def test_the_suite_lists_each_operator_that_a_hunt_takes(find, monkeypatch):
    taken = []

    def go(self, inquiry):
        taken.extend(self._operators())
        for name in taken:
            next(self._suites.members("onnx:ops", fx.Selection(operators=(name,))), None)

    monkeypatch.setattr(Hunt, "go", go)
    assert find("hunt").status != 2
    assert {"Conv", "TreeEnsemble"} <= set(taken) and "SimplifiedLayerNormalization" not in taken


def test_an_error_midway_loses_no_bug(find, out, monkeypatch):
    def fail(*arguments):
        raise fx.UsageError("the engine's licence ran out")

    monkeypatch.setattr(Hunt, "_next_graphs", fail)
    stopped = find("hunt", "--op", "Elu", faults="alpha")
    assert stopped.status == 2 and "licence ran out" in stopped.output
    assert [bug["title"] for bug in json.loads((out / "bugs.json").read_text())["bugs"]] == [
        "Elu ignores `alpha`"
    ]
