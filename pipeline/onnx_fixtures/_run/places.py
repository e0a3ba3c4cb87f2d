"""Where a case's files are read from and written to."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from onnx_fixtures._api.errors import CaseError, UsageError
from onnx_fixtures._api.results import CaseResult, CaseWarning, Status
from onnx_fixtures._recipes.recipe import Recipe
from onnx_fixtures._tree.state import CaseSpec


class Place(NamedTuple):
    """A folder's name below PATH, its path as typed, its real path, and where it is built."""

    name: str
    path: str
    folder: str
    target: str

    def below(self, name: str, folder: str | None = None) -> "Place":
        if name == ".":
            return self
        folder = folder or os.path.join(self.folder, name)
        return Place(
            name if self.name == "." else f"{self.name}/{name}",
            name if self.path == "." else f"{self.path.rstrip(os.sep)}/{name}",
            folder,
            folder if self.target == self.folder else os.path.join(self.target, name),
        )

    def result(self, status: Status, message: str = "", warnings: Sequence[CaseWarning] = ()) -> CaseResult:
        return CaseResult(
            name=self.name, path=self.path, status=status, message=message, warnings=tuple(warnings)
        )

    def spec(self, recipe: Recipe, context: str, home: str = "", **flags: Any) -> CaseSpec:
        return CaseSpec(**self._asdict(), home=home or self.folder, recipe=recipe, context=context, **flags)

    def check_target(self) -> None:
        if os.path.realpath(self.target) != self.target:
            raise CaseError(f"{self.target} lies behind a link, and nothing is written through links")


def roots_of(paths: Sequence[str], out: str | None) -> list[Place]:
    roots = []
    for path in paths:
        if not os.path.isdir(path):
            advice = (
                "give its folder, or use `add`" if os.path.exists(path) else "there is nothing at that path"
            )
            raise UsageError(f"{path} is not a folder: {advice}")
        folder = target = os.path.realpath(path)
        if out is not None:
            target = os.path.realpath(out)
            if os.path.commonpath([folder, target]) in (folder, target):
                raise UsageError(f"--out {out} overlaps {path}; choose a folder outside it")
            if os.path.exists(target) and not os.path.isdir(target):
                raise UsageError(f"--out {out} is not a folder")
            if len(paths) > 1:
                target = os.path.join(target, os.path.basename(folder))
        roots.append(Place(".", os.path.normpath(path), folder, target))
    return roots
