"""The local executor: reused workers, each watched for crashes, time and memory."""

import contextlib
import os
import select
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._commands.task import Task
from onnx_fixtures._commands.worker import prepare, work
from onnx_fixtures._os import machine
from onnx_fixtures._os.process import Guard, Worker, request
from onnx_fixtures._tree import publish

_TICK = 0.05
# While cases are quick, several wait in each worker's pipe and we sleep between rounds. A worker then never
# waits for us, nor loses its core to us after every case.
_QUICK = 0.05
_NAP = 0.008
_QUEUE_AHEAD = 8
_QUEUE_AHEAD_BYTES = 2**13
_QUEUE_AHEAD_MEMORY = 2**24


class _Slot:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.jobs: deque[Task] = deque()
        self.since = 0.0
        self.is_quick = False


class Pool:
    def __init__(self, size: int, *, verbose: bool) -> None:
        self._size, self._verbose = size, verbose
        self._guard = Guard()
        self._slots: dict[int, _Slot] = {}
        self._waiting: deque[Task] = deque()
        self._budget = machine.free_memory()
        self._default_limit = int(machine.total_memory() * 0.9)

    def expect_job(self) -> None:
        """Start a worker ahead of time, so that it is ready when planning ends."""
        if len(self._slots) < self._size:
            self._start(len(self._slots))

    def run(self, jobs: Iterable[Task], progress: Callable[[str, str], None]) -> Iterator[Outcome]:
        self._waiting = deque(jobs)
        next_tick = time.monotonic() + _TICK
        while self._waiting or any(slot.jobs for slot in self._slots.values()):
            self._dispatch()
            if all(len(slot.jobs) == _QUEUE_AHEAD for slot in self._slots.values()):
                time.sleep(_NAP)
            busy = {
                slot.worker.connection.fileno(): number for number, slot in self._slots.items() if slot.jobs
            }
            poll = select.poll()
            for descriptor in busy:
                poll.register(descriptor, select.POLLIN)
            ready = poll.poll(_TICK * 1000)
            while ready:
                for descriptor, _ in ready:
                    yield self._receive(number := busy[descriptor])
                    if number not in self._slots or not self._slots[number].jobs:
                        poll.unregister(descriptor)
                ready = poll.poll(0)
            if time.monotonic() >= next_tick:
                yield from self._inspect(progress)
                next_tick = time.monotonic() + _TICK

    def close(self) -> None:
        slots, self._slots = list(self._slots.values()), {}
        for slot in slots:
            slot.worker.stop()
        for slot in slots:
            for job in slot.jobs:
                _tidy(job)
        self._guard.close()

    def _start(self, number: int) -> _Slot:
        self._slots[number] = _Slot(Worker(self._guard, prepare, verbose=self._verbose))
        return self._slots[number]

    def _dispatch(self) -> None:
        for number in range(self._size):
            slot = self._slots.get(number)
            if self._waiting and not (slot and slot.jobs) and (job := self._take()):
                if slot and slot.worker.has_died():
                    self._slots.pop(number).worker.stop()
                slot = self._slots.get(number) or self._start(number)
                slot.jobs.append(job)
                slot.since = time.monotonic()
                slot.worker.send(request(work, job))
        for slot in self._slots.values():
            depth = min(_QUEUE_AHEAD, len(self._waiting) // (2 * self._size)) if slot.is_quick else 0
            while 0 < len(slot.jobs) < depth and self._waiting[0].memory < _QUEUE_AHEAD_MEMORY:
                if len(message := request(work, self._waiting[0])) > _QUEUE_AHEAD_BYTES:
                    break
                slot.jobs.append(self._waiting.popleft())
                slot.worker.send(message)

    def _take(self) -> Task | None:
        """The first job that fits in memory beside those that are running."""
        running = [job.memory for slot in self._slots.values() for job in slot.jobs]
        for index, job in enumerate(self._waiting):
            if not running or job.memory < _QUEUE_AHEAD_MEMORY or sum(running) + job.memory <= self._budget:
                del self._waiting[index]
                return job
        return None

    def _receive(self, number: int) -> Outcome:
        slot = self._slots[number]
        try:
            outcome: Outcome = slot.worker.connection.recv()
        except (EOFError, OSError):
            return self._abandon(number)
        slot.jobs.popleft()
        slot.since, slot.is_quick = time.monotonic(), outcome._result.seconds < _QUICK
        return outcome

    def _inspect(self, progress: Callable[[str, str], None]) -> Iterator[Outcome]:
        for number, slot in list(self._slots.items()):
            job = slot.jobs[0] if slot.jobs else None
            progress(f"worker {number + 1}", f"{job.name}: {slot.worker.doing or 'starting'}" if job else "")
            if not job or slot.worker.connection.poll():
                continue
            limit = job.memory_limit or self._default_limit
            if slot.worker.has_died():
                yield self._abandon(number)
            elif time.monotonic() - slot.since > job.timeout:
                yield self._abandon(
                    number, f"timed out after {job.timeout:g} s; raise `timeout` if it needs longer"
                )
            elif slot.worker.memory() > limit:
                advice = "raise `memory` if it needs more"
                yield self._abandon(number, f"passed the memory limit of {limit / 2**30:.3g} GiB; {advice}")

    def _abandon(self, number: int, cause: str = "") -> Outcome:
        slot = self._slots.pop(number)
        ending = slot.worker.stop()
        job = slot.jobs.popleft()
        self._waiting.extendleft(slot.jobs)
        _tidy(job)
        cause = cause or f"the worker {ending}; run this case with --verbose to see its last output"
        return job.fail(f"{slot.worker.doing or 'starting'}: {cause}")


def _tidy(job: Task) -> None:
    """Finish or undo what a killed worker was publishing. If that fails, the next run will."""
    spec = job.spec
    if job.settings.writes and os.path.isdir(spec.target):
        with contextlib.suppress(OSError, CaseError), publish.locked(spec.target, write=True, wait=False):
            publish.recover(spec.target)
            if spec.target != spec.home:
                os.rmdir(spec.target)
