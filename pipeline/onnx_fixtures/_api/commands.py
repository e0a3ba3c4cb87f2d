"""What a plugin adds to the command line: commands and report formats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    import click

    from onnx_fixtures._api.results import Report


@dataclass(frozen=True)
class Command:
    """A subcommand of `onnx-fixtures`. `load()` gives its click command, and is called only when it is used.

    `summary` is its line in `--help`. Without one, `--help` loads the command to read its docstring.
    Only an installed plugin can add one, since a tree's plugin files are not known before a command runs.
    """

    name: str
    load: Callable[[], click.Command]
    summary: str = ""


@dataclass(frozen=True)
class Reporter:
    """A report format: `render(report)` gives the file's text, in the parent."""

    name: str
    render: Callable[[Report], str]
