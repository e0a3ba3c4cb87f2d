"""Changing a case folder so that a crash at any moment loses nothing.

New files are written as hidden temporaries, then a journal of what to do with them. Until the
journal is whole, nothing visible has changed; once it is, anyone can finish the job.
"""

import contextlib
import fcntl
import os
import re
import stat
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._formats.layout import HIDDEN, JOURNAL, LOCK, check_name
from onnx_fixtures._tree.hashes import hash_file

_TEMPORARY = re.compile(re.escape(HIDDEN) + "[a-z0-9]+")


class Change(Struct, array_like=True):
    """Put `temporary` in place as `name`, or remove `name` if there is none. `was` is its hash until then."""

    name: str
    temporary: str | None
    was: str | None


@contextlib.contextmanager
def locked(folder: str, *, write: bool, wait: bool = True) -> Iterator[None]:
    """Keep other runs out of a case. The lock is on the folder itself, so it needs no file and dies with us.

    For writing, the folder is made if need be, and removed again if it stays empty.
    """
    descriptor, made = _acquire(folder, write, wait)
    try:
        yield
    finally:
        if made:
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        if descriptor is not None:
            # Closing is not enough: a forked child may share the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _acquire(folder: str, write: bool, wait: bool) -> tuple[int | None, bool]:
    made = False
    while True:
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            if not write:
                return None, False
            os.makedirs(folder, exist_ok=True)
            made = True
            continue
        try:
            fcntl.flock(
                descriptor, (fcntl.LOCK_EX if write else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB)
            )
        except OSError:
            os.close(descriptor)
            raise
        if os.fstat(descriptor).st_nlink or os.path.isdir(folder):
            return descriptor, made
        os.close(descriptor)  # Whoever held it before us removed it.


def write_new(path: str, data: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        view = memoryview(data)
        while view:
            view = view[os.write(descriptor, view) :]
    finally:
        os.close(descriptor)


def commit(folder: str, changes: list[Change], lock: bytes | None, *, durable: bool = False) -> None:
    """Make the changes, then replace the lock, or remove it for None. `durable` is for a user's only copy."""
    _check(folder, changes)
    temporary = None if lock is None else f"{HIDDEN}lock"
    if lock is not None:
        write_new(f"{folder}/{temporary}", lock)
    changes = [*changes, Change(LOCK, temporary, None)]
    if durable:
        for change in changes:
            if change.temporary:
                _sync(f"{folder}/{change.temporary}")
    write_new(f"{folder}/{JOURNAL}", msgspec.json.encode(changes))
    if durable:
        _sync(f"{folder}/{JOURNAL}")
        _sync(folder)
    _apply(folder, changes, durable)


def recover(folder: str) -> bool:
    """Finish a whole journal, and sweep away temporaries. True if there was something to finish."""
    changes = _read_journal(folder)
    if changes:
        _check(folder, changes[:-1])
        pending = [c for c in changes if not c.temporary or os.path.lexists(f"{folder}/{c.temporary}")]
        for change in pending:
            path = f"{folder}/{change.name}"
            if change.name != LOCK and os.path.isfile(path) and hash_file(path) != change.was:
                raise CaseError(
                    f"{change.name} was changed after a run was interrupted while replacing it; "
                    "move it out of the case, and run again"
                )
        _apply(folder, pending, durable=True)
    sweep(folder)
    return bool(changes)


def sweep(folder: str) -> None:
    """Remove temporaries, unless a journal still needs them."""
    if not _read_journal(folder):
        for name in os.listdir(folder):
            if name.startswith(HIDDEN):
                os.unlink(f"{folder}/{name}")


def _read_journal(folder: str) -> list[Change]:
    try:
        with open(f"{folder}/{JOURNAL}", "rb") as file:
            changes = msgspec.json.decode(file.read(), type=list[Change])
    except (FileNotFoundError, msgspec.DecodeError):
        return []
    ours = all(c.temporary is None or _TEMPORARY.fullmatch(c.temporary) for c in changes)
    return changes if ours and changes and changes[-1].name == LOCK else []


def _check(folder: str, changes: list[Change]) -> None:
    for change in changes:
        check_name(change.name, "the list of changes")
    for subfolder in _subfolders(changes):
        try:
            mode = os.lstat(f"{folder}/{subfolder}").st_mode
        except FileNotFoundError:
            continue
        if not stat.S_ISDIR(mode):
            raise CaseError(f"{subfolder} is a link or a file, and must be a real folder; move or remove it")


def _subfolders(changes: list[Change]) -> set[str]:
    return {change.name.partition("/")[0] for change in changes if "/" in change.name}


def _apply(folder: str, changes: list[Change], durable: bool) -> None:
    placed = [change for change in changes if change.temporary and change.name != LOCK]
    removed = [change for change in changes if not change.temporary and change.name != LOCK]
    for subfolder in _subfolders(placed):
        with contextlib.suppress(FileExistsError):
            os.mkdir(f"{folder}/{subfolder}")
    # On a disk that ignores case, W.bin has to go before w.bin comes.
    folded = {change.name.casefold() for change in placed} if removed else set()
    _perform(folder, [change for change in removed if change.name.casefold() in folded] + placed)
    if durable:
        _sync(folder)
    _perform(folder, [change for change in removed if change.name.casefold() not in folded])
    for subfolder in _subfolders(removed):
        with contextlib.suppress(OSError):
            os.rmdir(f"{folder}/{subfolder}")
    _perform(folder, [change for change in changes if change.name == LOCK])
    os.unlink(f"{folder}/{JOURNAL}")


def _perform(folder: str, changes: list[Change]) -> None:
    for change in changes:
        if change.temporary:
            os.replace(f"{folder}/{change.temporary}", f"{folder}/{change.name}")
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{folder}/{change.name}")


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
