"""The functions of Windows that Python does not wrap."""

import ctypes
import sys
from ctypes.wintypes import BOOL, DWORD, HANDLE, INT, LPCWSTR, LPVOID, UINT
from typing import Any

assert sys.platform == "win32"

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)

# Each function's result, then its arguments.
_SIGNATURES = {
    "AssignProcessToJobObject": (BOOL, HANDLE, HANDLE),
    "CloseHandle": (BOOL, HANDLE),
    "CreateFileW": (HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE),
    "CreateJobObjectW": (HANDLE, LPVOID, LPCWSTR),
    "GetFileInformationByHandleEx": (BOOL, HANDLE, INT, LPVOID, DWORD),
    "LockFileEx": (BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, LPVOID),
    "OpenProcess": (HANDLE, DWORD, BOOL, DWORD),
    "QueryInformationJobObject": (BOOL, HANDLE, INT, LPVOID, DWORD, LPVOID),
    "SetInformationJobObject": (BOOL, HANDLE, INT, LPVOID, DWORD),
    "TerminateJobObject": (BOOL, HANDLE, UINT),
}
for _name, (_result, *_arguments) in _SIGNATURES.items():
    getattr(kernel32, _name).restype = _result
    getattr(kernel32, _name).argtypes = _arguments


def has_long_paths() -> bool:
    """Whether this process may use paths past MAX_PATH. A system that lacks the function cannot."""
    ask = getattr(ctypes.WinDLL("ntdll"), "RtlAreLongPathsEnabled", None)
    return ask is not None and bool(ask() & 0xFF)  # It gives a BOOLEAN, which is one byte.


def check(result: Any) -> Any:
    """A function's result, or its error as an OSError."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
