"""Running a tree's cases as pytest tests."""

import re
import subprocess
import sys

import pytest

from samples import build_for_picky

CASES = {"test_abs": "Abs", "test_cos": "Cos", "test_neg": "Neg", "test_sin": "Sin"}


@pytest.fixture
def run_pytest(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    (tmp_path / "test_own.py").write_text("def test_own(): pass")

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-rA", "-p", "no:hypothesispytest", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


def outcomes(done):
    found = re.findall(r"^(PASSED|FAILED|XFAIL|XPASS|ERROR) \S*::(\S+)", done.stdout, re.M)
    return {name: outcome for outcome, name in found}


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_crash_fails_one_test_and_known_failures_are_xfail(tree, run_pytest, monkeypatch, workers):
    build_for_picky(tree, CASES)
    tree.write("known.toml", 'test_cos = "unsupported"\ntest_sin = "error"')
    monkeypatch.setenv("PICKY", "Abs=crash Cos=unsupported")
    flags = "--onnx-cases", "tree", "--onnx-backend", "picky", "--onnx-known", "tree/known.toml"
    done = run_pytest(*flags, "-n", workers)
    assert done.returncode == 1
    assert outcomes(done) == {
        "test_abs[picky]": "FAILED",
        "test_cos[picky]": "XFAIL",
        "test_neg[picky]": "PASSED",
        "test_sin[picky]": "XPASS",
    }
    assert "crash: checking: the worker" in done.stdout


def test_k_selects_among_the_cases_and_the_users_tests(tree, run_pytest, monkeypatch):
    build_for_picky(tree, CASES)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--onnx-cases tree --onnx-backend picky --onnx-backend reference")
    done = run_pytest("-k", "neg or own")
    assert done.returncode == 0
    assert list(outcomes(done)) == ["test_own", "test_neg[picky]", "test_neg[reference]"]


def test_without_its_flags_it_adds_no_test_and_imports_nothing(run_pytest, tmp_path):
    (tmp_path / "test_own.py").write_text(
        "import sys\ndef test_own(): assert not {'onnx_fixtures', 'onnx', 'numpy'} & set(sys.modules)"
    )
    assert outcomes(run_pytest()) == {"test_own": "PASSED"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--onnx-backend", "picky"], "needs --onnx-cases"),
        (["--onnx-cases", "tree", "--onnx-backend", "piky", "-n", "2"], "did you mean 'picky'"),
    ],
)
def test_misuse_stops_the_run(tree, run_pytest, flags, message):
    build_for_picky(tree, {"test_neg": "Neg"})
    done = run_pytest(*flags)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert message in done.stderr


@pytest.mark.linux
def test_a_name_that_is_not_utf8_passes_through_xdist(tree, run_pytest):
    build_for_picky(tree, {"test_\udce9": "Abs"})
    done = run_pytest("--onnx-cases", "tree", "--onnx-backend", "picky", "-n", "1")
    assert list(outcomes(done).values()) == ["PASSED"]
