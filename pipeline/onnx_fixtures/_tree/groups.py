"""Writing a group's lock, and removing the children that the group has dropped."""

import os

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._os import locks
from onnx_fixtures._tree import publish, recovery
from onnx_fixtures._tree.hashes import Hashes, Memo
from onnx_fixtures._tree.lock import FORMAT, Group, Lock, Standalone, check_names, encode_lock, read_lock


def write_group(folder: str, group: Group | None, *, standalone: bool, force: bool) -> None:
    """Make the folder's lock list this group's children, and remove whatever the folder had built as a case.

    Without a group, the lock is removed.
    """
    new = None
    if group:
        new = Lock(FORMAT, members=group, standalone=Standalone() if standalone else None)
    with locks.locked(folder, write=True):
        recovery.recover(folder)
        old = read_lock(folder)
        if old != new:
            _replace_lock(folder, old, encode_lock(new) if new else None, force)


def remove_child(folder: str, *, force: bool) -> None:
    """Remove what was built in a child that its group has dropped. The user's files stay."""
    if os.path.islink(folder) or not os.path.isdir(folder):
        return
    with locks.locked(folder, write=True):
        recovery.recover(folder)
        lock = read_lock(folder)
        if lock and lock.group:
            _replace_lock(folder, lock, None, force)
        publish.remove_if_empty(folder)


def _replace_lock(folder: str, old: Lock | None, new: bytes | None, force: bool) -> None:
    """The files that the old lock lists go with it."""
    hashes, removals = Hashes(Memo()), []
    if old:
        check_names(old)
        for name, as_built in old.files.items():
            current = hashes.of(f"{folder}/{name}")
            if current not in (None, as_built) and not force:
                raise CaseError(
                    f"the recipe no longer yields {name}, but it was edited; remove it with --force"
                )
            removals.append(publish.Change(name, None, current))
    try:
        publish.commit(folder, removals, new, hashes)
    finally:
        recovery.sweep(folder)
