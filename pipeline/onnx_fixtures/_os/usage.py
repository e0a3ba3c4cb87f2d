"""What a worker and the programs that it started are using."""

import contextlib
import ctypes
import sys

import psutil

from onnx_fixtures._os import interpreter


def programs_of(pid: int) -> list[psutil.Process]:
    """All that a worker has started, but for its helpers, which have limits of their own."""
    try:
        worker = psutil.Process(pid)
        descendants, own_command = worker.children(recursive=True), worker.cmdline()
    except (psutil.Error, OSError):
        return []
    helpers = set()
    for process in descendants:
        with contextlib.suppress(psutil.Error, OSError):
            # A fork of the worker, such as multiprocessing makes, has the worker's command line.
            if interpreter.MARK in (command := process.cmdline()) and command != own_command:
                helpers.update([process, *process.children(recursive=True)])
    return [process for process in descendants if process not in helpers]


def memory_of(pid: int, programs: list[psutil.Process], limit: int) -> int:
    """The bytes that a worker and its programs use. Below the limit, what they share may count twice."""
    try:
        own = _bytes_in_use(psutil.Process(pid))
    except psutil.Error:
        return 0
    at_most = own + sum(map(_bytes_in_use, programs))
    return at_most if at_most <= limit else own + sum(map(_bytes_not_shared, programs))


def kill(programs: list[psutil.Process]) -> None:
    for process in programs:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _bytes_in_use(process: psutil.Process) -> int:
    """Mapped files do not count, since the system can take their pages back."""
    try:
        usage = process.memory_info()
    except (psutil.Error, OSError):
        return 0
    if sys.platform == "win32":
        return min(usage.private, usage.rss) if usage.private else usage.rss
    if sys.platform == "darwin":
        return _footprint(process.pid) or usage.rss
    return int(usage.rss - getattr(usage, "shared", 0))


def _bytes_not_shared(process: psutil.Process) -> int:
    """Slower to find out. A forked process seems to use all of its parent's memory; this leaves it out."""
    try:
        return min(_bytes_in_use(process), int(process.memory_full_info().uss) or sys.maxsize)
    except (psutil.Error, OSError):
        return _bytes_in_use(process)


def _footprint(pid: int) -> int:
    """What Activity Monitor shows as Memory, which psutil does not give. It is 0 if the call fails."""
    # struct rusage_info_v0: a UUID of 16 bytes, then ten numbers, of which ri_phys_footprint is the eighth.
    info = (ctypes.c_uint64 * 12)()
    failed = ctypes.CDLL(None).proc_pid_rusage(pid, 0, ctypes.byref(info))
    return 0 if failed else int(info[2 + 7])
