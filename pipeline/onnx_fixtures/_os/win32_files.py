"""Files on Windows, where an open file cannot be replaced and a folder cannot be locked."""

import contextlib
import ctypes
import errno
import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from ctypes import wintypes
from functools import cache
from stat import S_IWRITE

assert sys.platform == "win32"

from onnx_fixtures._os.win32 import check, kernel32  # noqa: E402

JUNCTION = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT

_READ_ATTRIBUTES, _DELETE, _GENERIC_READ = 0x80, 0x10000, 0x80000000
_SHARE_ALL = 0x7
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_FOLDERS_TOO = 0x02000000
_INVALID_HANDLE = wintypes.HANDLE(-1).value
_LOCK_AT_ONCE, _LOCK_EXCLUSIVE = 0x1, 0x2
_ERROR_LOCK_VIOLATION = 33
_BASIC_INFORMATION = 0
_TICKS_FROM_1601_TO_1970 = 116_444_736_000_000_000  # A tick is 100 ns.

# Virus scanners and indexers open each new file for a moment.
_SECONDS_TO_WAIT = 3


class _Overlapped(ctypes.Structure):
    """OVERLAPPED, which gives LockFileEx its offset."""

    _fields_ = (("internal", ctypes.c_size_t * 2), ("offset", ctypes.c_uint64), ("event", wintypes.HANDLE))


class _BasicInformation(ctypes.Structure):
    """FILE_BASIC_INFO."""

    _fields_ = (
        ("created", ctypes.c_int64),
        ("read", ctypes.c_int64),
        ("written", ctypes.c_int64),
        ("changed", ctypes.c_int64),
        ("attributes", wintypes.DWORD),
    )


def stat(path: str | os.PathLike[str]) -> os.stat_result:
    """As `os.stat`, whose own `st_ctime` is the time of creation here, and whose inode may have 128 bits."""
    status = os.stat(path)
    information = _BasicInformation()
    with contextlib.suppress(OSError), _opened(os.fspath(path), _READ_ATTRIBUTES) as handle:
        kernel32.GetFileInformationByHandleEx(
            handle, _BASIC_INFORMATION, ctypes.byref(information), ctypes.sizeof(information)
        )
    # FAT keeps no time of change.
    changed = (information.changed - _TICKS_FROM_1601_TO_1970) * 100 if information.changed else None
    changed = changed or status.st_mtime_ns
    named = {name: getattr(status, name) for name in ("st_atime", "st_mtime", "st_atime_ns", "st_mtime_ns")}
    named |= {"st_ctime": changed / 1e9, "st_ctime_ns": changed}
    numbered = status.st_mode, status.st_ino % 2**64, *status[2:9], changed // 10**9
    return os.stat_result(numbered, named)


def patiently(change: Callable[[], object], path: str) -> None:
    """Make a change to a file, trying again while another program has it open."""
    deadline, pause = time.monotonic() + _SECONDS_TO_WAIT, 0.005
    while True:
        try:
            change()
            return
        except PermissionError as error:
            if os.path.isdir(path):
                raise
            if time.monotonic() > deadline:
                reason = "it is open in another program, or protected; close that program and run again"
                raise PermissionError(errno.EACCES, reason, path) from error
        # Elsewhere, being read-only does not keep a file from being replaced.
        if os.path.isfile(path) and not os.access(path, os.W_OK):
            with contextlib.suppress(OSError):
                os.chmod(path, S_IWRITE)
        time.sleep(pause)
        pause = min(2 * pause, 0.2)


def wait_until_closed(path: str) -> None:
    def ask_to_delete() -> None:
        with _opened(path, _DELETE):
            pass

    patiently(ask_to_delete, path)


def lock(folder: str, *, exclusive: bool, wait: bool) -> int:
    """Lock the byte that stands for the folder, in one empty file that all of this user's runs share."""
    digest = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).digest()
    place = _Overlapped(offset=int.from_bytes(digest[:7]))
    flags = _LOCK_AT_ONCE | (_LOCK_EXCLUSIVE if exclusive else 0)
    handle = _open(_lock_file(), _GENERIC_READ, _OPEN_ALWAYS)
    try:
        while not kernel32.LockFileEx(handle, flags, 0, 1, 0, ctypes.byref(place)):
            if ctypes.get_last_error() != _ERROR_LOCK_VIOLATION:
                raise ctypes.WinError(ctypes.get_last_error())
            if not wait:
                raise BlockingIOError(errno.EAGAIN, "another run is using it", folder)
            time.sleep(0.02)  # Ctrl-C could not interrupt a wait inside LockFileEx.
    except BaseException:
        kernel32.CloseHandle(handle)
        raise
    return handle


def unlock(handle: int) -> None:
    check(kernel32.CloseHandle(handle))


@cache
def _lock_file() -> str:
    import platformdirs

    # It is not in ONNX_FIXTURES_CACHE, which may differ between two runs on one tree.
    return os.path.join(platformdirs.user_state_dir("onnx-fixtures", False, ensure_exists=True), "locks")


def _open(path: str, access: int, disposition: int = _OPEN_EXISTING) -> int:
    handle: int = kernel32.CreateFileW(path, access, _SHARE_ALL, None, disposition, _FOLDERS_TOO, None)
    if handle == _INVALID_HANDLE:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = path
        raise error
    return handle


@contextlib.contextmanager
def _opened(path: str, access: int) -> Iterator[int]:
    handle = _open(path, access)
    try:
        yield handle
    finally:
        kernel32.CloseHandle(handle)
