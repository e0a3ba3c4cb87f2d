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
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from onnx_fixtures._os import interpreter, machine
from onnx_fixtures._os.process import LOG_FILE, STACK_FILE, STATUS_FILE, Answer, Launch, cut_log, last_lines

if TYPE_CHECKING:
    import psutil

    from onnx_fixtures._os.origin import Origin
    from onnx_fixtures._os.template import Template

Argument = TypeVar("Argument")
Result = TypeVar("Result")

TICK = 0.05
"""The seconds between two looks at a busy worker."""

_SECONDS_TO_START, _STARTS_TO_TRY = 180, 3
_SECONDS_BETWEEN_SEARCHES = 0.25
_MOST_LOG_BYTES = 2**24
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
    """A worker gave no answer, and is gone. `cause` is `crash` or `timeout`, or else `error`.

    `doing` is what it last announced, and `stack` is where its Python code was at a fatal signal.
    """

    def __init__(self, message: str, cause: Literal["crash", "timeout", "error"] = "error") -> None:
        super().__init__(message)
        self.cause, self.doing, self.stack = cause, "", ""


class StartError(WorkerError):
    """A worker never became ready."""


class Process(Protocol):
    """What each system's way of starting a worker provides."""

    connection: Connection

    def ending(self, *, wait: bool = False) -> int | str | None:
        """Its exit code, or words if that cannot be known, or None while it runs."""

    def kill(self, pid: int | None) -> None:
        """Kill it and whatever it started. `pid` is what it gave as its own, if it got that far."""

    def close(self) -> None:
        """After `kill`, let go of it."""


class Worker:
    """Making one does not wait. Either `call` it, or `ask` it and then `receive` and `supervise` it.

    `prepare` imports what it will need, and starts no thread. With `verbose` it prints where we do.
    Messages name it as `who`. `peak_memory` is the most that it was seen to use since its last answer.
    """

    def __init__(
        self,
        prepare: Callable[[], object] = object,
        origin: Origin | None = None,
        *,
        verbose: bool = False,
        who: str = "the worker",
    ) -> None:
        self.ran_user_code, self.peak_memory = False, 0
        self._prepare, self._origin, self._verbose, self._who = prepare, origin, verbose, who
        self._template: Template | None = None
        self._pid: int | None = None
        self._unsent, self._scratch, self._starts = b"", "", 0
        self._programs: list[psutil.Process] = []
        self._programs_found_at = self._since = 0.0
        self._launch()

    @property
    def doing(self) -> str:
        """What it last announced."""
        return self._read(STATUS_FILE).rstrip("\0") or "starting"

    @property
    def is_alive(self) -> bool:
        return not self.connection.closed and self._process.ending() is None

    def call(
        self,
        function: Callable[[Argument], Result],
        argument: Argument,
        *,
        timeout: float,
        memory: float | None = None,
    ) -> Result:
        """The result of a module's function, or its exception. The limits are those of `supervise`."""
        try:
            self.ask(function, [argument])
            while not (self.has_spoken(TICK) and (answer := self.receive())):
                self.supervise(timeout, memory)
        except BaseException:
            self.stop()
            raise
        if answer.error:
            raise _exception_in(answer)
        result: Result = answer.value
        return result

    def ask(self, function: Callable[[Argument], object], arguments: Sequence[Argument]) -> None:
        """Have an idle worker call a module's function on each argument, until it has run a user's code."""
        message = pickle.dumps((function, list(arguments)), pickle.HIGHEST_PROTOCOL)
        if self._pid:
            self._send(message)
        else:
            self._unsent = message

    def has_spoken(self, seconds: float = 0) -> bool:
        """Whether `receive` would return without waiting."""
        try:
            return self.connection.poll(seconds)
        except OSError:
            return True

    def receive(self) -> Answer | None:
        """The next answer, or None where it is only starting. If it has died, this raises WorkerError."""
        try:
            answer = Answer(*pickle.loads(self.connection.recv_bytes()))
        except (EOFError, OSError):
            self._note_death()
            return None
        if not self._pid:
            if answer.error:
                raise self._failed_start(answer.error)
            self._pid = answer.value
            if self._unsent:
                self._send(self._unsent)
            self._unsent = b""
            return None
        if answer.imported and self._origin:
            self._origin.learn(answer.imported, time.monotonic() - self._since)
        self._since, self.ran_user_code = time.monotonic(), answer.ran_user_code
        return answer

    def supervise(self, timeout: float, memory: float | None) -> None:
        """Raise WorkerError if a busy worker has died, or has taken more seconds or GiB for one answer."""
        seconds, is_alive = time.monotonic() - self._since, self.is_alive
        if self.has_spoken():
            return
        if not is_alive:
            self._note_death()
        elif not self._pid:
            if seconds > _SECONDS_TO_START:
                if self._template:
                    self._template.kill()
                raise self._failed_start(f"it was not ready after {_SECONDS_TO_START} s")
        elif seconds > timeout:
            raise self._ended(
                f"timed out after {timeout:.4g} s; raise `timeout` if it needs longer", "timeout"
            )
        elif seconds > TICK:
            limit = int(memory * 2**30) if memory else machine.default_memory_limit()
            self.peak_memory = max(self.peak_memory, in_use := self._memory_in_use(limit))
            if in_use > limit:
                raise self._ended(
                    f"passed the memory limit of {limit / 2**30:.3g} GiB; raise `memory` if it needs more"
                )
            self._limit_log()

    def stop(self) -> None:
        """End a worker that may be busy, and wait until it is gone."""
        from onnx_fixtures._os import usage

        if not self.connection.closed:
            if self._pid and self.is_alive:
                self._programs += usage.programs_of(self._pid)
            self._process.kill(self._pid)
            usage.kill(self._programs)  # Those that left its process group.
            self._process.ending(wait=bool(self._pid))
            self.close()

    def close(self) -> None:
        """End a worker that is not busy."""
        if not self.connection.closed:
            self._process.kill(self._pid)
            self.connection.close()
            self._process.close()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # The answer that never comes will tell.
            self.connection.send_bytes(message)
        self._since = time.monotonic()

    def _read(self, name: str) -> str:
        try:
            return Path(self._scratch, name).read_text("utf-8", errors="replace")
        except OSError:
            return ""

    def _limit_log(self) -> None:
        """A program that floods its log must not fill the disk."""
        path = Path(self._scratch, LOG_FILE)
        with contextlib.suppress(OSError):
            if path.stat().st_size > _MOST_LOG_BYTES:
                with path.open("a+b") as file:
                    cut_log(file, keep=last_lines(file).encode() + b"\n")

    def _memory_in_use(self, limit: int) -> int:
        """The bytes that it uses, with the programs that it has started. Near `limit`, it looks closer."""
        from onnx_fixtures._os import usage

        assert self._pid
        if time.monotonic() - self._programs_found_at > _SECONDS_BETWEEN_SEARCHES:
            self._programs, self._programs_found_at = usage.programs_of(self._pid), time.monotonic()
        return usage.memory_of(self._pid, self._programs, limit)

    def _note_death(self) -> None:
        """Raise WorkerError. One that died as it started tries again, since its template may have ended."""
        # A dying process closes its connection before it has an exit code, and a kill could change that.
        deadline = time.monotonic() + 1
        while (ending := self._process.ending()) is None and time.monotonic() < deadline:
            time.sleep(0.002)
        how = f"was lost: {ending}" if isinstance(ending, str) else _describe(ending)
        if self._pid:
            advice = (
                ""
                if self._read(LOG_FILE).strip()
                else "; run this case with --verbose to see its last output"
            )
            raise self._ended(how + advice)
        if self._starts == _STARTS_TO_TRY:
            raise self._failed_start(f"it {how}")
        self.close()
        self._launch()

    def _failed_start(self, reason: str) -> StartError:
        self.close()
        return StartError(f"a worker could not start: {reason}")

    def _ended(self, what: str, cause: Literal["crash", "timeout"] = "crash") -> WorkerError:
        """Stop the worker, and describe its end with what it left in its scratch folder."""
        with contextlib.suppress(OSError), open(os.path.join(self._scratch, LOG_FILE), "rb") as file:
            if words := last_lines(file):
                what += f"; the program last said: {words}"
        error = WorkerError(f"{self._who} {what}", cause)
        error.doing, error.stack = self.doing, self._read(STACK_FILE)
        self.stop()
        return error

    def _launch(self) -> None:
        self._starts += 1
        try:
            self._scratch = tempfile.mkdtemp(prefix="onnx-fixtures-")
            folder, prepare = interpreter.current_folder(), pickle.dumps(self._prepare)
            launch = Launch(interpreter.environment(), folder, self._scratch, prepare)
            self._process = self._start(launch)
        except OSError as error:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise StartError(f"a worker could not start: {error}") from error
        self.connection = self._process.connection
        self._send(pickle.dumps(launch))

    def _start(self, launch: Launch) -> Process:
        if sys.platform == "win32":
            from onnx_fixtures._os.spawn_windows import SpawnedProcess
        else:
            from onnx_fixtures._os.spawn_posix import SpawnedProcess
        if not interpreter.can_fork():
            return SpawnedProcess(launch.scratch, verbose=self._verbose)
        from onnx_fixtures._os.template import ForkedProcess, shared_template

        self._template = self._origin.template() if self._origin else shared_template()
        return ForkedProcess(self._template, launch.scratch, launch.prepare, verbose=self._verbose)


def wait_for_any(workers: list[Worker], seconds: float) -> list[Worker]:
    """Those of the workers that have spoken, as soon as there is one."""
    if sys.platform == "linux":  # Several times as quick as the portable way.
        by_descriptor, poll = {worker.connection.fileno(): worker for worker in workers}, select.poll()
        for descriptor in by_descriptor:
            poll.register(descriptor, select.POLLIN)
        return [by_descriptor[descriptor] for descriptor, _ in poll.poll(seconds * 1000)]
    for start in range(0, len(workers), 60):  # Windows waits for at most 63 things at once.
        some = {worker.connection: worker for worker in workers[start : start + 60]}
        if ready := wait(list(some), seconds if len(workers) <= 60 else min(seconds, 0.005)):
            return [worker for connection, worker in some.items() if connection in ready]
    return []


def _exception_in(answer: Answer) -> Exception:
    try:
        error: Any = pickle.loads(answer.value)
    except Exception:  # Its class is unknown here, or cannot be pickled.
        return WorkerError(answer.error)
    return error if isinstance(error, Exception) else WorkerError(answer.error)


def _describe(code: int | None) -> str:
    if code is None:
        return "hung up"
    if code < 0:
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return f"was killed by {name} ({signal.strsignal(-code)})"
    if code >= 0xC0000000:
        return f"was killed by {_WINDOWS_FAULTS.get(code, 'a fault')} (0x{code:X})"
    return f"exited with status {code}"
