"""Each failure on the page has a command that shows it again."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from samples import NEG, rows_of_page

pytestmark = pytest.mark.posix

COPIES_ITS_INPUT = (
    "import shutil, sys\nshutil.copy(sys.argv[1] + '/input_0.pb', sys.argv[2] + '/output_0.pb')"
)


def command_on_the_page(tree, cli, *flags):
    tree.add("test a", NEG)
    tree.run()
    (tree.path.parent / "engine.py").write_text(COPIES_ITS_INPUT)
    cli("check", "tree", *flags, "--html", "page.html", cwd=tree.path.parent)
    (row,) = json.loads(rows_of_page((tree.path.parent / "page.html").read_text()))
    return row["command"]


def run_in_a_shell(command, tree, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | variables | {"PATH": path}
    return subprocess.run(
        command, shell=True, cwd=tree.path.parent, env=environment, capture_output=True, text=True
    )


def test_the_command_has_the_program_and_the_tolerance(tree, cli):
    program = f"{shlex.quote(sys.executable)} engine.py {{inputs}} {{outputs}}"
    command = command_on_the_page(tree, cli, "--command", program, "--rtol", "0.25")
    flags = "--command 'python engine.py {inputs} {outputs}' --rtol 0.25"
    assert command == f"onnx-fixtures check 'tree/test a' {flags}"
    assert "rtol 0.25" in run_in_a_shell(command, tree).stdout


def test_a_secret_is_read_from_the_environment(tree, cli):
    program = f"{shlex.quote(sys.executable)} engine.py {{inputs}} {{outputs}} --token=hunter2"
    command = command_on_the_page(tree, cli, "--command", program)
    assert command.endswith('--command "$ENGINE_COMMAND"')
    assert "wrong-values" in run_in_a_shell(command, tree, ENGINE_COMMAND=program).stdout


def test_a_report_names_a_bundled_engine_with_its_options(tree):
    tree.add("test_a", NEG)
    tree.run()
    report = tree.check(backend="onnxruntime", options={"optimization": "basic", "threads": 2})
    assert "--option optimization=basic --option threads=2" in report.engine_flags["onnxruntime"]


def test_the_page_of_a_build_has_each_cases_operators(tree, cli, tmp_path):
    tree.add("test_a", "g (float[2] x) => (float[2] y) { t = Neg(x) y = Abs(t) }")
    for _ in "built", "unchanged":
        cli("run", tree.path, "--html", tmp_path / "page.html")
        (row,) = json.loads(rows_of_page((tmp_path / "page.html").read_text("utf-8")))
        assert (row["operators"], row["types"]) == (["Abs", "Neg"], ["float32"])
