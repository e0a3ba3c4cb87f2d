"""Collect what the operators ask of their operands, and carry it back to the graph's inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import onnx_fixtures as fx

from .carriers import CARRIERS
from .facts import MALFORMED, Facts
from .graph import Node, Value
from .needs import Need, attributed, merge
from .rules import RULES
from .site import Site
from .slots import Slot

PluginRules = Callable[[str, str], Sequence[fx.OperatorRule]]

_BOOL = np.dtype(bool)


def derive(facts: Facts, slots: Iterable[Slot], plugin_rules: PluginRules) -> dict[str, Need | None]:
    """Each input's need. Only the values that a need could be carried back from are visited, once each."""
    needs: dict[Value, Need | None] = {}
    for slot in slots:
        # A value is pushed twice: to find what follows it, and then, with its sites, to sum them up.
        stack: list[tuple[Value, np.dtype[Any] | None, list[Site] | None]]
        stack = [(facts.graph.values[slot.name], slot.dtype, None)]
        while stack:
            value, dtype, sites = stack.pop()
            if sites is not None:
                for site in sites:
                    needs[value] = merge(needs[value], _need_at(site, needs, plugin_rules))
            elif value not in needs:
                needs[value] = None
                sites = [
                    Site(facts, node, index, dtype, slot)
                    for node, index in value.uses
                    if node.op in CARRIERS
                    or (node.domain, node.op, index) in RULES
                    or plugin_rules(node.domain, node.op)
                ]
                stack.append((value, dtype, sites))
                for site in sites:
                    stack += [
                        (result, _result_type(site), None) for result in _carried(site.node, site.index)
                    ]
    return {slot.name: needs[facts.graph.values[slot.name]] for slot in slots}


def _carried(node: Node, index: int) -> list[Value]:
    """The results whose needs reach this operand."""
    entry = CARRIERS.get(node.op)
    if entry is None or (entry[0] is not None and index not in entry[0]):
        return []
    return node.outputs if node.op == "Split" else node.outputs[:1]


def _result_type(site: Site) -> np.dtype[Any] | None:
    if site.node.op in ("Cast", "CastLike"):
        return site.cast_target() or site.dtype
    return _BOOL if site.node.op in ("Equal", "Greater") else site.dtype


def _need_at(site: Site, needs: dict[Value, Need | None], plugin_rules: PluginRules) -> Need | None:
    node = site.node
    carried = None
    for position, result in enumerate(_carried(node, site.index)):
        if (after := needs[result]) is not None:
            site.result = position
            try:
                carried = merge(carried, CARRIERS[node.op][1](site, after))
            except MALFORMED:
                continue
    if theirs := [rule for rule in plugin_rules(node.domain, node.op) if rule.operand == site.index]:
        for rule in theirs:
            carried = merge(_plugin_need(rule, site), carried)
        return carried
    own = _built_in_need(site)
    if own is not None and carried is not None and _states_values(carried):
        # What comes after this node knows better than its own taste which values are interesting.
        if (
            all(part is None for part in (own.low, own.high, own.gap, own.choices, own.value))
            and not own.include
        ):
            return carried
        own = replace(own, span=None, favourites=())
    return merge(own, carried)


def _states_values(need: Need) -> bool:
    return bool(
        need.span or need.favourites or need.columns or (need.low is not None and need.high is not None)
    )


def _built_in_need(site: Site) -> Need | None:
    rule = RULES.get((site.node.domain, site.node.op, site.index))
    if rule is None:
        return None
    try:
        demand = rule(site)
    except MALFORMED:
        return None
    return None if demand is None else attributed(demand, site.node.label)


def _plugin_need(rule: fx.OperatorRule, site: Site) -> Need | None:
    demand: object = rule.rule(site)
    if demand is None:
        return None
    if not isinstance(demand, fx.Demand):
        raise fx.CaseError(
            f"the rule for operand {rule.operand} of {rule.op_type} returned a {type(demand).__name__}; "
            "it must return an onnx_fixtures.Demand or None"
        )
    return attributed(demand, site.node.label)
