"""Writing a group's lock, and removing the children that the group has dropped."""

import contextlib
import os

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._tree import publish
from onnx_fixtures._tree.hashes import Hashes, Memo
from onnx_fixtures._tree.lock import FORMAT, Group, Lock, Standalone, check_names, encode_lock, read_lock


def write_group(folder: str, group: Group | None, *, standalone: bool, force: bool) -> None:
    """Make the folder's lock list this group's children, and remove whatever the folder had built as a case.

    Without a group, the lock is removed.
    """
    new = None
    if group:
        new = Lock(FORMAT, members=group, standalone=Standalone() if standalone else None)
    with publish.locked(folder, write=True):
        publish.recover(folder)
        old = read_lock(folder)
        if old != new:
            publish.commit(folder, _removals(folder, old, force), encode_lock(new) if new else None)


def remove_child(folder: str, *, force: bool) -> None:
    """Remove what was built in a child that its group has dropped. The user's files stay."""
    if os.path.islink(folder) or not os.path.isdir(folder):
        return
    with publish.locked(folder, write=True):
        publish.recover(folder)
        lock = read_lock(folder)
        if lock and lock.group:
            publish.commit(folder, _removals(folder, lock, force), None)
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def _removals(folder: str, lock: Lock | None, force: bool) -> list[publish.Change]:
    if not lock:
        return []
    check_names(lock)
    hashes, removals = Hashes(Memo()), []
    for name, as_built in lock.files.items():
        current = hashes.of(f"{folder}/{name}")
        if current not in (None, as_built) and not force:
            raise CaseError(f"the recipe no longer yields {name}, but it was edited; remove it with --force")
        removals.append(publish.Change(name, None, current))
    return removals
