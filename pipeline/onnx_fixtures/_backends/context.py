"""What a backend is given."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._os import process
from onnx_fixtures._recipes.recipe import resolve

if TYPE_CHECKING:
    from onnx_fixtures._formats.model import StoredModel


class EngineContext:
    """The `BackendContext` for one model. `sources` collects the files that the backend asked for."""

    def __init__(self, model: StoredModel, home: str, tree_code: bool) -> None:
        self.model = model
        self._home, self._tree_code = home, tree_code
        self.sources: list[str] = []

    @property
    def tree_code(self) -> bool:
        return self._tree_code

    def path(self, text: str) -> Path:
        if not os.path.isfile(path := resolve(text, self._home)):
            raise CaseError(f"{text} is missing; paths are relative to the recipe that names them")
        self.sources.append(path)
        return Path(path)

    def folder(self, text: str) -> Path:
        return Path(getattr(text, "folder", self._home))

    def run_program(self, words: Sequence[str], folder: Path) -> tuple[int, str]:
        import subprocess

        # A file, unlike a pipe, takes any amount, and is not held open by what the program leaves running.
        with process.log_file() as stderr:
            done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, stderr=stderr)
            return done.returncode, process.last_lines(stderr)
