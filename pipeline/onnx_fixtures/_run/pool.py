"""The local executor: it hands tasks to workers, and watches each for crashes, time and memory.

A worker serves case after case, until one runs a user's code. Then a clean worker takes its place.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._api.results import Cause
from onnx_fixtures._commands.task import Task
from onnx_fixtures._commands.worker import prepare, work
from onnx_fixtures._os import locks, machine
from onnx_fixtures._os.process import request
from onnx_fixtures._os.worker import UNREAD_BYTES, Worker, WorkerError, wait_for_any
from onnx_fixtures._recipes.registry import LocalPlugin, PluginSet
from onnx_fixtures._run.library_templates import LibraryTemplates
from onnx_fixtures._tree import recovery

if TYPE_CHECKING:
    from onnx_fixtures._os.template import Template

_TICK = 0.05
_STARTS_TO_TRY = 3
_SMALL_TASK_MEMORY = 2**24
# While cases are quick, several wait in each worker's pipe and we sleep between rounds. A worker then never
# waits for us, nor loses its core to us after every case.
_QUICK_SECONDS = 0.05
_NAP = 0.008
_QUEUE_AHEAD = 8


class _Slot:
    """A worker and its tasks. It is on the first, since `since`. None is sent before the worker is ready."""

    def __init__(self, number: int, worker: Worker, template: Template | None) -> None:
        self.number, self.worker, self.template = number, worker, template
        self.tasks: deque[Task] = deque()
        self.sent_bytes: deque[int] = deque()
        self.plugin_files: tuple[LocalPlugin, ...] = ()
        self.since = 0.0
        self.peak_memory = 0
        self.is_quick = False

    def suits(self, task: Task, template: Template | None) -> bool:
        """Whether the worker has loaded nothing that the task would not load itself."""
        return template is self.template and self.plugin_files in ((), task.spec.recipe.plugins.local)

    def begin(self) -> None:
        self.since = time.monotonic()
        self.send(self.tasks[0], request(work, self.tasks[0]))

    def with_peak_memory(self, outcome: Outcome) -> Outcome:
        """The outcome of the task that has just ended. The next one is measured anew."""
        peak, self.peak_memory = self.peak_memory, 0
        return dataclasses.replace(outcome, _peak_memory=peak) if peak else outcome

    def send(self, task: Task, message: bytes) -> None:
        self.plugin_files = task.spec.recipe.plugins.local
        self.sent_bytes.append(len(message))
        self.worker.send(message)


class Pool:
    def __init__(self, size: int, *, verbose: bool) -> None:
        self._size, self._verbose = size, verbose
        self._slots: dict[int, _Slot] = {}
        self._waiting: deque[Task] = deque()
        self._libraries = LibraryTemplates()
        self._failed_starts = 0
        self._why_no_worker = ""

    def expect_job(self, plugins: PluginSet = PluginSet()) -> None:  # noqa: B008
        """Start a worker ahead of time, so that it is ready when planning ends."""
        if len(self._slots) < self._size and not self._failed_starts:
            self._start(plugins, None)

    def run(self, tasks: Iterable[Task], progress: Callable[[str, str], None]) -> Iterator[Outcome]:
        self._waiting = deque(tasks)
        next_tick = time.monotonic() + _TICK
        while self._waiting or any(slot.tasks for slot in self._slots.values()):
            self._hand_out()
            if self._failed_starts >= _STARTS_TO_TRY:
                yield from self._give_up()
                return
            self._queue_ahead()
            yield from self._collect()
            if time.monotonic() >= next_tick:
                yield from self._inspect(progress)
                next_tick = time.monotonic() + _TICK

    def close(self) -> None:
        slots, self._slots = list(self._slots.values()), {}
        for slot in slots:
            if slot.tasks:
                slot.worker.stop()
            else:
                slot.worker.close()
        for slot in slots:
            for task in slot.tasks:
                _tidy(task)
        self._libraries.close()

    def _start(self, plugins: PluginSet, template: Template | None) -> _Slot | None:
        try:
            worker = Worker(partial(prepare, plugins), verbose=self._verbose, template=template)
        except WorkerError as error:
            self._note_failed_start(error)
            return None
        number = min(set(range(len(self._slots) + 1)) - self._slots.keys())
        self._slots[number] = _Slot(number, worker, template)
        return self._slots[number]

    def _note_failed_start(self, error: WorkerError) -> None:
        """Go on with the workers that there are. Only the last one is tried again."""
        self._size = max(1, len(self._slots))
        self._why_no_worker = str(error)
        if not self._slots:
            self._failed_starts += _STARTS_TO_TRY if error.cause == "timeout" else 1

    def _give_up(self) -> Iterator[Outcome]:
        self._failed_starts = 0
        while self._waiting:
            yield dataclasses.replace(self._waiting.popleft().fail(self._why_no_worker), _tried=False)

    def _hand_out(self) -> None:
        """Give a task to each idle worker, and start workers for more."""
        while self._waiting and self._failed_starts < _STARTS_TO_TRY:
            idle = [slot for slot in self._slots.values() if not slot.tasks]
            if not idle and len(self._slots) >= self._size:
                return
            if (task := self._take()) is None:
                return
            if slot := self._slot_for(task, idle):
                slot.tasks.append(task)
                if slot.worker.is_ready:
                    slot.begin()
            else:
                self._waiting.appendleft(task)

    def _slot_for(self, task: Task, idle: list[_Slot]) -> _Slot | None:
        template = self._libraries.template_for(task)
        for slot in idle:
            if slot.suits(task, template) and not (slot.worker.is_ready and slot.worker.has_died()):
                return slot
        if idle:
            self._dismiss(idle[0])
        return self._start(task.spec.recipe.plugins, template)

    def _take(self) -> Task | None:
        """The first task that fits in memory beside those that are running."""
        running = [task.memory for slot in self._slots.values() for task in slot.tasks]
        for index, task in enumerate(self._waiting):
            is_small = task.memory < _SMALL_TASK_MEMORY
            if is_small or sum(running) + task.memory <= self._free_memory or not running:
                del self._waiting[index]
                return task
        return None

    @cached_property
    def _free_memory(self) -> int:
        """As it was before the first large task started."""
        return machine.free_memory()

    def _queue_ahead(self) -> None:
        for slot in self._slots.values():
            depth = min(_QUEUE_AHEAD, len(self._waiting) // (2 * self._size))
            while slot.is_quick and 0 < len(slot.tasks) < depth:
                task = self._waiting[0]
                if task.memory >= _SMALL_TASK_MEMORY or not slot.suits(
                    task, self._libraries.template_for(task)
                ):
                    break
                message = request(work, task)
                if sum(slot.sent_bytes) + len(message) > UNREAD_BYTES:
                    break
                slot.tasks.append(self._waiting.popleft())
                slot.send(task, message)

    def _collect(self) -> Iterator[Outcome]:
        """Wait a tick at most for a worker to speak, then take all that has been said."""
        if all(len(slot.tasks) == _QUEUE_AHEAD for slot in self._slots.values()):
            time.sleep(_NAP)
        seconds = _TICK
        while busy := {slot.worker: slot for slot in self._slots.values() if slot.tasks}:
            if not (spoken := wait_for_any(list(busy), seconds)):
                return
            for worker in spoken:
                if worker.is_ready:
                    yield self._receive(busy[worker])
                else:
                    self._greet(busy[worker])
            seconds = 0

    def _greet(self, slot: _Slot) -> None:
        try:
            slot.worker.receive_greeting()
        except WorkerError as error:
            del self._slots[slot.number]
            self._waiting.extendleft(slot.tasks)
            self._note_failed_start(error)
        else:
            self._failed_starts = 0
            slot.begin()

    def _receive(self, slot: _Slot) -> Outcome:
        answer = slot.worker.receive()
        if answer is None:
            return self._abandon(slot)
        task = slot.tasks.popleft()
        slot.sent_bytes.popleft()
        outcome: Outcome = task.fail(answer.error, "error") if answer.error else answer.value
        slot.since, slot.is_quick = time.monotonic(), outcome._result.seconds < _QUICK_SECONDS
        if answer.ran_user_code:
            self._dismiss(slot)
            if answer.imported.other:
                modules = [*answer.imported.other, *answer.imported.common]
                self._libraries.learn(task, modules, outcome._result.seconds, self._waiting)
        return slot.with_peak_memory(outcome)

    def _dismiss(self, slot: _Slot) -> None:
        """Let go of a worker that is on no task. Those that were queued for it wait again."""
        del self._slots[slot.number]
        slot.worker.close()
        self._waiting.extendleft(reversed(slot.tasks))

    def _inspect(self, progress: Callable[[str, str], None]) -> Iterator[Outcome]:
        for number in range(max([self._size - 1, *self._slots]) + 1):
            slot = self._slots.get(number)
            if slot is None or not slot.tasks:
                progress(f"worker {number + 1}", "")
                continue
            progress(f"worker {number + 1}", f"{slot.tasks[0].name}: {slot.worker.doing or 'starting'}")
            if not slot.worker.is_ready:
                if slot.worker.has_died() or slot.worker.is_overdue:
                    self._greet(slot)
            elif outcome := self._enforce_limits(slot):
                yield outcome

    def _enforce_limits(self, slot: _Slot) -> Outcome | None:
        task, seconds = slot.tasks[0], time.monotonic() - slot.since
        has_died = slot.worker.has_died()
        if slot.worker.has_spoken():
            return None
        if has_died:
            return self._abandon(slot)
        if seconds > task.timeout:
            reason = f"timed out after {task.timeout:g} s; raise `timeout` if it needs longer"
            return self._abandon(slot, reason, "timeout")
        if seconds <= _TICK:
            return None
        limit = task.memory_limit or machine.default_memory_limit()
        slot.peak_memory = max(slot.peak_memory, slot.worker.memory_in_use(limit))
        if slot.peak_memory > limit:
            reason = f"passed the memory limit of {limit / 2**30:.3g} GiB; raise `memory` if it needs more"
            return self._abandon(slot, reason)
        return None

    def _abandon(self, slot: _Slot, reason: str = "", cause: Cause = "crash") -> Outcome:
        """Stop a worker and fail its task. Without a `reason`, the worker has died."""
        del self._slots[slot.number]
        doing = slot.worker.doing or "starting"
        reason = reason and slot.worker.with_last_words(reason)
        ending = slot.worker.stop(has_hung_up=not reason)
        task = slot.tasks.popleft()
        self._waiting.extendleft(reversed(slot.tasks))
        _tidy(task)
        reason = reason or f"the worker {ending}; run this case with --verbose to see its last output"
        return slot.with_peak_memory(task.fail(f"{doing}: {reason}", cause))


def _tidy(task: Task) -> None:
    """Finish or undo what a killed worker was publishing. If that fails, the next run will."""
    spec = task.spec
    if task.settings.writes and os.path.isdir(spec.target):
        with contextlib.suppress(OSError, CaseError), locks.locked(spec.target, write=True, wait=False):
            recovery.recover(spec.target)
            if spec.target != spec.home:
                os.rmdir(spec.target)
