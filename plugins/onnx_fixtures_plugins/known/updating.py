"""Writing changes into a file of known failures, which shards may be doing at the same time."""

import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from typing import IO

import onnx_fixtures as fx

from .file import KnownFile, read_known

_SECONDS_TO_WAIT = 10


def update_file(path: str, changes: Mapping[str, str | None]) -> None:
    """Apply the changes to the file as it is now, so that what was saved during the check is kept."""
    path = os.path.realpath(path)
    # As in Git, the lock file takes the new content, and renaming it releases the lock.
    lock = f"{path}.lock"
    try:
        file = _take_lock(lock)
        try:
            with file:
                exists = os.path.exists(path)
                known = read_known(path) if exists else KnownFile()
                file.write(known.with_changes(changes).to_text().encode())
                file.flush()
                os.fsync(file.fileno())
            if exists:
                shutil.copymode(path, lock)
            os.replace(lock, path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(lock)
            raise
    except OSError as error:
        raise fx.CaseError(f"cannot write {path}: {error.strerror}") from error


def _take_lock(lock: str) -> IO[bytes]:
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while time.monotonic() < deadline:
        with contextlib.suppress(FileExistsError):
            return open(lock, "xb")
        time.sleep(0.05)
    raise fx.CaseError(f"{lock} is in the way; if no other check is running, remove it")
