"""Groups: the children that a matrix or a suite yields, and the lock that lists them."""

import contextlib
import fnmatch
import itertools
import math
import os
import re
from typing import Any, NamedTuple

from onnx_fixtures._api.errors import CaseError, explain
from onnx_fixtures._api.limits import MAX_VARIANTS
from onnx_fixtures._api.stages import SuiteMember
from onnx_fixtures._formats.layout import check_name
from onnx_fixtures._recipes.recipe import digest, plain
from onnx_fixtures._recipes.setup import Setup
from onnx_fixtures._recipes.tables import SuiteFilter
from onnx_fixtures._tree import publish
from onnx_fixtures._tree.hashes import Hashes, Memo
from onnx_fixtures._tree.lock import FORMAT, Group, Lock, Standalone, check_names, encode_lock, read_lock


class Children(NamedTuple):
    """Each child's `params`, by folder name. `listing` is set for a suite."""

    params: dict[str, dict[str, Any]]
    listing: str = ""


def children_of(setup: Setup, lock: Lock | None, *, relist: bool) -> Children | None:
    """None if the recipe is not a group's. A suite is listed again only on `relist`, or a new filter."""
    source = (
        setup.registry.model_source(setup.source) if isinstance(setup.source, str) and setup.source else None
    )
    if not source or not source.members:
        return Children(_variants(setup.keys.matrix)) if setup.keys.matrix else None
    if setup.keys.matrix:
        raise CaseError("a suite cannot have a [matrix]")
    file = setup.registry.file_of(source)
    listing = digest(setup.source, plain(setup.tables.get("suite", {})), file and file.sha256)
    if not relist and lock and lock.members and lock.members.listing == listing:
        names = lock.members.children
    else:
        try:
            names = sorted(m.name for m in source.members(str(setup.source)) if _wanted(m, setup.keys.suite))
        except Exception as error:
            raise CaseError(f"cannot list {setup.source}: {explain(error)}") from error
        if not names:
            raise CaseError(f"no member of {setup.source} passes the [suite] filter")
    for name in names:
        check_name(name, setup.source, 1)
    return Children({name: {"member": name} for name in names}, listing)


def _wanted(member: SuiteMember, wanted: SuiteFilter) -> bool:
    return (
        (not wanted.names or any(fnmatch.fnmatchcase(member.name, pattern) for pattern in wanted.names))
        and (not wanted.operators or not set(wanted.operators).isdisjoint(member.operators))
        and (wanted.min_opset is None or member.opset >= wanted.min_opset)
        and (wanted.max_opset is None or member.opset <= wanted.max_opset)
    )


def _variants(matrix: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    if (count := math.prod(map(len, matrix.values()))) > MAX_VARIANTS:
        raise CaseError(
            f"[matrix] has {count:,} combinations, past the limit of {MAX_VARIANTS:,}; split it up"
        )
    variants: dict[str, dict[str, Any]] = {}
    taken: dict[str, tuple[Any, ...]] = {}
    for values in itertools.product(*matrix.values()):
        name = "test_" + re.sub(r"[^\w.+-]|\.$", "_", "_".join(map(_spell, values)))
        if len(name.encode()) > 200:
            name = f"{name[:40]}_{digest(name)}"
        if name.casefold() in taken:
            raise CaseError(
                f"[matrix]: {list(taken[name.casefold()])} and {list(values)} clash as the folder {name}, "
                "ignoring case; change one"
            )
        taken[name.casefold()] = values
        variants[name] = dict(zip(matrix, values, strict=True))
    return variants


def _spell(value: object) -> str:
    if isinstance(value, list):
        return "x".join(map(_spell, value))
    if isinstance(value, dict):
        return "_".join(map(_spell, value.values()))
    return str(value).lower() if isinstance(value, bool) else str(value)


def write_group(folder: str, members: Group | None, *, standalone: bool, force: bool) -> None:
    """Make the folder's lock list these children, in place of whatever it had built.

    None removes the lock.
    """
    with publish.locked(folder, write=True):
        publish.recover(folder)
        old = read_lock(folder)
        new = (
            Lock(FORMAT, members=members, standalone=Standalone() if standalone else None)
            if members
            else None
        )
        if old != new:
            publish.commit(folder, _removals(folder, old, force), encode_lock(new) if new else None)


def remove_child(folder: str, *, force: bool) -> None:
    """Remove what was built in a child that its group no longer yields. The user's files stay."""
    if os.path.islink(folder) or not os.path.isdir(folder):
        return
    with publish.locked(folder, write=True):
        publish.recover(folder)
        if (lock := read_lock(folder)) and lock.group:
            publish.commit(folder, _removals(folder, lock, force), None)
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def _removals(folder: str, lock: Lock | None, force: bool) -> list[publish.Change]:
    if not lock:
        return []
    check_names(lock)
    hashes = Hashes(Memo())
    found = {name: hashes.of(f"{folder}/{name}") for name in lock.files}
    if not force and (edited := [name for name, now in found.items() if now not in (None, lock.files[name])]):
        raise CaseError(f"the recipe no longer yields {edited[0]}, but it was edited; remove it with --force")
    return [publish.Change(name, None, now) for name, now in found.items()]
