"""`run`, `check` and `refresh` as functions."""

import os
from collections.abc import Sequence
from typing import Any

from onnx_fixtures._api.errors import UsageError
from onnx_fixtures._api.results import Report
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._run.session import RunSession

StrPath = str | os.PathLike[str]


def run(
    *paths: StrPath,
    out: StrPath | None = None,
    dry_run: bool = False,
    force: bool = False,
    select: str | Sequence[str] = (),
    shard: tuple[int, int] | None = None,
    jobs: int | None = None,
    executor: str = "local",
    strict: bool = False,
    cross_check: bool = False,
    tree_code: bool = True,
) -> Report:
    """Build what is missing or whose sources changed.

    The keywords are the command's flags (`select` is -k). A failing case is in the report; UsageError
    is raised where the command would exit with 2.
    """
    return _start("run", **{**locals(), "out": None if out is None else os.fspath(out)})


def check(
    *paths: StrPath,
    backend: str | None = None,
    select: str | Sequence[str] = (),
    shard: tuple[int, int] | None = None,
    jobs: int | None = None,
    executor: str = "local",
    strict: bool = False,
    cross_check: bool = False,
    tree_code: bool = True,
) -> Report:
    """Compute every output again and compare it with the stored one, writing nothing. See `run`."""
    return _start("check", **locals())


def refresh(
    *paths: StrPath,
    adopt: bool = False,
    select: str | Sequence[str] = (),
    shard: tuple[int, int] | None = None,
    jobs: int | None = None,
    executor: str = "local",
    strict: bool = False,
    cross_check: bool = False,
    tree_code: bool = True,
) -> Report:
    """As `run`, then compute every output again and replace those out of tolerance."""
    return _start("refresh", **locals())


def _start(command: Any, paths: Sequence[StrPath], select: str | Sequence[str], **flags: Any) -> Report:
    settings = Settings(
        command=command, select=(select,) if isinstance(select, str) else tuple(select), **flags
    )
    if not paths:
        raise UsageError("give at least one path")
    report = RunSession([os.fspath(path) for path in paths], settings).run()
    if report.interrupted:
        raise KeyboardInterrupt
    return report
