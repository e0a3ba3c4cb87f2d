"""One case as a unit of work for a worker."""

from msgspec import Struct

from onnx_fixtures._api.executors import Outcome
from onnx_fixtures._api.results import CaseResult, Cause
from onnx_fixtures._recipes.settings import Settings
from onnx_fixtures._tree.hashes import Memo
from onnx_fixtures._tree.state import CaseSpec

NO_BACKEND = "no installed backend can run it"


class Task(Struct, frozen=True):
    """`memory` is an estimate of the bytes that the case will need, and `usual_memory` is the estimate from
    the size of its files alone. `timeout` is in seconds.
    """

    name: str
    memory: int
    usual_memory: int
    spec: CaseSpec
    settings: Settings
    memo: Memo
    timeout: float
    memory_limit: int | None

    @property
    def engine_name(self) -> str:
        """The engine under test, if the check names one."""
        return self.settings.engine.name if self.settings.engine else ""

    def fail(self, message: str, cause: Cause = "") -> Outcome:
        """The outcome of a task that did not end by itself."""
        spec = self.spec
        result = CaseResult(
            name=spec.name,
            path=spec.path,
            status="failed",
            message=message,
            backend=self.engine_name,
            cause=cause,
        )
        return Outcome(spec.target, result, _engine=self.engine_name)
