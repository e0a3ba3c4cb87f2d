"""Writing, replacing and watching files, with the same meaning on every system."""

import contextlib
import os
import sys
from collections.abc import Iterable

_BINARY = getattr(os, "O_BINARY", 0)
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
_SMALL_FILE = 2**16


def read(path: str) -> bytes:
    """A file's content. For a small one, this takes half the system calls that `open` makes."""
    descriptor = os.open(path, os.O_RDONLY | _BINARY)
    try:
        if len(start := os.read(descriptor, _SMALL_FILE)) < _SMALL_FILE:
            return start
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            file.seek(0)
            return file.readall()
    finally:
        os.close(descriptor)


def create(path: str) -> int:
    """A descriptor for writing bytes to a file that must not exist yet."""
    return os.open(path, _NEW_FILE, 0o666)


if sys.platform == "win32":
    from onnx_fixtures._os import win32_files
    from onnx_fixtures._os.paths import check_length

    stat = win32_files.stat

    def replace(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
        win32_files.patiently(lambda: os.replace(source, target), os.fspath(target))

    def remove(path: str | os.PathLike[str]) -> None:
        win32_files.patiently(lambda: os.unlink(path), os.fspath(path))

    def check_replaceable(paths: Iterable[str]) -> None:
        for path in paths:
            check_length(path)
            with contextlib.suppress(FileNotFoundError):
                win32_files.wait_until_closed(path)

    def is_link(entry: os.DirEntry[str]) -> bool:
        return entry.is_symlink() or entry.stat(follow_symlinks=False).st_reparse_tag == win32_files.JUNCTION

    def sync(path: str) -> None:
        if not os.path.isdir(path):  # Windows cannot flush a folder. NTFS keeps a journal of names.
            with open(path, "r+b") as file:
                os.fsync(file.fileno())

else:
    stat = os.stat
    """As `os.stat`. On Windows too, `st_ctime` is the time of the last change, which no program sets back."""

    def replace(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
        """As `os.replace`. On Windows it waits a little for another program to close either file."""
        os.replace(source, target)

    def remove(path: str | os.PathLike[str]) -> None:
        """As `os.unlink`, with the patience of `replace`."""
        os.unlink(path)

    def check_replaceable(paths: Iterable[str]) -> None:
        """Raise PermissionError if a program holds one of these files open, where that forbids replacing it.

        Call this before the first of several changes, so that none is made unless all can be.
        """

    def is_link(entry: os.DirEntry[str]) -> bool:
        """On Windows, a junction is a link too."""
        return entry.is_symlink()

    def sync(path: str) -> None:
        """Wait until a file's bytes, or a folder's names, would survive a loss of power."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if sys.platform == "darwin":
                import fcntl

                # There, fsync leaves the bytes in the drive's own cache. Network drives refuse this call.
                with contextlib.suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)
