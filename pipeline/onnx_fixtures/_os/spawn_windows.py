"""Workers on Windows: each is a new interpreter in a job object, which ends with its owner."""

import ctypes
import os
import subprocess
import sys
import time
from ctypes import wintypes
from multiprocessing.connection import Pipe

from onnx_fixtures._os import interpreter, process

assert sys.platform == "win32"

from onnx_fixtures._os.win32 import check, kernel32  # noqa: E402

_ACCOUNTING_INFORMATION, _EXTENDED_LIMIT_INFORMATION = 1, 9
_DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_JOB_CLOSE = 0x400, 0x2000
_PROCESS_TERMINATE, _PROCESS_SET_QUOTA = 0x1, 0x100
_SECONDS_TO_DIE = 10


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Accounts(ctypes.Structure):
    """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 4),
        ("page_faults", wintypes.DWORD),
        ("total_processes", wintypes.DWORD),
        ("active_processes", wintypes.DWORD),
        ("terminated_processes", wintypes.DWORD),
    )


class SpawnedProcess:
    """A worker, and whatever it starts. See `worker.Process`."""

    def __init__(self, scratch: str, *, verbose: bool) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self._process = _start(theirs.fileno(), verbose)
        # The worker starts nothing until its first message, so nothing can escape the job.
        try:
            self._job = _job_for(self._process.pid)
        except OSError:
            self._process.kill()
            self._process.wait()
            raise

    def ending(self, *, wait: bool = False) -> int | None:
        return self._process.wait() if wait else self._process.poll()

    def kill(self, pid: int | None) -> None:
        kernel32.TerminateJobObject(self._job, 1)

    def close(self) -> None:
        # Until all have ended, they hold their files, and the scratch folder cannot be removed.
        self._process.wait()
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while self._active_processes() and time.monotonic() < deadline:
            time.sleep(0.005)
        kernel32.CloseHandle(self._job)

    def _active_processes(self) -> int:
        accounts = _Accounts()
        kernel32.QueryInformationJobObject(
            self._job, _ACCOUNTING_INFORMATION, ctypes.byref(accounts), ctypes.sizeof(accounts), None
        )
        return int(accounts.active_processes)


def _start(pipe: int, verbose: bool) -> subprocess.Popen[bytes]:
    command = interpreter.command(process.__name__, pipe, "verbose" if verbose else "quiet")
    environment = interpreter.environment()
    base = getattr(sys, "_base_executable", command[0])
    if sys.prefix != sys.base_prefix and command[0].startswith(sys.prefix):
        # A virtual environment's python.exe would start the real one as its child, outside the job.
        environment["__PYVENV_LAUNCHER__"], command[0] = command[0], base
    flags = subprocess.CREATE_NEW_PROCESS_GROUP  # Ctrl-C is for the owner.
    if sys.stderr is None:
        flags |= subprocess.CREATE_NO_WINDOW
    os.set_handle_inheritable(pipe, True)
    return subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [pipe]}),
        creationflags=flags,
    )


def _job_for(pid: int) -> int:
    """A job that holds the process, shows no dialog for a crash, and kills it when the handle is closed."""
    job: int = check(kernel32.CreateJobObjectW(None, None))
    handle = None
    try:
        limits = _Limits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        check(
            kernel32.SetInformationJobObject(
                job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
        )
        handle = check(kernel32.OpenProcess(_PROCESS_TERMINATE | _PROCESS_SET_QUOTA, False, pid))
        check(kernel32.AssignProcessToJobObject(job, handle))
    except OSError:
        kernel32.CloseHandle(job)
        raise
    finally:
        if handle:
            kernel32.CloseHandle(handle)
    return job
