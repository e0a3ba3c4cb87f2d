"""Handing tasks to workers on this machine.

A worker serves batch after batch of one kind of task, until it runs a user's code or dies.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._commands.task import Task
from onnx_fixtures._commands.worker import prepare, work
from onnx_fixtures._os import interpreter, locks, machine
from onnx_fixtures._os.origin import Origin
from onnx_fixtures._os.worker import TICK, StartError, Worker, WorkerError, wait_for_any
from onnx_fixtures._recipes.registry import PluginSet
from onnx_fixtures._tree import recovery

Progress = Callable[[str, str], None]

_SMALL_TASK_MEMORY = 2**24
_BATCH_SECONDS, _LARGEST_BATCH = 0.5, 256
_SHORTEST_NAP = 0.002
# Idle workers are kept for a caller who takes turns among engines.
_SPARE_WORKERS = 3


class Slot:
    """A worker, the `tasks` that it has been given, and those that it has `done`."""

    def __init__(self, worker: Worker, kind: Hashable) -> None:
        self.worker, self.kind = worker, kind
        self.tasks: deque[Task] = deque()
        self.done: list[Task] = []
        self.seconds = 0.0
        self.is_retiring = False

    @property
    def batch_size(self) -> int:
        """It grows with the number of cases that have shown how quick they are."""
        affordable = int(_BATCH_SECONDS * len(self.done) / self.seconds) if self.seconds else 1
        return max(1, min(affordable, len(self.done), _LARGEST_BATCH))

    @property
    def seconds_of_work(self) -> float:
        """How long the tasks after the present one should take."""
        return (len(self.tasks) - 1) * self.seconds / len(self.done) if self.done else 0


class Ended(NamedTuple):
    """A task's outcome, from a worker that had done `earlier` other tasks before."""

    task: Task
    outcome: Outcome
    slot: Slot | None = None
    earlier: int = 0


class Pool:
    """At most `size` workers are busy at a time."""

    def __init__(self, size: int, *, verbose: bool) -> None:
        self._size, self._verbose = size, verbose
        self._slots: list[Slot] = []
        self._waiting: dict[Hashable, deque[Task]] = {}
        self._to_isolate: deque[Task] = deque()
        self._origins: defaultdict[Hashable, Origin] = defaultdict(Origin)
        self._why_no_worker = ""

    def expect(self, task: Task) -> None:
        """Start a worker ahead of time, so that it is ready when planning ends."""
        if len(self._slots) < self._size and not self._why_no_worker:
            self._start(task)

    def run(self, tasks: Iterable[Task], progress: Progress) -> Iterator[Ended]:
        for task in tasks:
            self._waiting.setdefault(task.kind, deque()).append(task)
        next_look = time.monotonic() + TICK
        while self._waiting or self._to_isolate or self._busy():
            self._hand_out()
            if self._why_no_worker:
                yield from self._give_up()
            yield from self._collect()
            if time.monotonic() >= next_look:
                self._show(progress)
                for slot in self._busy():
                    yield from self._attend(slot, is_speaking=False)
                next_look = time.monotonic() + TICK

    def isolate(self, task: Task) -> None:
        """During `run`, have a task done next, in a worker that does nothing else."""
        self._to_isolate.append(task)

    def new_worker(self, task: Task) -> Worker:
        """A fresh worker that suits the task. It is the caller's to end."""
        setup = partial(prepare, task.spec.recipe.plugins)
        return Worker(setup, self._origins[task.kind], verbose=self._verbose)

    def close(self) -> None:
        slots, self._slots = self._slots, []
        self._waiting.clear()
        self._to_isolate.clear()
        for slot in slots:
            if slot.tasks:
                slot.worker.stop()
            slot.worker.close()
        for slot in slots:
            for task in slot.tasks:
                _tidy(task)
        while self._origins:
            self._origins.popitem()[1].close()

    def _busy(self) -> list[Slot]:
        return [slot for slot in self._slots if slot.tasks]

    def _hand_out(self) -> None:
        while len(self._busy()) < self._size and not self._why_no_worker:
            if self._to_isolate:
                if not self._fits(self._to_isolate[0]):
                    return
                if slot := self._start(self._to_isolate[0]):
                    slot.is_retiring = True
                    self._give(slot, [self._to_isolate.popleft()])
            elif not self._hand_out_batch():
                return

    def _hand_out_batch(self) -> bool:
        """False if no task can start now. A kind of task that has an idle worker goes first."""
        idle = {slot.kind: slot for slot in self._slots if not slot.tasks and slot.worker.is_alive}
        for kind in sorted(self._waiting, key=lambda kind: kind not in idle):
            queue = self._waiting[kind]
            if (first := next(filter(self._fits, queue), None)) is None:
                continue
            if slot := idle.get(kind) or self._start(first):
                queue.remove(first)
                batch, size = [first], min(slot.batch_size, len(queue) // (2 * self._size))
                while len(batch) < size and max(first.memory, queue[0].memory) < _SMALL_TASK_MEMORY:
                    batch.append(queue.popleft())
                if not queue:
                    del self._waiting[kind]
                self._give(slot, batch)
            return True
        return False

    def _give(self, slot: Slot, batch: list[Task]) -> None:
        slot.tasks.extend(batch)
        slot.worker.ask(work, batch)

    def _fits(self, task: Task) -> bool:
        """Whether there is memory for the task beside those that are running."""
        if task.memory < _SMALL_TASK_MEMORY:
            return True
        running = [slot.tasks[0].memory for slot in self._busy()]
        return sum(running) + task.memory <= self._free_memory or not running

    @cached_property
    def _free_memory(self) -> int:
        """As it was before the first large task started."""
        return machine.free_memory()

    def _start(self, task: Task) -> Slot | None:
        if len(self._slots) >= self._size + _SPARE_WORKERS:
            self._dismiss(next(slot for slot in self._slots if not slot.tasks))
        try:
            self._slots.append(Slot(self.new_worker(task), task.kind))
        except StartError as error:
            self._note_failed_start(error)
            return None
        return self._slots[-1]

    def _note_failed_start(self, error: StartError) -> None:
        """Go on with the workers that there are, if any."""
        self._size = max(1, len(self._busy()))
        if not self._busy():
            self._why_no_worker = str(error)

    def _give_up(self) -> Iterator[Ended]:
        tasks = [*self._to_isolate, *itertools.chain(*self._waiting.values())]
        reason, self._why_no_worker = self._why_no_worker, ""
        self._to_isolate.clear()
        self._waiting.clear()
        for task in tasks:
            yield Ended(task, dataclasses.replace(task.fail(reason), _tried=False))

    def _collect(self) -> Iterator[Ended]:
        """Wait a tick at most for a worker to speak, then take all that has been said."""
        # While every worker has work in hand we sleep, so that none loses its core to us after each case.
        if (nap := min((slot.seconds_of_work for slot in self._busy()), default=0) / 2) > _SHORTEST_NAP:
            time.sleep(min(nap, TICK))
        seconds = TICK
        while busy := {slot.worker: slot for slot in self._busy()}:
            if not (spoken := wait_for_any(list(busy), seconds)):
                return
            for worker in spoken:
                yield from self._attend(busy[worker], is_speaking=True)
            seconds = 0

    def _attend(self, slot: Slot, *, is_speaking: bool) -> Iterator[Ended]:
        """Take a busy worker's next answer, or else hold it to its task's limits."""
        task, worker = slot.tasks[0], slot.worker
        try:
            if not is_speaking:
                worker.supervise(task.timeout, task.memory_limit)
            if not is_speaking or not (answer := worker.receive()):
                return
        except StartError as error:
            self._dismiss(slot)
            self._note_failed_start(error)
            return
        except WorkerError as error:
            _tidy(task)
            outcome = task.lost(error)
        else:
            outcome = task.fail(answer.error, "error") if answer.error else answer.value
        if worker.peak_memory:
            outcome, worker.peak_memory = dataclasses.replace(outcome, _peak_memory=worker.peak_memory), 0
        slot.done.append(slot.tasks.popleft())
        slot.seconds += outcome._result.seconds
        if worker.ran_user_code or worker.connection.closed or (slot.is_retiring and not slot.tasks):
            self._dismiss(slot)
        yield Ended(task, outcome, slot, len(slot.done) - 1)

    def retire(self, slot: Slot) -> None:
        """Give a worker no further batch."""
        slot.is_retiring = True
        if slot in self._slots and not slot.tasks:
            self._dismiss(slot)

    def _dismiss(self, slot: Slot) -> None:
        """Let go of a worker that is on no task. Those that were queued for it wait again."""
        self._slots.remove(slot)
        slot.worker.close()
        if slot.tasks:
            self._waiting.setdefault(slot.kind, deque()).extendleft(reversed(slot.tasks))

    def _show(self, progress: Progress) -> None:
        doing = [f"{slot.tasks[0].name}: {slot.worker.doing}" for slot in self._busy()]
        for number in range(self._size):
            progress(f"worker {number + 1}", doing[number] if number < len(doing) else "")


def warm_up() -> None:
    """Have the template import what every worker needs, while this process is still reading the tree."""
    if interpreter.can_fork():
        with contextlib.suppress(StartError):
            Worker(partial(prepare, PluginSet())).close()


def _tidy(task: Task) -> None:
    """Finish or undo what a killed worker was publishing. If that fails, the next run will."""
    spec = task.spec
    if task.settings.writes and os.path.isdir(spec.target):
        with contextlib.suppress(OSError, CaseError), locks.locked(spec.target, write=True, wait=False):
            recovery.recover(spec.target)
            if spec.target != spec.home:
                os.rmdir(spec.target)
