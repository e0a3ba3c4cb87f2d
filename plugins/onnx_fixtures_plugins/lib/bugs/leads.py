"""From one failure to a lead: what the failure cannot do without, and what the engine does instead."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs import rules
from onnx_fixtures_plugins.lib.bugs.experiments import Experiments, sign_in, type_in
from onnx_fixtures_plugins.lib.bugs.facts import (
    Facts,
    Feature,
    facts_of,
    features_in,
    operators_of,
    working_nodes,
)
from onnx_fixtures_plugins.lib.bugs.plainer import plainer_forms
from onnx_fixtures_plugins.lib.bugs.rules import FactSet
from onnx_fixtures_plugins.lib.bugs.specimens import Sighting, Sign, Specimen, with_own_values
from onnx_fixtures_plugins.lib.element_types import Array, is_integer, limits
from onnx_fixtures_plugins.lib.graph.nodes import renamed
from onnx_fixtures_plugins.lib.graph.piece import Piece
from onnx_fixtures_plugins.lib.graph.tracing import outputs_of
from onnx_fixtures_plugins.lib.shrinking.excuses import judged
from onnx_fixtures_plugins.lib.shrinking.failures import Failure
from onnx_fixtures_plugins.lib.shrinking.trials import Finding

IMPRECISION, ANOTHER_OPSET = "loses precision in", "computes what another opset specifies"
LOST_NODE = "loses the"
_MOST_STEPS = 60
_WIDE_TYPES = ("float64", "complex128", "int64", "uint64", "int32", "uint32")
_SINGLE_ERROR = 2e-5
# A wrong result that is right for the piece without such a feature shows that the engine overlooks it.
_OVERLOOKED = {
    "attribute": "ignores `{}`",
    "operand": "ignores `{}`",
    "opset": ANOTHER_OPSET,
}


@dataclass
class Cases:
    """The cases that something explains. Past `most` of them, only their count grows."""

    names: dict[str, None] = field(default_factory=dict)
    count: int = 0

    def add(self, name: str) -> None:
        self.count += name not in self.names
        self.names[name] = None

    def trim(self, most: int) -> None:
        self.names = dict.fromkeys(sorted(self.names)[:most])


@dataclass(eq=False)
class Lead:
    """A bug as it shows under one operator, or one chain of them. `specimen` is its plainest failing form.

    The failure goes away with any of its `needs`. `key` has the facts that say so, and `rule` adds those
    that the passing cases suggest. `diagnosis` says what the engine does instead, if that is known.
    """

    operators: tuple[str, ...]
    sign: Sign
    origin: str
    specimen: Specimen
    failure: Failure
    facts: Facts
    needs: tuple[Feature, ...]
    key: tuple[str, ...]
    rule: tuple[str, ...]
    diagnosis: str = ""
    rewrite: str = ""
    nearest_pass: str = ""
    cases: Cases = field(default_factory=Cases)


class _NearPass(NamedTuple):
    """A failure, and its form without one feature, which does not fail so. It lacks the facts in `lost`."""

    failure: Failure
    form: Piece
    lost: FactSet


def investigate(
    start: Finding,
    seen: Sighting,
    trials: Experiments,
    failing: Sequence[FactSet],
    passing: dict[FactSet, str],
) -> Lead:
    """`failing` are the cases of these operators that fail alike and that nothing explains yet."""
    finding, near = _without_innocent_features(start, trials) if trials.can_change else (start, {})
    if finding.failure.cause == "timeout" and finding is not start and trials.is_only_slow(finding.piece):
        finding, near = start, {}
    piece, failure = finding
    facts = facts_of(piece)
    # What an experiment made plain cannot be what the failure needs.
    steady = {fact: feature for fact, feature in facts.items() if fact in seen.facts}
    tally = rules.Tally(failing, passing, steady)
    needed = rules.needed_facts({feature: one.lost for feature, one in near.items()}, steady, tally)
    key = list(needed.values()) or rules.best_rule(steady, tally)
    expected = {name: piece.values[name] for name in piece.outputs}
    tolerance = failure.tolerance or (trials.held_to if piece is start.piece else None)
    own = with_own_values(piece, [*piece.readers, *piece.outputs])
    return Lead(
        operators_of(piece),
        seen.sign,
        seen.name,
        replace(trials.specimen, piece=own, expected=expected, tolerance=tolerance),
        failure,
        facts,
        tuple(needed),
        tuple(key),
        tuple(rules.completed(key, steady, tally) if needed else key),
        _diagnosis(finding, near, trials),
        _guilty_rewrite(finding, trials),
        passing[min(passing, key=lambda other: len(other ^ seen.facts))] if passing else "",
    )


def _without_innocent_features(
    finding: Finding, trials: Experiments
) -> tuple[Finding, dict[Feature, _NearPass]]:
    """Take each feature away in turn. It stays away if the piece fails in the same way without it."""
    near: dict[Feature, _NearPass] = {}
    stuck: set[Feature] = set()
    sign, facts = sign_in(*finding), facts_of(finding.piece)
    for _ in range(_MOST_STEPS):
        feature = next((one for one in features_in(facts) if one not in near and one not in stuck), None)
        if feature is None:
            break
        # A fault may lie in any of the axes, so a rank is needed only if none of them can go.
        form, failure = try_without(finding.piece, feature, trials, sign, insists=feature.kind == "rank")
        if form is None:
            stuck.add(feature)
        elif failure and sign_in(form, failure) == sign:
            trials.follow(Finding(form, failure))
            verdict = judged(Finding(form, failure), trials) if trials.is_vouched_for(form) else None
            if isinstance(verdict, Finding):
                finding, facts = verdict, facts_of(form)
                stuck = {one for one in stuck if one.kind != "type"}  # Odd numbers may have been in its way.
            else:
                stuck.add(feature)
        else:
            near[feature] = _NearPass(finding.failure, form, frozenset(facts.keys() - facts_of(form).keys()))
    return finding, {feature: one for feature, one in near.items() if feature in facts.values()}


def try_without(
    piece: Piece, feature: Feature, trials: Experiments, sign: Sign, *, insists: bool = False
) -> tuple[Piece | None, Failure | None]:
    """A form of the piece without the feature, and how the engine does on it. A refusal tells nothing.

    It is the first valid form, unless the caller `insists` on one that still fails with this sign.
    """
    tried: list[tuple[Piece | None, Failure | None]] = []
    for form in plainer_forms(piece, feature, trials.run_reference):
        failure = trials.outcome(form)
        if sign_in(form, failure) == sign:
            return form, failure
        if not failure or failure.cause != "unsupported":
            tried.append((form, failure))
            if not insists:
                break
    return tried[0] if tried else (None, None)


def _diagnosis(finding: Finding, near: dict[Feature, _NearPass], trials: Experiments) -> str:
    piece, failure = finding
    if not failure.wrong:
        return ""
    if all(_is_imprecise(failure.actual[name], failure.expected[name]) for name in failure.wrong):
        return f"{IMPRECISION} {type_in(failure.expected[failure.output])}"
    if failure.cause == "wrong-type" and getattr(failure.expected[failure.output], "size", None) == 0:
        return "gives an empty result the wrong type"
    for feature, (before, form, _) in near.items():
        is_comparable = feature.kind in _OVERLOOKED and set(before.wrong) <= set(form.outputs)
        is_comparable = is_comparable and before.cause == failure.cause
        if is_comparable and not any(trials.drift(before.actual[n], form.values[n]) for n in before.wrong):
            return _OVERLOOKED[feature.kind].format(feature.name)
    places = working_nodes(piece)
    for index in reversed(places) if len(places) > 1 and trials.can_change else ():
        if _is_lost(finding, index, trials):
            return f"{LOST_NODE} {piece.nodes[index].op_type}"
    return ""


def _is_imprecise(actual: fx.Value, expected: fx.Value) -> bool:
    """Whether a result in a wide type is as near as one that passed through float32."""
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return all(map(_is_imprecise, actual, expected))
    if not isinstance(expected, np.ndarray) or expected.dtype.name not in _WIDE_TYPES:
        return False
    if not isinstance(actual, np.ndarray) or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    narrow = np.complex64 if expected.dtype.kind == "c" else np.float32
    with np.errstate(all="ignore"):
        ours: Array = expected.astype(narrow)
        theirs, sizes = actual.astype(narrow), np.abs(ours)
        if is_integer(expected.dtype):
            # The largest integers round to a float that does not convert back.
            least, most = limits(expected.dtype)
            is_at_the_end = (ours >= float(most)) & (actual != 0) & ((actual == least) | (actual == most))
            return bool((np.isclose(theirs, ours, _SINGLE_ERROR, 0) | is_at_the_end).all())
        # A sum is off by a share of its terms.
        scale = np.median(finite) if (finite := sizes[np.isfinite(sizes)]).size else 0
        return bool(np.allclose(theirs, ours, _SINGLE_ERROR, _SINGLE_ERROR * float(scale), equal_nan=True))


def _is_lost(finding: Finding, index: int, trials: Experiments) -> bool:
    """Whether the engine's results are those of the piece in which this node passes an operand on."""
    piece, failure = finding
    node = piece.nodes[index]
    for operand in node.input if len(node.output) == 1 else ():
        if operand and operand not in piece.fixed:
            nodes = [renamed(other, {}) for other in piece.nodes]
            nodes[index] = NodeProto(op_type="Identity", input=[operand], output=node.output)
            try:
                results = outputs_of(replace(piece, nodes=tuple(nodes), earlier=()), trials.run_reference)
            except fx.CaseError:
                continue
            if not any(trials.drift(failure.actual[name], results[name]) for name in failure.wrong):
                return True
    return False


def _guilty_rewrite(finding: Finding, trials: Experiments) -> str:
    """The first of the engine's rewrites with which turned off, after those before it, the piece passes."""
    bench, usual = trials.bench, trials.runner

    def passes_without(count: int) -> bool:
        already = usual.options.get(bench.rewrites_option, ())
        turned_off = {bench.rewrites_option: [*already, *bench.rewrites[:count]]}
        trials.runner = replace(usual, options={**usual.options, **turned_off})
        try:
            return trials.outcome(finding.piece) is None
        finally:
            trials.runner = usual

    if not bench.rewrites or not passes_without(len(bench.rewrites)):
        return ""
    return bench.rewrites[bisect.bisect(range(1, len(bench.rewrites)), False, key=passes_without)]
