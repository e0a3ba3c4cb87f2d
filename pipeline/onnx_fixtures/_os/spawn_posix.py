"""Workers on macOS and the BSDs, where system libraries do not survive a fork: each is a new interpreter."""

import contextlib
import os
import signal
import socket
import subprocess
from multiprocessing.connection import Connection

from onnx_fixtures._os import interpreter, process

# It waits in the worker's process group for its input to close, which happens however the owner ends.
_GUARD = 'read line; rm -rf -- "$1"; kill -s KILL 0'


class SpawnedProcess:
    """A worker in a process group of its own, beside a guard. See `worker.Process`."""

    def __init__(self, scratch: str, *, verbose: bool) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            for each in ours, theirs:
                each.setblocking(True)
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, interpreter.MARK, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
            try:
                self._process = subprocess.Popen(
                    interpreter.command(process.__name__, theirs.fileno(), "verbose" if verbose else "quiet"),
                    env=interpreter.environment(),
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    process_group=self._guard.pid,
                )
            except BaseException:
                self._guard.communicate()
                raise
            self.connection = Connection(ours.detach())

    def ending(self, *, wait: bool = False) -> int | None:
        return self._process.wait() if wait else self._process.poll()

    def kill(self, pid: int | None) -> None:
        kill_group(self._guard.pid)
        self._process.kill()

    def close(self) -> None:
        self._process.wait()
        self._guard.communicate()


def kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
