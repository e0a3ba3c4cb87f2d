"""The product as a new user gets it: installed in a new environment, outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys

import onnx
import pytest

from manual import ROOT, page

pytestmark = pytest.mark.installed
ENVIRONMENT = {**os.environ, "PIP_CONSTRAINT": str(ROOT / "constraints.txt")}


def shell(script, folder, **variables):
    environment = ENVIRONMENT | {"ONNX_FIXTURES_CACHE": str(folder / ".cache")} | variables
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    shell(f"'{sys.executable}' -m build --wheel --outdir . '{ROOT}'", folder)
    (path,) = folder.glob("*.whl")
    return path


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_installed_command_builds_a_tree_and_runs_the_examples(wheel, tmp_path, origin):
    for name in "testcases", "examples":
        shutil.copytree(ROOT / name, tmp_path / name)
    shell(f"""
        '{sys.executable}' -m venv .venv && . .venv/bin/activate
        pip install '{wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"}' ./examples/tract-backend
        onnx-fixtures run testcases --out built --strict --html report.html
        onnx-fixtures check built --strict
        onnx-fixtures run examples/quantize --out quantized --strict
        onnx-fixtures check --backend tract testcases --json tract.json || true
    """, tmp_path)  # fmt: skip
    assert "test_pad_external" in (tmp_path / "report.html").read_text()
    quantized = onnx.load(tmp_path / "quantized/test_dense/model.onnx", load_external_data=False).graph
    assert "MatMulInteger" in [node.op_type for node in quantized.node]
    assert any(
        tensor.data_location and tensor.data_type == onnx.TensorProto.UINT8
        for tensor in quantized.initializer
    )
    verdicts = {
        case["name"]: case["status"] for case in json.loads((tmp_path / "tract.json").read_text())["cases"]
    }
    assert len(verdicts) == 20
    assert verdicts["matrices/gemm/test_1_0"] == verdicts["graphs/test_gru_unsorted"] == "unchanged"


def test_the_tutorial_word_for_word(wheel, tmp_path):
    steps = []
    for name, language, code in re.findall(
        r"(?:[Ss]ave this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", page("tutorial.md"), re.S
    ):
        assert name or language == "sh"
        steps.append(f"cat > {name} <<'END'\n{code}END\n" if name else code)
    output = shell("".join(steps), tmp_path, ONNX_FIXTURES=str(wheel))
    assert "Stage order: model -> scrub -> externalize" in output
    assert "scrub: scrub (onnx-fixtures-scrub 0.1.0)" in output
    assert "1 unchanged" in output
    assert "1 passed" in output
    assert b"secret_project" not in (tmp_path / "cases/test_neg/model.onnx").read_bytes()
