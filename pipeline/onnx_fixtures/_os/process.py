"""Worker processes that can be watched, killed at any moment, and never outlive their parent.

Each worker has a pipe of its own. With a pipe and a mutex shared between workers, as pools usually
have, one SIGKILL at the wrong moment would stop them all.
"""

import contextlib
import mmap
import os
import pickle
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

import psutil

_STATUS_BYTES = 96
_status: mmap.mmap | None = None
_parent_ends: set[Connection] = set()


def announce(doing: str) -> None:
    """In a worker, say what it is doing now. The parent can read this even after a crash."""
    if _status is not None:
        _status[:] = doing.encode()[:_STATUS_BYTES].ljust(_STATUS_BYTES, b"\0")


def _fork(serve: Callable[[Connection], None]) -> tuple[int, Connection]:
    ours, theirs = Pipe()
    _parent_ends.add(ours)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # Held back so that the child cannot unwind into the parent's code.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            while _parent_ends:
                _parent_ends.pop().close()
            serve(theirs)
        except (EOFError, ConnectionError):
            pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    theirs.close()
    return pid, ours


def _detach(*, verbose: bool) -> None:
    """Leave the terminal to the parent."""
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor, replacement in (0, nowhere), (2, 2 if verbose else nowhere), (1, 2):
        os.dup2(replacement, descriptor)
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


class Guard:
    """A process that waits for this one to end, however it ends, and then clears up after it."""

    def __init__(self) -> None:
        self.scratch = tempfile.mkdtemp(prefix="onnx-fixtures-")
        self._pid, self._connection = _fork(self._serve)

    def watch(self, pid: int, watched: bool = True) -> None:
        with contextlib.suppress(OSError):
            self._connection.send((pid, watched))

    def close(self) -> None:
        self.watch(0)
        _parent_ends.discard(self._connection)
        self._connection.close()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _serve(self, connection: Connection) -> None:
        _detach(verbose=False)
        groups = {}
        try:
            while (message := connection.recv())[0]:
                groups[message[0]] = message[1]
        finally:
            for pid in filter(groups.get, groups):
                _kill_group(pid)
            shutil.rmtree(self.scratch, ignore_errors=True)


class Worker:
    """A process that answers each pickled `(function, argument)` with the function's result.

    With a guard it leads a process group, so whatever it starts dies with it. Without one it is the
    helper of another worker, in that worker's group.
    """

    def __init__(
        self, guard: Guard | None, prepare: Callable[[], None] | None = None, *, verbose: bool = False
    ) -> None:
        self._guard, self._prepare, self._verbose = guard, prepare, verbose
        self._status = mmap.mmap(-1, _STATUS_BYTES)
        self._exit_code: int | None = None
        self.pid, self.connection = _fork(self._serve)
        if guard:
            with contextlib.suppress(OSError):
                os.setpgid(self.pid, self.pid)
            guard.watch(self.pid)

    @property
    def doing(self) -> str:
        return self._status[:].rstrip(b"\0").decode(errors="replace")

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # The answer that never comes will tell.
            self.connection.send_bytes(message)

    def has_died(self) -> bool:
        if self._exit_code is None:
            self._reap(os.WNOHANG)
        return self._exit_code is not None

    def memory(self) -> int:
        """Bytes in use, not counting mapped files, which the system can take back."""
        try:
            usage = psutil.Process(self.pid).memory_info()
        except psutil.Error:
            return 0
        return int(usage.rss - getattr(usage, "shared", 0))

    def stop(self) -> str:
        """End the process if it has not ended, and say how it did."""
        if self._guard:
            _kill_group(self.pid)
            self._guard.watch(self.pid, False)
        if not self.has_died():
            os.kill(self.pid, signal.SIGKILL)
            self._reap(0)
        _parent_ends.discard(self.connection)
        self.connection.close()
        code = self._exit_code or 0
        if code >= 0:
            return f"exited with status {code}"
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return f"was killed by {name} ({signal.strsignal(-code)})"

    def _reap(self, flags: int) -> None:
        try:
            pid, status = os.waitpid(self.pid, flags)
        except ChildProcessError:
            self._exit_code = 1
        else:
            self._exit_code = os.waitstatus_to_exitcode(status) if pid else None

    def _serve(self, connection: Connection) -> None:
        global _status
        _status = self._status
        if self._guard:
            _detach(verbose=self._verbose)
            tempfile.tempdir = self._guard.scratch
            # Cases run side by side, and the last bits of a product depend on the number of threads.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            if "faulthandler" in sys.modules:
                sys.modules["faulthandler"].disable()
        if self._prepare:
            self._prepare()
        while True:
            function, argument = pickle.loads(connection.recv_bytes())
            answer = function(argument)
            announce("")
            connection.send_bytes(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))


def request(function: Callable[[Any], object], argument: object) -> bytes:
    return pickle.dumps((function, argument), pickle.HIGHEST_PROTOCOL)
