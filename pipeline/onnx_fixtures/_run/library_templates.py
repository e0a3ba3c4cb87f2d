"""Sparing a library's import where each case gets a new worker.

A worker that has run a script is replaced, so fifty scripts that use torch would import it fifty times.
Once one has shown what it imports, the cases that look like it are forked from a template of their own,
which has imported the same. Other cases never see those libraries.
"""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from onnx_fixtures._commands.task import Task
from onnx_fixtures._os.worker import can_fork
from onnx_fixtures._recipes.recipe import resolve

if TYPE_CHECKING:
    from onnx_fixtures._os.template import Template

# A template takes about this long to start, and holds its libraries in memory until the run ends.
_SECONDS_WORTH_SAVING = 1.0
_MOST_TEMPLATES = 4
_CASES_LOOKED_AT = 200
_SCRIPT_BYTES = 2**16
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)


class LibraryTemplates:
    def __init__(self) -> None:
        self._templates: dict[Hashable, Template] = {}
        self._imports: dict[str, frozenset[bytes]] = {}

    def template_for(self, task: Task) -> Template | None:
        """None for a case that starts from the shared template."""
        return self._templates.get(self._kind_of(task)) if self._templates else None

    def learn(self, task: Task, modules: Sequence[str], seconds: float, waiting: Iterable[Task]) -> None:
        """Note that a case which took this long ran a user's code, and imported these installed modules."""
        kind = self._kind_of(task)
        if kind not in self._templates and len(self._templates) < _MOST_TEMPLATES and can_fork():
            alike = sum(self._kind_of(other) == kind for other in islice(waiting, _CASES_LOOKED_AT))
            if (alike - 1) * seconds > _SECONDS_WORTH_SAVING:
                from onnx_fixtures._os.template import Template

                self._templates[kind] = Template()
        if kind in self._templates:
            self._templates[kind].import_ahead(modules)

    def close(self) -> None:
        for template in self._templates.values():
            template.close()
            template.wait()
        self._templates.clear()

    def _kind_of(self, task: Task) -> Hashable:
        """Cases look alike if they have the same plugins and backend, and their scripts the same imports."""
        recipe = task.spec.recipe
        source = recipe.tables.get("model", {}).get("source") or "model.py"
        script = resolve(source, task.spec.home) if source.endswith(".py") else ""
        if script not in self._imports:
            self._imports[script] = _packages_named_in(script)
        backend = task.settings.backend or recipe.tables.get("record", {}).get("backend")
        return self._imports[script], recipe.plugins, backend


def _packages_named_in(script: str) -> frozenset[bytes]:
    if not os.path.isfile(script):
        return frozenset()
    try:
        with open(script, "rb") as file:
            text = file.read(_SCRIPT_BYTES)
    except OSError:
        return frozenset()
    packages = set()
    for package, listed in _IMPORT.findall(text):
        for name in (package or listed).split(b","):
            packages.update(re.findall(rb"\w+", name)[:1])
    return frozenset(packages)
