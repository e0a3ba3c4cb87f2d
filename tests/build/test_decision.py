"""What must be rebuilt, and why, asked of the pure functions with no disk."""

import pytest
from msgspec.structs import replace

from onnx_fixtures._build.decision import Action, Observed, decide, why_stale
from onnx_fixtures._tree.lock import Group, Lock, StageEntry, Standalone

INPUT, OUTPUT = "test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb"
LOCK = Lock(
    1,
    stages={
        "model": StageEntry("m", "model-print", sources=["model.py", "model.onnxtxt"], files=["model.onnx"]),
        "inputs": StageEntry(
            "i", "inputs-print", sources=["a.npy"], globs={"*.npy": ["a.npy"]}, files=[INPUT]
        ),
        "record": StageEntry("r", "record-print", files=[OUTPUT]),
    },
    sources={"model.py": "script", "model.onnxtxt": None, "a.npy": "array"},
    files={"model.onnx": "1", INPUT: "2", OUTPUT: "3"},
    data_sets=["test_data_set_0"],
)
AS_BUILT = Observed(
    settings={"model": "m", "inputs": "i", "record": "r"},
    sources=LOCK.sources,
    matches={"*.npy": ["a.npy"]},
    damage={},
    supplied_data=[],
    data_sets=["test_data_set_0"],
)


def now(**changes):
    if "sources" in changes:
        changes["sources"] = LOCK.sources | changes["sources"]
    return AS_BUILT._replace(**changes)


@pytest.mark.parametrize(
    ("observed", "reasons"),
    [
        (now(), []),
        (now(sources={"model.py": "other"}), ["model.py changed"]),
        (now(sources={"model.py": None}), ["model.py is missing"]),
        (now(sources={"model.onnxtxt": "text"}), ["model.onnxtxt is new"]),
        (now(matches={"*.npy": ["a.npy", "b.npy"]}), ["*.npy matches other files"]),
        (now(damage={INPUT: "edited", OUTPUT: "missing"}), [f"{INPUT} was edited", f"{OUTPUT} is missing"]),
        (now(settings={"model": "m", "inputs": "j", "record": "r"}), ["[inputs] or its plugin changed"]),
        (now(settings={"model": "m", "inputs": "i"}), ["the record stage no longer applies"]),
        (now(settings={**AS_BUILT.settings, "mine": "x"}), ["the mine stage has not run"]),
        (now(data_sets=["test_data_set_0", "mine"]), ["mine is new"]),
        (
            now(supplied_data=["config.txt"], sources={"config.txt": "c"}),
            ["config.txt is new, changed or gone"],
        ),
        (now(carried=Standalone(timeout=5)), ["the recipe changed"]),
        (now(knows_sources=False), ["its sources have not been compared on this machine"]),
        (now(has_recipe=False, knows_sources=False, settings={}), []),
        (now(has_recipe=False, damage={INPUT: "missing"}), [f"{INPUT} is missing"]),
        (now(is_half_published=True), ["it is half-published, because a run was interrupted"]),
    ],
)
def test_why_a_case_is_stale(observed, reasons):
    assert why_stale(LOCK, observed) == reasons


@pytest.mark.parametrize("lock", [None, Lock(1, members=Group(["test_a"]))])
def test_a_case_needs_a_lock_of_its_own(lock):
    assert why_stale(lock, now()) == ["it is not built yet"]


def test_a_built_file_without_a_hash_is_not_vouched_for():
    lock = replace(LOCK, files={"model.onnx": "1", INPUT: "2"})
    assert why_stale(lock, now()) == [f"case.lock has no hash of {OUTPUT}"]
    assert decide("record", lock, now(), "record-print", "") is Action.MEND


@pytest.mark.parametrize(
    ("observed", "fingerprint", "supplied", "action"),
    [
        (now(), "inputs-print", "", Action.KEEP),
        (now(sources={"model.py": "other"}, damage={OUTPUT: "edited"}), "inputs-print", "", Action.KEEP),
        (now(), "after another model", "", Action.RUN),
        (now(sources={"a.npy": "other"}), "inputs-print", "", Action.RUN),
        (now(matches={"*.npy": []}), "inputs-print", "", Action.RUN),
        (now(damage={INPUT: "missing"}), "inputs-print", "", Action.MEND),
        (now(), "inputs-print", "a new data set", Action.MEND),
        (now(damage={INPUT: "missing"}, sources={"a.npy": "other"}), "inputs-print", "", Action.RUN),
        (now(knows_sources=False), "inputs-print", "", Action.COMPARE),
        (now(knows_sources=False, damage={INPUT: "missing"}), "inputs-print", "", Action.RUN),
    ],
)
def test_what_to_do_about_a_stage(observed, fingerprint, supplied, action):
    assert decide("inputs", LOCK, observed, fingerprint, supplied) is action


def test_a_stage_that_never_ran_runs():
    assert decide("mine", LOCK, now(), "", "") is Action.RUN
    assert decide("model", None, now(), "model-print", "") is Action.RUN


def test_a_file_that_a_later_stage_replaced_does_not_count_as_damage():
    entry = StageEntry("m", "model-print", files=["model.onnx"], overwritten=["model.onnx"])
    lock = replace(LOCK, stages=LOCK.stages | {"model": entry})
    assert decide("model", lock, now(damage={"model.onnx": "missing"}), "model-print", "") is Action.KEEP
