"""Second opinions. They run in a helper process, since one that crashes or hangs must fail nothing."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from onnx_fixtures._api.errors import CaseError, explain
from onnx_fixtures._api.results import CaseWarning, Tolerance
from onnx_fixtures._api.value import Value
from onnx_fixtures._backends.context import EngineContext
from onnx_fixtures._backends.in_helper import prepare
from onnx_fixtures._backends.runner import Choice, Runner, choices
from onnx_fixtures._build.fixture import Fixture
from onnx_fixtures._formats.compare import compare, compare_outputs
from onnx_fixtures._formats.graph import node_label
from onnx_fixtures._formats.model import StoredModel, open_model
from onnx_fixtures._formats.tolerance import default_tolerance
from onnx_fixtures._os import machine
from onnx_fixtures._os.helper import Helper, WorkerError
from onnx_fixtures._recipes.registry import PluginSet, load_registry

_MOST_SECONDS = 60
_helpers: dict[PluginSet, Helper] = {}


class _Question(NamedTuple):
    plugins: PluginSet
    home: str
    tree_code: bool
    model: Path
    first: Choice
    second: Choice
    feeds: dict[str, dict[str, Value]]
    expected: dict[str, dict[str, Value]]
    tolerance: Tolerance


def ask(
    fixture: Fixture,
    feeds: dict[str, dict[str, Value]],
    expected: dict[str, dict[str, Value]],
    tolerance: Tolerance,
    notes: list[str],
    *,
    everyone: bool,
) -> list[CaseWarning]:
    """The opinions that differ.

    Unless `everyone` is asked, only the case's own backend is, with other settings.
    """
    state, model = fixture.state, fixture.workspace.model
    try:
        engine = fixture.runner.engine
    except CaseError:
        return []
    if model.name.endswith(".ort"):
        notes.append("there is no second opinion on an .ort model")
        return []
    (first,), warnings = choices(state.setup.record, engine.name), []
    for backend in state.setup.registry.backends.values():
        for table in backend.opinions if everyone or backend.name == engine.name else ():
            if backend.name == engine.name and all(engine.settings.get(key) == table[key] for key in table):
                continue
            ((name, options),) = choices(state.setup.record, backend.name)
            who = " ".join([backend.name, *(f"{key}={value}" for key, value in table.items())])
            about = state.spec.recipe.plugins, state.spec.home, fixture.settings.tree_code, model.path()
            question = _Question(*about, first, (name, {**options, **table}), feeds, expected, tolerance)
            drift, problem = _call(fixture, _first_drift, question)
            if problem:
                notes.append(f"no second opinion from {who}: {problem}")
            elif drift:
                node, _ = _call(fixture, _parting_node, question._replace(feeds={"": feeds[drift.data_set]}))
                where = f"; it parts from {engine.name} at {node}" if node else ""
                warnings.append(CaseWarning("disputed", f"{who} disagrees: {drift}{where}"))
    return warnings


def _call(fixture: Fixture, function: Callable[[_Question], Any], question: _Question) -> tuple[Any, str]:
    """The helper's answer, or why there is none.

    It gets at most a third of the time that the case has left.
    """
    keys = fixture.state.setup.keys
    seconds = min(_MOST_SECONDS, (fixture.state.started + keys.timeout - time.monotonic()) / 3)
    memory = keys.memory * 2**30 if keys.memory else machine.total_memory() / 2
    plugins = question.plugins
    try:
        if plugins not in _helpers or not _helpers[plugins].is_alive:
            _helpers[plugins] = Helper(partial(prepare, plugins), who="it")
        return _helpers[plugins].call(_guarded, (function, question), timeout=seconds, memory=int(memory))
    except WorkerError as error:
        return None, "it ran out of time" if error.cause == "timeout" else str(error)


def _guarded(call: tuple[Callable[[_Question], Any], _Question]) -> tuple[Any, str]:
    try:
        return call[0](call[1]), ""
    except Exception as error:
        return None, explain(error)


def _runner(question: _Question, model: StoredModel, choice: Choice) -> Runner:
    return Runner(
        EngineContext(model, question.home, question.tree_code), load_registry(question.plugins), [choice]
    )


def _first_drift(question: _Question) -> object:
    runner = _runner(question, open_model(question.model), question.second)
    for name, feed in question.feeds.items():
        if drifts := compare_outputs(
            name, runner.run(feed, declared=False), question.expected[name], question.tolerance
        ):
            return drifts[0]
    return None


def _parting_node(question: _Question) -> str:
    """Make every node's result an output, and find the first on which the two engines differ."""
    proto = onnx.shape_inference.infer_shapes(open_model(question.model).load())
    graph = proto.graph
    types = {slot.name: slot for slot in graph.value_info}
    declared = {slot.name for slot in graph.output}
    for name in (name for node in graph.node for name in node.output if name and name not in declared):
        graph.output.append(types.get(name) or onnx.ValueInfoProto(name=name))
    data = proto.SerializeToString()
    exposed = StoredModel("model.onnx", proto, Path, _no_file, data)
    (feed,) = question.feeds.values()
    one, other = (
        _runner(question, exposed, c).run(feed, declared=False) for c in (question.first, question.second)
    )
    for node in graph.node:
        for name in filter(None, node.output):
            tolerance = question.tolerance if name in declared else default_tolerance([one[name]])
            if compare(other[name], one[name], tolerance):
                return node_label(node)
    return ""


def _no_file() -> Path:
    raise CaseError("this model exists only in memory")
