"""Checking a tree against engines other than the one that recorded it."""

import json

import pytest

import onnx_fixtures as fx
from samples import NEG, only, use_plugin

# An engine for Neg that goes wrong in the way that its option says.
FAULTY = """
import dataclasses, os, time
import onnx_fixtures as fx

@dataclasses.dataclass
class Options:
    fault: str = ""
    offset: float = 0.0

def open_session(ctx, options):
    if options.fault == "unsupported":
        raise fx.UnsupportedError("no kernel for Neg")
    if options.fault == "absent":
        import an_engine_that_is_not_installed

    def run(inputs):
        y = options.offset - inputs["x"]
        match options.fault:
            case "error": raise RuntimeError("bad stride")
            case "count": return [y, y]
            case "crash": os.abort()
            case "timeout": time.sleep(600)
            case "wrong-type": return [y.astype("float64")]
            case "wrong-shape": return [y.ravel()]
            case "wrong-values": return [y + 1]
        return [y]

    return fx.Session(run, "7.1")

@fx.hookimpl
def onnx_fixtures_backends():
    yield fx.Backend("faulty", open_session, options=Options)
"""


@pytest.fixture
def built(tree):
    tree.add("test_neg", NEG)
    assert tree.run().ok
    use_plugin(tree, FAULTY)
    return tree


@pytest.mark.parametrize(
    "cause", ["unsupported", "error", "crash", "timeout", "wrong-type", "wrong-shape", "wrong-values"]
)
def test_a_failure_has_its_cause_and_the_models_operators(built, cause):
    if cause == "timeout":
        use_plugin(built, FAULTY, defaults="timeout = 3")
    result = only(built.check(backend="faulty", options={"fault": cause}))
    assert (result.ok, result.cause, result.backend) == (False, cause, "faulty")
    assert (result.operators, result.opset, result.types) == (("Neg",), 21, ("float32",))


def test_a_wrong_number_of_outputs_is_the_engines_error(built):
    assert only(built.check(backend="faulty", options={"fault": "count"})).cause == "error"


def test_each_case_has_a_result_for_each_engine(built, cli, tmp_path):
    flags = "--backend", "faulty", "--backend", "reference", "--option", "offset=0.5"
    done = cli("check", built.path, *flags, "--json", tmp_path / "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert done.returncode == 1
    assert report["engines"] == ["faulty", "reference"]
    assert [(case["backend"], case["status"], case["cause"]) for case in report["cases"]] == [
        ("faulty", "drifted", "wrong-values"),
        ("reference", "unchanged", ""),
    ]
    assert report["cases"][0]["backend_version"] == "7.1"


def test_a_table_gives_an_engine_its_options_and_tolerance(built):
    tables = """
        [engines]
        tight = { backend = "faulty", options.offset = 0.5 }
        loose = { backend = "faulty", options.offset = 0.5, atol = 0.6 }
    """
    use_plugin(built, FAULTY, defaults=tables)
    before = built.snapshot()
    report = built.check(backend=["tight", "loose"])
    assert (report["test_neg", "tight"].ok, report["test_neg", "loose"].ok) == (False, True)
    assert built.check(backend="tight", atol=0.6).ok
    assert not built.check(backend="loose", atol=0.4).ok
    assert built.check(backend=["tight", "loose"], options=["tight.offset=0"]).ok
    assert built.snapshot() == before
    assert built.run().counts == {"unchanged": 1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"backend": "falty"}, "did you mean 'faulty'"),
        ({"backend": ["faulty", "faulty"]}, "given twice"),
        ({"backend": "faulty", "options": ["ofset=1"]}, "offset"),
        ({"backend": "faulty", "options": ["offset"]}, "KEY=VALUE"),
        ({"backend": "faulty", "options": ["fault=absent"]}, "not installed"),
        ({"backend": "faulty", "rtol": float("nan")}, "finite"),
        ({"backend": "faulty", "update_known": True}, "needs a file"),
        ({"options": ["offset=1"]}, "needs an engine"),
    ],
)
def test_misuse_stops_the_check(built, flags, message):
    with pytest.raises(fx.UsageError, match=message):
        built.check(**flags)


def test_reports_of_different_engines_merge(built, cli, tmp_path):
    for name in "faulty", "reference":
        assert cli("check", built.path, "--backend", name, "--json", tmp_path / name).returncode == 0
    assert cli("merge", "faulty", "reference", "--json", "both", cwd=tmp_path).returncode == 0
    merged = json.loads((tmp_path / "both").read_text())
    assert [case["backend"] for case in merged["cases"]] == merged["engines"] == ["faulty", "reference"]


def test_merge_can_refuse_the_current_folders_plugins(built, cli, tmp_path):
    assert cli("check", built.path, "--json", tmp_path / "r.json").returncode == 0
    use_plugin(built, "open('ran', 'w').close()")
    done = cli("merge", tmp_path / "r.json", "--no-tree-code", cwd=built.path)
    assert done.returncode == 0
    assert not (built.path / "ran").exists()
