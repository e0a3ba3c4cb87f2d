"""The cases that bugs are looked for in, and what the engine did on each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, numpy_helper

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.facts import Facts, facts_of, features_in, operators_of
from onnx_fixtures_plugins.lib.bugs.reference import Oracles
from onnx_fixtures_plugins.lib.bugs.rules import FactSet
from onnx_fixtures_plugins.lib.graph.bodies import has_body
from onnx_fixtures_plugins.lib.graph.piece import Overlay, Piece
from onnx_fixtures_plugins.lib.graph.store import size_of
from onnx_fixtures_plugins.lib.graph.whole import Read, whole_piece
from onnx_fixtures_plugins.lib.runners import AUTOMATIC, Runner, recording_runners
from onnx_fixtures_plugins.lib.terminal.causes import pattern_of

Values = Mapping[str, fx.Value]

WRONG = "wrong results"
BUNDLED = tuple(Runner(name, {}) for name in AUTOMATIC)

# An engine may notice only in a run that it lacks something.
_STATES_A_LIMIT = re.compile(r"only supports|not supported (now|yet)")
# What follows a few words in parentheses mostly says where the engine was, or which values it had.
_ASIDE = re.compile(r"^((?:\S+ ){3,}?\S+) \(.*")
_LONGEST_REASON = 200


class Sign(NamedTuple):
    """How an engine fails, as far as all cases of one bug have it in common. A pass has an empty `kind`."""

    kind: str = ""
    reason: str = ""


def sign_of(cause: fx.Cause, message: str, operators: Sequence[str]) -> Sign:
    if cause in ("wrong-values", "wrong-shape"):
        return Sign(WRONG)
    if cause not in ("error", "unsupported"):
        return Sign(cause)
    if _STATES_A_LIMIT.search(message):
        cause = "unsupported"
    words = re.sub(
        r"\w*\d\w*|\b(bool|string)\b",
        "…",
        pattern_of(message, operators).rpartition(" refused the inputs: ")[2],
    )
    return Sign(cause, _ASIDE.sub(r"\1", words)[:_LONGEST_REASON])


@dataclass(frozen=True)
class Specimen:
    """A piece, with the outputs that are expected of its last run. `recorders` can compute other pieces.

    `tolerance` is None for a part of a case. `timeout`, `memory` and `tree` are for the engine's `Runner`.
    """

    piece: Piece
    expected: Values
    tolerance: fx.Tolerance | None
    recorders: Sequence[Runner] = BUNDLED
    timeout: float = 600
    memory: float | None = None
    tree: Path | None = None

    def read(self) -> "Specimen":
        return self

    def portable(self) -> "Specimen":
        """The specimen as it can be sent to another process."""
        return replace(self, piece=with_own_values(self.piece, self.piece.sources))


def with_own_values(piece: Piece, names: Sequence[str]) -> Piece:
    """The piece with a plain copy of these values, and of no others."""
    *earlier, values = ({name: run.values[name] for name in names} for run in piece.runs)
    return replace(piece, values=values, earlier=tuple(earlier))


def specimen_of(
    model: ModelProto,
    feeds: Sequence[Values],
    expected: Values,
    tolerance: fx.Tolerance,
    read: Read = numpy_helper.to_array,
) -> Specimen:
    piece = whole_piece(model, feeds, Oracles.before(BUNDLED).run, read)
    dims = (dim for slot in model.graph.input for dim in slot.type.tensor_type.shape.dim)
    is_open = any(not dim.HasField("dim_value") for dim in dims)
    return Specimen(replace(piece, open_shapes=is_open), expected, tolerance)


class StoredCase(NamedTuple):
    """A case on disk, up to one of its data sets. With no name for that, it is the last."""

    path: Path
    data_set: str = ""
    tree_code: bool = False

    def read(self, *, for_experiments: bool = True) -> Specimen:
        case = fx.Case(self.path)
        data_sets = case.data_sets
        names = [data_set.name for data_set in data_sets]
        data_sets = data_sets[: names.index(self.data_set) + 1] if self.data_set in names else data_sets
        if not data_sets:
            raise fx.CaseError(f"{case.name} has no data sets")
        feeds, model = [data_set.inputs for data_set in data_sets], case.model
        specimen = specimen_of(model.proto, feeds, data_sets[-1].outputs, case.tolerance, model.array)
        if not for_experiments:
            return specimen
        recorders = recording_runners(case, self.tree_code)
        return replace(
            specimen, recorders=recorders, timeout=case.timeout, memory=case.memory, tree=case.path
        )


@dataclass(frozen=True, eq=False)
class Sighting:
    """What the engine did on a case, or on a part of one. The `source` of a pass is not kept.

    One that `is_whole_graph` has yet to be cut down to its guilty nodes, and has no facts.
    `weight` puts the plainest and smallest first.
    """

    name: str
    sign: Sign
    message: str = ""
    operators: tuple[str, ...] = ()
    facts: FactSet = frozenset()
    weight: tuple[int, ...] = ()
    source: Specimen | StoredCase | None = None
    is_whole_graph: bool = False
    stated: Facts = field(default_factory=dict)
    """For a refusal, the facts in their order."""


def sighting_of(
    name: str, specimen: Specimen, cause: fx.Cause, message: str, *, is_cut_down: bool = False
) -> Sighting:
    piece = specimen.piece
    operators = operators_of(piece)
    seen = Sighting(name, sign_of(cause, message, operators), message, operators)
    # A fault may lie in a body. But a refusal is mostly of the node that owns it.
    has_more = len(operators) > 1 or (cause != "unsupported" and any(has_body(piece, n) for n in piece.nodes))
    if has_more and not is_cut_down:
        return replace(seen, is_whole_graph=True)
    facts = facts_of(replace(piece, values=Overlay(specimen.expected, piece.values)))
    size = sum(size_of(piece.values[name]) for name in piece.sources)
    weight, stated = (len(features_in(facts)), size), facts if cause == "unsupported" else {}
    return replace(seen, facts=frozenset(facts), weight=weight, stated=stated)
