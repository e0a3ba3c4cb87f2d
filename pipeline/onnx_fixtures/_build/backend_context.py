"""What a backend is given. Plugins name it in annotations, so it imports neither numpy nor onnx."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_fixtures._errors import CaseError
from onnx_fixtures._tree.recipe import resolve

if TYPE_CHECKING:
    from onnx_fixtures._onnx.model import Model


class BackendContext:
    """`model` is the model to load. The host makes these."""

    def __init__(self, model: Model, home: str, tree_code: bool) -> None:
        self.model = model
        self._home, self._tree_code = home, tree_code
        self._sources: list[str] = []

    @property
    def tree_code(self) -> bool:
        """False under --no-tree-code: run no code that the tree brings or names."""
        return self._tree_code

    def path(self, text: str) -> Path:
        """The file that a string in the options names. It becomes a source of the outputs."""
        if not os.path.isfile(path := resolve(text, self._home)):
            raise CaseError(f"{text} is missing; paths are relative to the recipe that names them")
        self._sources.append(path)
        return Path(path)
