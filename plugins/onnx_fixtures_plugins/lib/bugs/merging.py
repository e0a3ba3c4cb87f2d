"""Telling which leads are one bug. One bug can lie under many operators, and show in several ways."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np
from onnx import defs

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bugs.evidence import Evidence
from onnx_fixtures_plugins.lib.bugs.experiments import type_in
from onnx_fixtures_plugins.lib.bugs.facts import Feature, features_in
from onnx_fixtures_plugins.lib.bugs.leads import ANOTHER_OPSET, IMPRECISION, LOST_NODE, Lead
from onnx_fixtures_plugins.lib.terminal.causes import pattern_of

EvidenceByOperators = Mapping[tuple[str, ...], Evidence]

_NAMED_KINDS = ("attribute", "operand", "output", "negative")
_VAGUE_KINDS = {"large", "size", "rank", "type"}
_OVERFLOW, _LAST_WORDS = "not finite", "the program last said: "
_WORDS_OF_A_TELLING_MESSAGE = 6
_NODES_OF_A_PATTERN, _SHARE_OF_A_VARIANT = 4, 0.75
# A fault under so many operators lies in what they share.
_MANY_OPERATORS = 4
_INT32 = np.iinfo(np.int32)


def merged(leads: Iterable[Lead], evidence: EvidenceByOperators) -> list[list[Lead]]:
    """The leads of each bug, of which the first is the plainest."""
    bugs: list[list[Lead]] = []
    for lead in sorted(leads, key=_plainness):
        same = (bug for bug in bugs if any(_is_same_bug(other, lead, evidence) for other in bug))
        if (bug := next(same, None)) is None:
            bugs.append(bug := [])
        bug.append(lead)
    narrow = [bug for bug in bugs if _needs_more_than_int32(bug[0])]
    if len({lead.operators for bug in narrow for lead in bug}) < _MANY_OPERATORS:
        return bugs
    return [*(bug for bug in bugs if bug not in narrow), [lead for bug in narrow for lead in bug]]


def _needs_more_than_int32(lead: Lead) -> bool:
    """Whether its values are wrong for no other reason than an integer that int32 cannot hold."""
    kinds = {need.kind for need in lead.needs}
    if lead.failure.cause != "wrong-values" or lead.diagnosis or not kinds or not kinds <= _VAGUE_KINDS:
        return False
    piece = lead.specimen.piece
    values = [*(piece.values[name] for name in piece.sources), *lead.specimen.expected.values()]
    integers = [value for value in values if isinstance(value, np.ndarray) and value.dtype.kind in "iu"]
    return any(((array < _INT32.min) | (array > _INT32.max)).any() for array in integers)


def _plainness(lead: Lead) -> tuple[object, ...]:
    """A rule that no experiment bears out is as good as the number of cases that it fits."""
    support = 0 if lead.needs else -lead.cases.count
    order = (
        len(lead.operators),
        not lead.key,
        not lead.needs,
        support,
        len(lead.key),
        len(features_in(lead.facts)),
    )
    return *order, lead.operators, lead.origin


def _is_same_bug(plainer: Lead, lead: Lead, evidence: EvidenceByOperators) -> bool:
    if plainer.rewrite != lead.rewrite:
        return False
    # Many fusions end in the same operator, so to lose it does not make them one.
    if plainer.diagnosis and lead.diagnosis and not lead.diagnosis.startswith(LOST_NODE):
        may_share_code = lead.diagnosis != ANOTHER_OPSET or _are_alike(
            plainer.operators[0], lead.operators[0]
        )
        return plainer.diagnosis == lead.diagnosis and may_share_code
    if plainer.diagnosis.startswith(IMPRECISION) or lead.diagnosis.startswith(IMPRECISION):
        return False
    if _mishandle_containers_alike(plainer, lead):
        return True
    if len(lead.operators) > 1:
        return _is_same_chain(plainer, lead)
    if plainer.operators == lead.operators:
        return _is_same_under_one_operator(plainer, lead, evidence[lead.operators])
    return plainer.sign == lead.sign and _is_same_under_two_operators(plainer, lead, evidence)


def _is_same_under_one_operator(plainer: Lead, lead: Lead, evidence: Evidence) -> bool:
    is_met, needs_the_same = _meets(lead, plainer), _essence(plainer) == _essence(lead)
    if plainer.sign != lead.sign:
        return is_met and needs_the_same and bool(lead.needs)
    if needs_the_same or (is_met and evidence.is_predicted_by(plainer.key)):
        return True
    if lead.sign.reason or _say_the_same(plainer, lead):
        return True
    if plainer.failure.cause != lead.failure.cause:
        return False
    pair = plainer, lead
    kinds = [{need.kind for need in _essence(one)} for one in pair]
    oddity = _oddity(plainer)
    if oddity and oddity == _oddity(lead):
        return oddity != _OVERFLOW or any(own <= _VAGUE_KINDS for own in kinds)
    # One kernel mostly serves many types. Only between types has each pair its own code.
    if any(map(_converts, pair)) and "type" in kinds[0] | kinds[1]:
        return False
    # A fault that needs certain values only seems to need the sizes and types with which those came.
    is_vague = [
        own <= _VAGUE_KINDS and not evidence.is_predicted_by(one.key)
        for one, own in zip(pair, kinds, strict=True)
    ]
    return kinds[0] == kinds[1] == {"type"} or (any(is_vague) and kinds[0] | kinds[1] <= _VAGUE_KINDS)


def _is_same_under_two_operators(plainer: Lead, lead: Lead, evidence: EvidenceByOperators) -> bool:
    needs_the_same = _essence(plainer) == _essence(lead)
    are_alike = _are_alike(*plainer.operators, *lead.operators)
    if _say_the_same(plainer, lead) and (are_alike or set(plainer.needs) & set(lead.needs)):
        return True
    if are_alike and (lead.sign.reason or (needs_the_same and len(_essence(lead)) > 1)):
        return True
    is_distinctive = lead.sign.reason or lead.sign.kind == "wrong-type"
    if is_distinctive and _essence(plainer, by_kind=True) == _essence(lead, by_kind=True):
        return bool(lead.needs) or _say_the_same(plainer, lead)
    # What the engine does under one operator must not be said of another, unless that needs the same.
    if plainer.diagnosis != lead.diagnosis and not (needs_the_same and are_alike):
        return False
    # Facts that no experiment bears out may fit another operator's few cases by chance.
    if not _meets(lead, plainer) or (not plainer.needs and plainer.key != lead.key):
        return False
    is_specific = len(_essence(lead)) > 1 or any(need.kind in _NAMED_KINDS for need in lead.needs)
    if needs_the_same and lead.needs and (is_specific or are_alike):
        return True
    # Two operators that are each wrong in an old opset seldom share the code for that.
    if all(fact.startswith("the opset") for fact in plainer.key):
        return False
    both = [evidence[one.operators] for one in (plainer, lead)]
    if needs_the_same and lead.needs and plainer.failure.cause == lead.failure.cause:
        return all(one.never_passes_with(plainer.key) or one.is_predicted_by(plainer.key) for one in both)
    return all(one.is_predicted_by(plainer.key) for one in both)


def _mishandle_containers_alike(plainer: Lead, lead: Lead) -> bool:
    """A message about a sequence or an optional names its type, which differs from case to case."""
    for one in plainer, lead:
        has_container = any(not kind.HasField("tensor_type") for kind in one.specimen.piece.types.values())
        if one.sign.kind != "error" or not (has_container or "a value is a sequence" in one.facts):
            return False
    ours, theirs = (set(re.findall(r"[A-Za-z]+", one.sign.reason)) for one in (plainer, lead))
    return len(ours & theirs) >= max(_WORDS_OF_A_TELLING_MESSAGE, _SHARE_OF_A_VARIANT * len(ours | theirs))


def _meets(lead: Lead, plainer: Lead) -> bool:
    return bool(plainer.key) and lead.facts.keys() >= set(plainer.key)


def _say_the_same(plainer: Lead, lead: Lead) -> bool:
    """A long message comes from one place in the engine. A short one may be a check that all share."""
    ours, theirs = (
        one.sign.reason or pattern_of(one.failure.message.partition(_LAST_WORDS)[2], one.operators)
        for one in (plainer, lead)
    )
    return ours == theirs and len(re.findall(r"[A-Za-z]{2,}", ours)) >= _WORDS_OF_A_TELLING_MESSAGE


def _converts(lead: Lead) -> bool:
    piece = lead.specimen.piece
    first_operand = [type_in(piece.values[name]) for name in piece.nodes[-1].input[:1] if name]
    return first_operand != [type_in(lead.specimen.expected[piece.outputs[0]])]


def _oddity(lead: Lead) -> str:
    """What the engine gives where the right result is NaN, infinite or tiny, or that its own overflows."""
    failure = lead.failure
    if not (tolerance := failure.tolerance):
        return ""
    drift = fx.compare(failure.actual[failure.output], failure.expected[failure.output], tolerance)
    if drift and drift.was.lstrip("-") in ("nan", "inf"):
        return f"{drift.was} became {drift.now}"
    if drift and "e-" in drift.was and drift.now.lstrip("-") == "0":
        return "a tiny number became 0"
    return _OVERFLOW if drift and drift.non_finite else ""


def _is_same_chain(plainer: Lead, lead: Lead) -> bool:
    """Whether they fail alike, with the same operators or with another one in one place."""
    ours, theirs = plainer.operators, lead.operators
    if lead.rewrite:
        return not set(ours).isdisjoint(theirs)
    if len(ours) == 1:  # The other nodes only show the fault of that one in another way.
        if plainer.sign == lead.sign and lead.sign.reason:
            return ours[0] in theirs or _say_the_same(plainer, lead)
        return ours[0] in theirs and bool(plainer.needs) and set(plainer.key) <= set(lead.key)
    if plainer.sign.kind == lead.sign.kind == "unsupported" and not set(ours).isdisjoint(theirs):
        return ours == theirs or _opening_words(plainer) == _opening_words(lead)
    if plainer.sign != lead.sign:
        return False
    if lead.sign.reason or ours == theirs:
        return lead.sign.kind == "error" or set(ours) <= set(theirs)
    # An engine that gives no value for what it has fused away does so in each of its fusions.
    if lead.sign.kind == "wrong-type" and all(
        Feature("inner output") in one.needs for one in (plainer, lead)
    ):
        return True
    if plainer.failure.cause == lead.failure.cause and _is_a_variant(ours, theirs):
        return True
    if len(ours) != len(theirs):
        return False
    places = [place for place in range(len(ours)) if ours[place] != theirs[place]]
    is_in_one_place = len(places) == 1 and (places == [0] or _are_alike(ours[places[0]], theirs[places[0]]))
    return is_in_one_place and _essence(plainer, by_kind=True) == _essence(lead, by_kind=True)


def _opening_words(lead: Lead) -> set[str]:
    """The rest of a refusal mostly names the node at which the engine gave up."""
    return set(re.findall(r"[A-Za-z]+", lead.sign.reason)[: _WORDS_OF_A_TELLING_MESSAGE - 1])


def _is_a_variant(shorter: Sequence[str], longer: Sequence[str]) -> bool:
    """A fusion knows several spellings of its pattern, which have mostly the same nodes."""
    shared = (Counter(shorter) & Counter(longer)).total()
    return shared >= max(_NODES_OF_A_PATTERN, _SHARE_OF_A_VARIANT * len(shorter))


def _essence(lead: Lead, *, by_kind: bool = False) -> set[Feature]:
    """What it needs. A size or a rank counts only if it needs nothing else."""
    needs = [need for need in lead.needs if need.kind not in ("size", "rank")] or lead.needs
    return {Feature(need.kind) if by_kind and need.kind not in _NAMED_KINDS else need for need in needs}


@cache
def _are_alike(one: str, other: str) -> bool:
    """Whether two operators take the same operands, as Add and Sub do."""
    if not (defs.has(one) and defs.has(other)):
        return False
    ours, theirs = ([formal.name for formal in defs.get_schema(name).inputs] for name in (one, other))
    return ours == theirs
