"""What the commands `triage` and `hunt` share: their flags, their start and their end."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click
from msgspec import structs

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bug_reports.records import Bug, BugList
from onnx_fixtures_plugins.lib.bugs import folder
from onnx_fixtures_plugins.lib.bugs.concluding import Conclusion
from onnx_fixtures_plugins.lib.bugs.experiments import Bench
from onnx_fixtures_plugins.lib.bugs.inquiry import Inquiry
from onnx_fixtures_plugins.lib.bugs.progress import Progress
from onnx_fixtures_plugins.lib.bugs.summary import summary
from onnx_fixtures_plugins.lib.bugs.workers import Workers

# The rest of the budget is for making the smallest cases.
_SHARE_FOR_SEARCHING = 0.85


class Run:
    """One run of either command. Making one refuses what cannot work, before any case runs.

    `known` holds the names of the failing cases that the file of known failures lists.
    """

    def __init__(
        self, command: Literal["triage", "hunt"], setup: fx.CheckSetup, out: Path, options: Mapping[str, Any]
    ) -> None:
        if len(setup.engines) != 1 or not setup.engines[0].backend:
            raise fx.UsageError("name one engine, with --backend NAME, --command TEMPLATE or --serve PROGRAM")
        self._command, self._setup, self._out, self._options = command, setup, out, options
        self.engine, self.tree = setup.engines[0], setup.trees[0]
        own = folder.earlier_list(out, self.engine)
        self.earlier = {out: own} if own else {}
        for other in options.get("merge", ()):
            if not any(other.samefile(known) for known in self.earlier if other.exists()):
                self.earlier[other] = folder.list_for(other, self.engine)
        self.progress: dict[str, int] = {}
        self.known: set[str] = set()
        self.version = self.unfinished = ""
        self.was_interrupted = False
        self._error: Exception | None = None
        self._executor = self._find_executor(options["executor"])
        self.judge([out])

    def judge(self, paths: Sequence[str | Path]) -> Callable[[fx.CaseResult], bool]:
        """A test for whether a failure below these paths is a known one."""
        request = fx.GateRequest(
            engine=self.engine, paths=tuple(map(str, paths)), strict=False, update=False, partial=True
        )
        judges = [judge for gate in self.tree.declared(fx.Gate).values() if (judge := gate.start(request))]

        def is_known(result: fx.CaseResult) -> bool:
            failed = structs.replace(result, status="failed", known=False)
            return any(judge.judge(failed).known for judge in judges)

        return is_known

    def search(self, work: Callable[[Inquiry], None], timeout: float | None = None, **bounds: Any) -> None:
        """Replay the old bugs, do the work, write the folder, and exit. `bounds` are the `Inquiry`'s."""
        started, budget = time.time(), self._options["budget"] or float("inf")
        rewrites = self.tree.call_hook("onnx_fixtures_engine_rewrites", engine=self.engine) or ("", ())
        bench = Bench(
            self.engine,
            Path(self.tree.folder),
            self._setup.plugins,
            self._setup.timeout or timeout,
            started + budget * _SHARE_FOR_SEARCHING,
            *rewrites,
        )
        workers = Workers(self._options["jobs"] or fx.cpus(), self._executor)
        inquiry = Inquiry(bench, workers, Progress(), **bounds)
        conclusion = Conclusion(inquiry, self._out, self.earlier, adds_up=self._command == "hunt")
        with contextlib.closing(workers), contextlib.closing(inquiry.progress), self._until_stopped(inquiry):
            if self.was_interrupted:
                inquiry.bench = replace(bench, deadline=0)
            else:
                conclusion.replay()
            work(inquiry)
            inquiry.bench = replace(inquiry.bench, deadline=0 if self.was_interrupted else started + budget)
            if inquiry.bench.seconds_left > 0:
                conclusion.polish()
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not tear the folder.
        try:
            found = self._write(inquiry, conclusion)
        finally:
            signal.signal(signal.SIGINT, previous)
        self._exit(found, inquiry)

    @contextlib.contextmanager
    def _until_stopped(self, inquiry: Inquiry) -> Iterator[None]:
        """What has been found is written, whatever ends the search."""
        try:
            yield
        except KeyboardInterrupt:
            self.was_interrupted = True
        except Exception as error:
            if not any(inquiry.leads.values()):
                raise
            self._error, self.unfinished = error, "of an error"

    def _write(self, inquiry: Inquiry, conclusion: Conclusion) -> BugList:
        earlier = list(self.earlier.values())
        counted = earlier if self._command == "hunt" else []
        versions = self.version, conclusion.version, *(one.version for one in earlier)
        conclusion.version = next((one for one in versions if one not in ("", "unknown")), "")
        if self._out not in self.earlier:  # The folder is ours from now on, however the writing ends.
            folder.write_list(self._out, BugList(command=self._command, engine=self.engine.name))
        bugs = conclusion.bugs()
        is_known = self.judge([self._out])
        failed = inquiry.failed + sum(one.failed for one in counted)
        unexplained = inquiry.unexplained.count + sum(one.failed - one.explained for one in counted)
        flags = self._setup.engine_flags.get(self.engine.name, "")
        found = BugList(
            command=self._command,
            engine=self.engine.name,
            version=conclusion.version,
            flags=folder.public_message(flags, self.engine),
            bugs=tuple(structs.replace(bug, known=self._is_known(bug, is_known)) for bug in bugs),
            missing=conclusion.gaps(inquiry.missing(), (gap for one in earlier for gap in one.missing)),
            departures=conclusion.gaps(
                inquiry.departures(), (gap for one in earlier for gap in one.departures)
            ),
            tried=inquiry.tried + sum(one.tried for one in counted),
            failed=failed,
            explained=failed - unexplained,
            unexplained=tuple(inquiry.unexplained.names),
            unfinished="it was interrupted" if self.was_interrupted else self.unfinished,
            progress=self.progress or next((one.progress for one in earlier), {}),
        )
        folder.write_list(self._out, found)
        return found

    def _is_known(self, bug: Bug, is_known: Callable[[fx.CaseResult], bool]) -> bool:
        """The file may list the cases that the bug explains, or the bug's own."""
        if bug.cases and self.known.issuperset(bug.cases):
            return True
        path, backend = str(self._out / bug.folder), self.engine.name
        own = fx.CaseResult(name=bug.folder, status="failed", path=path, cause=bug.cause, backend=backend)
        return bool(bug.folder) and is_known(structs.replace(own, message=bug.message))

    def _exit(self, found: BugList, inquiry: Inquiry) -> None:
        verbose = self._options["verbose"]
        details = [f"unexplained {name}: {why}" for name, why in inquiry.problems.items()] if verbose else []
        for line in *(f"warning: {problem}" for problem in inquiry.workers.problems), *details:
            click.echo(fx.printable(line), err=True)
        for line in summary(found, self._out, verbose=verbose):
            click.echo(fx.printable(line))
        if self._error:
            raise self._error
        has_bugs = any(bug.status != "fixed" and not bug.known for bug in found.bugs)
        # A failure that nothing explains may be a bug, and checking nothing is no success.
        is_in_doubt = not found.tried or not self.known.issuperset(found.unexplained)
        click.get_current_context().exit(130 if self.was_interrupted else int(has_bugs or is_in_doubt))

    def _find_executor(self, name: str) -> fx.Executor | None:
        executors = self.tree.declared(fx.Executor)
        if name != "local" and name not in executors:
            raise fx.UsageError(
                f"there is no executor {name!r}{fx.did_you_mean(name, ['local', *executors])}"
            )
        return None if name == "local" else executors[name]
