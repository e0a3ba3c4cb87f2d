"""A worker as its owner sees it: a clean process that can be watched and killed, and never outlives it.

Each worker has a connection of its own. With a pipe and a mutex shared between workers, as pools usually
have, one kill at the wrong moment would stop them all.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Literal, Protocol

from onnx_fixtures._os import interpreter
from onnx_fixtures._os.process import LOG_FILE, STATUS_FILE, Answer, Launch, last_lines

if TYPE_CHECKING:
    import psutil

    from onnx_fixtures._os.template import Template

SECONDS_TO_START = 180
UNREAD_BYTES = 2**16 if sys.platform == "linux" else 7 * 2**10
"""How much can be sent to a busy worker without waiting for it to read."""

_SECONDS_BETWEEN_SEARCHES = 0.25
_WINDOWS_FAULTS = {
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "an integer division by zero",
    0xC0000095: "an integer overflow",
    0xC00000FD: "a stack overflow",
    0xC0000374: "a corrupted heap",
    0xC0000409: "an abort",
}


class WorkerError(Exception):
    """A worker gave no answer. `cause` is `crash` or `timeout`, or else `error`."""

    def __init__(self, message: str, cause: Literal["crash", "timeout", "error"] = "error") -> None:
        super().__init__(message)
        self.cause = cause


class Process(Protocol):
    """What each system's way of starting a worker provides."""

    connection: Connection

    def ending(self, *, wait: bool = False) -> int | str | None:
        """Its exit code, or words if that cannot be known, or None while it runs."""

    def kill(self, pid: int | None) -> None:
        """Kill it and whatever it started. `pid` is what it gave as its own, if it got that far."""

    def close(self) -> None:
        """After `kill`, let go of it."""


def can_fork() -> bool:
    """Whether workers are forked from a template. If not, each is a new interpreter."""
    wanted = os.environ.get("ONNX_FIXTURES_START") != "spawn"
    return wanted and sys.platform == "linux" and os.path.exists("/proc/self/status")


class Worker:
    """Making one does not wait. Once its connection is readable, call `receive_greeting`; then send requests.

    `prepare` imports what it will need, and opens no session. With `verbose` it prints where we do.
    """

    def __init__(
        self, prepare: Callable[[], object], *, verbose: bool = False, template: Template | None = None
    ) -> None:
        self.pid: int | None = None
        self._deadline = time.monotonic() + SECONDS_TO_START
        self._template, self._scratch = template, ""
        self._programs: list[psutil.Process] = []
        self._programs_found_at = 0.0
        try:
            self._scratch = tempfile.mkdtemp(prefix="onnx-fixtures-")
            launch = Launch(
                interpreter.environment(), interpreter.current_folder(), self._scratch, pickle.dumps(prepare)
            )
            self._process = self._start(launch, verbose)
        except OSError as error:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise WorkerError(f"a worker could not start: {error}") from error
        self.connection = self._process.connection
        self.send(pickle.dumps(launch))

    @property
    def is_ready(self) -> bool:
        return self.pid is not None

    @property
    def is_overdue(self) -> bool:
        return not self.is_ready and time.monotonic() > self._deadline

    @property
    def doing(self) -> str:
        """What it last announced."""
        try:
            with open(os.path.join(self._scratch, STATUS_FILE), "rb") as file:
                return file.read().rstrip(b"\0").decode(errors="replace")
        except OSError:
            return ""

    def with_last_words(self, problem: str) -> str:
        """The problem, and the last lines of the program that the worker is running. Ask before `stop`."""
        with contextlib.suppress(OSError), open(os.path.join(self._scratch, LOG_FILE), "rb") as file:
            if words := last_lines(file):
                return f"{problem}; the program last said: {words}"
        return problem

    def receive_greeting(self) -> None:
        """Call this when a new worker is readable, dead or overdue. It may stop it and raise WorkerError."""
        answer = self.receive() if self.has_spoken() else None
        if answer and not answer.error:
            self.pid = answer.value
            return
        if answer:
            reason = answer.error
        elif self.is_overdue:
            reason = f"it was not ready after {SECONDS_TO_START} s"
            if self._template:
                self._template.kill()
        else:
            ending = self._process.ending(wait=True)
            reason = ending if isinstance(ending, str) else f"it {_describe(ending)}"
        self.close()
        raise WorkerError(f"a worker could not start: {reason}", "timeout" if self.is_overdue else "error")

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # The answer that never comes will tell.
            self.connection.send_bytes(message)

    def has_spoken(self, seconds: float = 0) -> bool:
        """Whether `receive` would return without waiting."""
        try:
            return self.connection.poll(seconds)
        except OSError:
            return True

    def receive(self) -> Answer | None:
        """The next answer, or None if the worker has died."""
        try:
            answer: Answer = self.connection.recv()
        except (EOFError, OSError):
            return None
        if self._template and answer.imported.common:
            self._template.import_ahead(answer.imported.common)
        return answer

    def has_died(self) -> bool:
        return self._process.ending() is not None

    def memory_in_use(self, limit: int) -> int:
        """The bytes that it uses, with the programs that it has started. Near `limit`, it looks closer."""
        from onnx_fixtures._os import usage

        assert self.pid
        if time.monotonic() - self._programs_found_at > _SECONDS_BETWEEN_SEARCHES:
            self._programs, self._programs_found_at = usage.programs_of(self.pid), time.monotonic()
        return usage.memory_of(self.pid, self._programs, limit)

    def stop(self, *, has_hung_up: bool = False) -> str:
        """End a worker that may be busy, wait until it is gone, and say how it ended."""
        from onnx_fixtures._os import usage

        if has_hung_up:
            self._let_it_end()
        if self.pid and not self.has_died():
            self._programs += usage.programs_of(self.pid)
        self._process.kill(self.pid)
        usage.kill(self._programs)  # Those that left its process group.
        ending = self._process.ending(wait=self.is_ready)
        self._release()
        return f"was lost: {ending}" if isinstance(ending, str) else _describe(ending)

    def close(self) -> None:
        """End a worker that is not busy."""
        self._process.kill(self.pid)
        self._release()

    def _let_it_end(self) -> None:
        """A dying process closes its connection before it has an exit code, and a kill could change that."""
        deadline = time.monotonic() + 1
        while not self.has_died() and time.monotonic() < deadline:
            time.sleep(0.002)

    def _release(self) -> None:
        self.connection.close()
        self._process.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _start(self, launch: Launch, verbose: bool) -> Process:
        if sys.platform == "win32":
            from onnx_fixtures._os.spawn_windows import SpawnedProcess
        else:
            from onnx_fixtures._os.spawn_posix import SpawnedProcess
        if not can_fork():
            return SpawnedProcess(launch.scratch, verbose=verbose)
        from onnx_fixtures._os.template import ForkedProcess, shared_template

        self._template = self._template or shared_template()
        return ForkedProcess(self._template, launch.scratch, launch.prepare, verbose=verbose)


def wait_for_any(workers: list[Worker], seconds: float) -> list[Worker]:
    """Those of the workers that have spoken, as soon as there is one."""
    if sys.platform != "linux":
        # Windows waits for at most 63 things at once, and some Pythons for macOS lack `select.poll`.
        for start in range(0, len(workers), 60):
            some = {worker.connection: worker for worker in workers[start : start + 60]}
            ready = wait(list(some), seconds if len(workers) <= 60 else min(seconds, 0.005))
            if ready:
                return [worker for connection, worker in some.items() if connection in ready]
        return []
    by_descriptor = {worker.connection.fileno(): worker for worker in workers}
    poll = select.poll()
    for descriptor in by_descriptor:
        poll.register(descriptor, select.POLLIN)
    return [by_descriptor[descriptor] for descriptor, _ in poll.poll(seconds * 1000)]


def _describe(code: int | None) -> str:
    if code is None:
        return "hung up"
    if code < 0:
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return f"was killed by {name} ({signal.strsignal(-code)})"
    if code >= 0xC0000000:
        return f"was killed by {_WINDOWS_FAULTS.get(code, 'a fault')} (0x{code:X})"
    return f"exited with status {code}"
