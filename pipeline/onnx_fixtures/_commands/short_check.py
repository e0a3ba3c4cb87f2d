"""The short path of `check`, for a small case that the stat cache vouches for and the engine passes.

It reads no listing, lock or recipe of the case. It can only say that a case passes. In any doubt the whole
check follows, on the results that the engine has just given, so that the engine gets no second try.
"""

import contextlib
from collections import deque
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path

from onnx import ValueInfoProto

from onnx_fixtures._api.errors import CaseError
from onnx_fixtures._api.results import CaseResult
from onnx_fixtures._api.value import Value
from onnx_fixtures._backends.context import BackendContext
from onnx_fixtures._backends.runner import Runner
from onnx_fixtures._commands.progress import Progress
from onnx_fixtures._formats.codec import decode
from onnx_fixtures._formats.contents import contents_of
from onnx_fixtures._formats.layout import CONFIG, Role
from onnx_fixtures._formats.model import StoredModel
from onnx_fixtures._formats.model_parsing import parse_model
from onnx_fixtures._formats.tolerance_files import parse_tolerance
from onnx_fixtures._os import files
from onnx_fixtures._os.process import announce
from onnx_fixtures._recipes.setup import Setup, setup_for
from onnx_fixtures._tree.hashes import Voucher

_MODEL = "model.onnx"
_SMALL_CASE = 2**24


class _ReplayingRunner(Runner):
    """`run` first gives again, in order, what `try_out` gave or raised."""

    @cached_property
    def _tried(self) -> deque[dict[str, Value] | Exception]:
        return deque()

    def try_out(self, feed: Mapping[str, Value]) -> dict[str, Value] | None:
        try:
            outputs = super().run(feed, declared=False)
        except Exception as error:
            self._tried.append(error)
            return None
        self._tried.append(outputs)
        return outputs

    def run(
        self, feed: Mapping[str, Value], *, declared: bool = True, final: bool = False
    ) -> dict[str, Value]:
        if not self._tried:
            return super().run(feed, declared=declared, final=final)
        if isinstance(result := self._tried.popleft(), Exception):
            raise result
        return result


def pass_quickly(progress: Progress) -> CaseResult | None:
    """The result of a case that passes. Otherwise `progress.runner` has the engine, if that was tried."""
    spec, voucher, setup = progress.task.spec, progress.voucher, setup_for(progress.task.spec.recipe)
    if not voucher or not voucher.plain_data_sets or not _needs_only_a_comparison(progress, setup):
        return None
    with contextlib.suppress(CaseError, OSError):
        if runner := _runner_that_passes(progress, voucher, setup):
            return CaseResult(
                name=spec.name,
                path=spec.path,
                status="unchanged",
                warnings=tuple(dict.fromkeys(voucher.warnings)),
                backend=runner.engine.name,
                backend_version=runner.engine.version or "unknown",
                tags=tuple(runner.tags),
                **contents_of(runner.model.skeleton)._asdict(),
            )
    return None


def _needs_only_a_comparison(progress: Progress, setup: Setup) -> bool:
    """The bundled reviews have nothing to say of such a case if it passes. Any other is always asked."""
    name, policy = progress.settings.backend, setup.policy
    backend = setup.registry.backends.get(name.partition(":")[0]) if name else None
    if not backend or backend.baseline or progress.settings.cross_check or not policy.is_bundled:
        return False
    has_settings_of_its_own = policy.asked_tolerance or policy.backends(name) != [(name, {})]
    return progress.task.usual_memory < _SMALL_CASE and not has_settings_of_its_own


def _runner_that_passes(progress: Progress, voucher: Voucher, setup: Setup) -> Runner | None:
    spec, engine = progress.task.spec, progress.settings.engine
    assert engine

    def read(name: str) -> bytes:
        return files.read(f"{spec.target}/{name}")

    def values(data_set: str, role: Role, slots: list[ValueInfoProto]) -> dict[str, Value]:
        """The build wrote these files, so their names need no checking."""
        names = (f"{data_set}/{role}_{k}.pb" for k in range(len(slots)))
        return {
            slot.name: decode(read(name), slot.type, name)[1] for slot, name in zip(slots, names, strict=True)
        }

    data, locate = read(_MODEL), partial(Path, spec.target)
    model = StoredModel(_MODEL, parse_model(data, _MODEL), locate, partial(locate, _MODEL), data)
    if not model.outputs or voucher.value_files != voucher.plain_data_sets * len(
        model.inputs + model.outputs
    ):
        return None
    tolerance = engine.tolerance(parse_tolerance(CONFIG, read(CONFIG))[0])
    context = BackendContext(model, spec.home, progress.settings.tree_code or engine.tree_code)
    order = setup.policy.backends(engine.backend, engine.options)
    progress.runner = runner = _ReplayingRunner(context, setup.registry, order)
    progress.has_tried = True
    announce("checking")
    for number in range(voucher.plain_data_sets):
        name = f"test_data_set_{number}"
        feed, expected = values(name, "input", model.inputs), values(name, "output", model.outputs)
        actual = runner.try_out(feed)
        if actual is None or any(
            setup.policy.compare(y, actual[y], expected[y], tolerance) for y in expected
        ):
            return None
    return None if runner.engine.fallback else runner
