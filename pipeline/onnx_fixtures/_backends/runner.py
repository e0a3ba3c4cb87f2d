"""Running a model on the case's backend, with one session for all stages and data sets."""

import sys
from collections.abc import Mapping
from functools import cached_property

import msgspec

from onnx_fixtures._api.backends import Session
from onnx_fixtures._api.errors import (
    CaseError,
    NotInstalledError,
    RunError,
    UnsupportedError,
    UsageError,
    explain,
    without_paths,
)
from onnx_fixtures._api.randomness import Randomness
from onnx_fixtures._api.value import Value
from onnx_fixtures._backends.context import BackendContext
from onnx_fixtures._backends.declarations import OutputSizes, check_declared, invalidity, outputs_by_name
from onnx_fixtures._formats.contents import contents_of
from onnx_fixtures._formats.types import normalized
from onnx_fixtures._os import user_code
from onnx_fixtures._recipes.policy import RANDOM_WORDS, Choice, Policy
from onnx_fixtures._recipes.recipe import plain
from onnx_fixtures._recipes.registry import Registry
from onnx_fixtures._recipes.setup import find_backend
from onnx_fixtures._tree.lock import Engine


class Runner:
    """Runs a model on the first backend of `order` that takes it.

    With `wary`, a model that one backend refuses goes to the next only if the checker passes it.
    `changed_engine` becomes true when a backend is given up after it has given outputs.
    """

    def __init__(
        self, context: BackendContext, registry: Registry, order: list[Choice], *, wary: bool = False
    ) -> None:
        self.context, self.model = context, context._stored_model
        self.refusals: list[str] = []
        self.changed_engine = False
        self.tags: tuple[str, ...] = ()
        self._registry, self._order, self._wary = registry, list(order), wary
        self._whole_order = tuple(order)
        self._session: Session | None = None
        self._engine: Engine | None = None
        self._failure: CaseError | None = None
        self._any_installed = self._is_session_used = self._gave_outputs = False
        self._may_be_random = self.model.mentions(*RANDOM_WORDS)

    @property
    def engine(self) -> Engine:
        """What runs the model. This loads it."""
        self._open()
        assert self._engine
        return self._engine

    @property
    def has_loaded(self) -> bool:
        """Whether a backend has ever taken the model."""
        return self._engine is not None

    @property
    def choice(self) -> Choice:
        """The name and the options that opened `engine`."""
        self._open()
        return self._order[0]

    def randomness(self, feed: Mapping[str, Value], drawn_by: str = "") -> Randomness:
        if not self._may_be_random:
            return Randomness()
        return Policy(self._registry, {}).randomness(self.model.skeleton, feed, drawn_by)

    def run(
        self, feed: Mapping[str, Value], *, declared: bool = True, final: bool = False
    ) -> dict[str, Value]:
        """The outputs by name. With `declared`, they must be what the model says they are.

        A backend may lack a kernel for just these inputs. It is given up for the next one only if no other
        inputs will be tried, which is so with `final` or without `declared`.
        """
        feed = {name: normalized(value) for name, value in feed.items()}
        if declared:
            self._output_sizes.check(feed)
        if self._is_session_used and self.randomness(feed).nodes:
            self._session = None  # Random operators repeat only on the first run of a session.
        with user_code.unwatched():
            results = self._results(feed, final or not declared)
            outputs = outputs_by_name(self.model, results, self.engine.name)
        self._gave_outputs = True
        if declared:
            check_declared(self.model, outputs, self.engine.name)
        return outputs

    def fall_back(self, error: RunError) -> bool:
        """Go on to the next backend, if there is one and this one says that it lacks something."""
        if error.cause != "unsupported" or len(self._order) < 2:
            return False
        self._give_up_backend(error)
        return True

    def forget_refusals(self) -> None:
        """If every backend has been given up, start again from the first, for other inputs."""
        if self._failure:
            self._order, self.refusals, self._failure = list(self._whole_order), [], None

    @cached_property
    def _output_sizes(self) -> OutputSizes:
        return OutputSizes(self.model)

    def _results(self, feed: Mapping[str, Value], is_final: bool) -> list[Value]:
        while True:
            session = self._open()
            self._is_session_used = True
            try:
                return list(session.run(feed))
            except UnsupportedError as error:
                self._give_up_backend(error)
            except NotImplementedError as error:
                self._give_up_backend(UnsupportedError(explain(error)))
            except RunError as error:
                if is_final and self.fall_back(error):
                    continue
                if self.refusals:
                    raise self._with_refusals(error) from error
                raise
            except (CaseError, UsageError, MemoryError):
                raise
            except Exception as error:
                refusal = RunError(f"{self.engine.name} refused the inputs: {explain(error)}")
                raise self._with_refusals(refusal) from error

    def _with_refusals(self, error: RunError) -> CaseError:
        """Where a later backend fails too, the first one's refusal is usually the better explanation."""
        if not self.refusals:
            return error
        if not self._wary and (problem := invalidity(self.model)):
            return CaseError(f"the model is not valid: {problem} ({self.refusals[0]})")
        return RunError(f"{error} (it ran because of {'; '.join(self.refusals)})", cause=error.cause)

    def _open(self) -> Session:
        while self._session is None:
            if self._failure:
                raise self._failure
            try:
                self._load()
            except ModuleNotFoundError as error:
                self._give_up_backend(NotInstalledError(explain(error)))
            except UnsupportedError as error:
                self._give_up_backend(error)
            except (CaseError, UsageError, MemoryError):
                raise
            except Exception as error:
                self._give_up_backend(UnsupportedError(explain(error)))
        return self._session

    def _load(self) -> None:
        backend, options = find_backend(self._registry, *self._order[0])
        if backend.types and (lacking := set(contents_of(self.model.skeleton).types) - set(backend.types)):
            raise UnsupportedError(f"it has no inputs or outputs of type {min(lacking)}")
        with user_code.unwatched():
            session = backend.open(self.context, options)
        settings = msgspec.to_builtins(options, builtin_types=(str,), enc_hook=str)
        settings.update(getattr(session, "settings", {}))
        fallbacks = filter(None, [*self.refusals, getattr(session, "fallback", "")])
        self._engine = Engine(backend.name, str(session.version), plain(settings), "; ".join(fallbacks))
        self._session, self._is_session_used = session, False
        self.tags = getattr(session, "tags", ())
        if file := self._registry.file_of(backend):
            self.context._sources.append(file.path)

    def _give_up_backend(self, error: CaseError) -> None:
        name, _ = self._order.pop(0)
        self._session = None
        self.changed_engine |= self._gave_outputs
        self._any_installed |= not isinstance(error, NotInstalledError)
        self.refusals.append(f"{name}: {without_paths(explain(error))}")
        if not self._order:
            kind = UnsupportedError if self._any_installed else NotInstalledError
            self._failure = kind(f"the model does not load ({'; '.join(self.refusals)})")
            self._failure.__cause__ = sys.exception()
        elif self._wary and (problem := invalidity(self.model)):
            self._failure = CaseError(f"the model is not valid: {problem} ({self.refusals[0]})")
