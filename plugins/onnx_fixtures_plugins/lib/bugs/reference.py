"""Expected values for changed models. The oracles give them where they can, as they need no session."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import onnx
from onnx import ModelProto, numpy_helper

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.graph.models import Runnable, schema_of
from onnx_fixtures_plugins.lib.graph.nodes import constant_tensor
from onnx_fixtures_plugins.lib.graph.store import size_of
from onnx_fixtures_plugins.lib.operators import evaluate, record_of
from onnx_fixtures_plugins.lib.runners import Runner, run_on_first

# Past this, a backend is quicker.
_MOST_BYTES = 2**18


@dataclass(frozen=True)
class Oracles(Runner):
    """Runs a model node by node. What has no oracle goes to the first of the `backends` that supports it."""

    backends: Sequence[Runner] = ()

    @classmethod
    def before(cls, backends: Sequence[Runner]) -> Self:
        return cls("numpy oracles", {}, backends=backends)

    def open(self, model: ModelProto | Path) -> fx.IsolatedSession:
        return _Session(self, model)

    def run(self, runnable: Runnable) -> Mapping[str, fx.Value]:
        model = runnable.model
        if isinstance(model, Path) or not _suits_oracles(model, runnable.feed):
            backends = [replace(one, timeout=min(one.timeout, self.timeout)) for one in self.backends]
            return run_on_first(backends, runnable)
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        values |= runnable.feed
        for node in model.graph.node:
            if tensor := constant_tensor(node):
                values[node.output[0]] = numpy_helper.to_array(tensor)
                continue
            schema = schema_of(model, node)
            assert schema
            try:
                results = evaluate(node, [values.get(name) for name in node.input], schema.since_version)
            except Exception as error:  # An oracle assumes a valid node, and may refuse another in any way.
                raise fx.SessionError(f"the oracle of {node.op_type}: {fx.explain(error)}") from error
            values.update((name, value) for name, value in zip(node.output, results, strict=True) if name)
        return {slot.name: values[slot.name] for slot in model.graph.output}


def _suits_oracles(model: ModelProto, feed: Mapping[str, fx.Value]) -> bool:
    return (
        not model.functions
        and not model.graph.sparse_initializer
        and model.ByteSize() + sum(map(size_of, feed.values())) <= _MOST_BYTES
        and all(
            constant_tensor(node) or (record_of(node).oracle and schema_of(model, node))
            for node in model.graph.node
        )
    )


class _Session:
    version = f"for onnx {onnx.__version__}"

    def __init__(self, oracles: Oracles, model: ModelProto | Path) -> None:
        self._oracles, self._model, self.backend = oracles, model, oracles.backend

    def run(self, inputs: Mapping[str, fx.Value]) -> dict[str, fx.Value]:
        return dict(self._oracles.run(Runnable(self._model, dict(inputs))))

    def close(self) -> None:
        """It holds nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
