"""The local executor: reused workers, each watched for crashes, time and memory."""

import contextlib
import os
import select
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from onnx_fixtures._errors import CaseError
from onnx_fixtures._run import machine
from onnx_fixtures._run.job import Job, Outcome, work
from onnx_fixtures._run.process import Guard, Worker, request
from onnx_fixtures._tree import publish

_TICK = 0.05
# A small job waits in a worker's pipe behind the current one, so the worker never waits for us.
_QUEUE_AHEAD_BYTES = 2**14
_QUEUE_AHEAD_MEMORY = 2**24


class _Slot:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.jobs: deque[Job] = deque()
        self.since = 0.0
        self.served = 0


class Pool:
    def __init__(self, size: int, *, verbose: bool) -> None:
        self._size, self._verbose = size, verbose
        self._guard = Guard()
        self._slots: dict[int, _Slot] = {}
        self._waiting: deque[Job] = deque()
        self._budget = machine.free_memory()
        self._default_limit = int(machine.total_memory() * 0.9)

    def run(self, jobs: Iterable[Job], progress: Callable[[str, str], None]) -> Iterator[Outcome]:
        self._waiting = deque(jobs)
        next_tick = time.monotonic() + _TICK
        while self._waiting or any(slot.jobs for slot in self._slots.values()):
            self._dispatch()
            busy = {
                slot.worker.connection.fileno(): number for number, slot in self._slots.items() if slot.jobs
            }
            poll = select.poll()
            for descriptor in busy:
                poll.register(descriptor, select.POLLIN)
            for descriptor, _ in poll.poll(_TICK * 1000):
                yield from self._receive(busy[descriptor])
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

    def _dispatch(self) -> None:
        for number in range(self._size):
            slot = self._slots.get(number)
            if self._waiting and not (slot and slot.jobs) and (job := self._take()):
                if slot and slot.worker.has_died():
                    self._slots.pop(number).worker.stop()
                if number not in self._slots:
                    self._slots[number] = _Slot(Worker(self._guard, verbose=self._verbose))
                slot = self._slots[number]
                slot.jobs.append(job)
                slot.since = time.monotonic()
                slot.worker.send(request(work, job))
        for slot in self._slots.values():
            if len(slot.jobs) == 1 and slot.served and len(self._waiting) > 4 * self._size:
                job = self._waiting[0]
                if (
                    job.memory < _QUEUE_AHEAD_MEMORY
                    and len(message := request(work, job)) < _QUEUE_AHEAD_BYTES
                ):
                    slot.jobs.append(self._waiting.popleft())
                    slot.worker.send(message)

    def _take(self) -> Job | None:
        """The first job that fits in memory beside those that are running."""
        running = [job.memory for slot in self._slots.values() for job in slot.jobs]
        for index, job in enumerate(self._waiting):
            if not running or job.memory < _QUEUE_AHEAD_MEMORY or sum(running) + job.memory <= self._budget:
                del self._waiting[index]
                return job
        return None

    def _receive(self, number: int) -> Iterator[Outcome]:
        slot = self._slots[number]
        try:
            outcome = slot.worker.connection.recv()
        except (EOFError, OSError):
            yield self._abandon(number)
            return
        slot.jobs.popleft()
        slot.since, slot.served = time.monotonic(), slot.served + 1
        yield outcome

    def _inspect(self, progress: Callable[[str, str], None]) -> Iterator[Outcome]:
        for number, slot in list(self._slots.items()):
            job = slot.jobs[0] if slot.jobs else None
            progress(f"worker {number + 1}", f"{job.name}: {slot.worker.doing or 'starting'}" if job else "")
            if not job or slot.worker.connection.poll():
                continue
            limit = job._memory_limit or self._default_limit
            if slot.worker.has_died():
                yield self._abandon(number)
            elif time.monotonic() - slot.since > job._timeout:
                yield self._abandon(
                    number, f"timed out after {job._timeout:g} s; raise `timeout` if it needs longer"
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


def _tidy(job: Job) -> None:
    """Finish or undo what a killed worker was publishing. If that fails, the next run will."""
    spec = job._spec
    if job._settings.writes and os.path.isdir(spec.target):
        with contextlib.suppress(OSError, CaseError), publish.locked(spec.target, write=True, wait=False):
            publish.recover(spec.target)
            if spec.target != spec.home:
                os.rmdir(spec.target)
