"""What is to be measured, as board.toml gives it, and what has been measured."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from onnx_fixtures_plugins.reporters.support import Support

CHECKOUT = Path(__file__).resolve().parents[2]
CONSTRAINTS = CHECKOUT / "constraints.txt"

Name = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9_-]*\Z")]
Kind = Literal["runtime", "compiler", "optimizer"]


class Engine(Struct, frozen=True, forbid_unknown_fields=True):
    """An engine or a tool.

    `packages` are installed from PyPI, and the first gives the version. With `python`, the engine runs in
    that interpreter's environment instead. `programs` must be on PATH.
    `files` are its adapter, from the top of the checkout: plugins, or a program and its package.json.
    It is the program in `serve`, or else the `backend`, which is by default the one of its own name.
    It gets one case in `one_in`, each for `timeout` seconds, and its triage gets `budget` seconds.
    """

    kind: Kind
    packages: tuple[str, ...] = ()
    python: str = ""
    programs: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    backend: str = ""
    serve: str = ""
    one_in: Annotated[int, Meta(ge=1)] = 1
    timeout: Annotated[float, Meta(gt=0)] = 10
    budget: Annotated[float, Meta(gt=0)] = 300

    @property
    def adapter(self) -> list[Path]:
        return [CHECKOUT / file for file in self.files]


class Board(Struct, frozen=True, forbid_unknown_fields=True):
    """Each of the `suites` is a recipe."""

    suites: dict[Name, dict[str, Any]]
    engines: dict[Name, Engine]

    def method_of(self, name: str) -> str:
        """A digest of what an engine's figures depend on, apart from the code of onnx-fixtures."""
        engine = self.engines[name]
        files = [path.read_bytes() for path in (CONSTRAINTS, *engine.adapter)]
        return hashlib.sha256(msgspec.json.encode([self.suites, engine, files])).hexdigest()


class Result(Struct, frozen=True, kw_only=True):
    """An engine's figures, apart from its bugs. Where it could not be measured, `problem` says why.

    `skipped` counts the cases that say nothing about it, and `commands` are those that were run.
    """

    problem: str = ""
    version: str = ""
    date: str = ""
    machine: str = ""
    suites: dict[str, Support] = {}
    skipped: int = 0
    commands: tuple[str, ...] = ()
