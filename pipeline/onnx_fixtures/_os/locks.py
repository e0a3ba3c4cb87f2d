"""Locks on folders, which keep two runs out of one case. A lock writes nothing there, and dies with us."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def locked(folder: str, *, write: bool, wait: bool = True) -> Iterator[None]:
    """Hold the folder: alone for writing, or else beside other readers.

    For writing, the folder is made if need be, and removed again if it stays empty. Without `wait`, a folder
    that is held raises BlockingIOError.
    """
    descriptor, was_made = _acquire(folder, write, wait)
    try:
        yield
    finally:
        if was_made:
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        if descriptor is not None:
            _release(descriptor)


if sys.platform == "win32":
    from onnx_fixtures._os import win32_files

    _release = win32_files.unlock

    def _acquire(folder: str, write: bool, wait: bool) -> tuple[int | None, bool]:
        handle = win32_files.lock(folder, exclusive=write, wait=wait)
        if not write or os.path.isdir(folder):
            return handle, False
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError:
            _release(handle)
            raise
        return handle, True

else:
    import fcntl

    def _acquire(folder: str, write: bool, wait: bool) -> tuple[int | None, bool]:
        operation = fcntl.LOCK_EX if write else fcntl.LOCK_SH
        if not wait:
            operation |= fcntl.LOCK_NB
        was_made = False
        while True:
            try:
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            except FileNotFoundError:
                if not write:
                    return None, False
                os.makedirs(folder, exist_ok=True)
                was_made = True
                continue
            try:
                fcntl.flock(descriptor, operation)
                with contextlib.suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(descriptor), os.stat(folder)):
                        return descriptor, was_made
            except BaseException:
                os.close(descriptor)
                raise
            os.close(descriptor)  # Whoever held the folder before us removed it.

    def _release(descriptor: int) -> None:
        # Closing is not enough, since a process that a script forked may share the descriptor.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
