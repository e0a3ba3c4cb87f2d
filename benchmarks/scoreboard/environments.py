"""An environment of its own for each engine, so that their libraries never meet."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from board import CHECKOUT, CONSTRAINTS, Engine

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


class UnmeasuredError(Exception):
    """Why an engine gets no figures."""


def call(*command: object, folder: Path) -> str:
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=os.environ | NO_TELEMETRY, capture_output=True, text=True
    )
    if done.returncode:
        raise UnmeasuredError(f"it could not be installed: {last_lines(done.stderr)}")
    return done.stdout.strip()


def last_lines(text: str) -> str:
    return " ".join(" ".join(text.strip().splitlines()[-3:]).split())


def install(engine: Engine, folder: Path) -> tuple[str, str]:
    """Put the engine and its adapter in the folder. Give its interpreter and its version."""
    for program in engine.programs:
        if not shutil.which(program):
            raise UnmeasuredError(f"it needs {program}, which is not on PATH")
    for file in engine.adapter:
        shutil.copy(file, folder)
    python = engine.python or _new_environment(engine, folder)
    if (folder / "package.json").exists():
        return python, _install_from_npm(folder)
    if not engine.packages:
        return python, ""
    asking = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"
    return python, call(python, "-c", asking, engine.packages[0], folder=folder)


def _new_environment(engine: Engine, folder: Path) -> str:
    """uv links each package from its cache, so thirteen copies of onnxruntime take the room of one."""
    uv, python = (sys.executable, "-m", "uv", "--quiet"), str(folder / "venv/bin/python")
    call(*uv, "venv", "--allow-existing", "--python", sys.executable, "venv", folder=folder)
    wanted = "--constraint", CONSTRAINTS.as_uri(), "--editable", CHECKOUT, *engine.packages
    call(*uv, "pip", "install", "--compile-bytecode", "--python", python, *wanted, folder=folder)
    return python


def _install_from_npm(folder: Path) -> str:
    quietly = "--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"
    call("npm", "install", *quietly, folder=folder)
    package = next(iter(json.loads((folder / "package.json").read_text())["dependencies"]))
    return str(json.loads((folder / "node_modules" / package / "package.json").read_text())["version"])
