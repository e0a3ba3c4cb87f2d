"""Collect what the operators ask of their operands, and carry it back to the graph's inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import onnx_fixtures as fx

from ..analysis.facts import MALFORMED, Facts
from ..analysis.graph import Node, Value
from ..analysis.graph_inputs import GraphInput
from .constraints import Constraint, attributed, merge
from .operand import NodeOperand
from .propagation import PROPAGATORS
from .rules import RULES

PluginRules = Callable[[str, str], Sequence[fx.OperatorRule]]

_BOOL = np.dtype(bool)


def derive(
    facts: Facts, graph_inputs: Iterable[GraphInput], plugin_rules: PluginRules
) -> dict[str, Constraint | None]:
    """Each input's need. Only the values that a need could be carried back from are visited, once each."""
    constraints: dict[Value, Constraint | None] = {}
    for graph_input in graph_inputs:
        # A value is pushed twice: to find what follows it, and then, with its sites, to sum them up.
        stack: list[tuple[Value, np.dtype[Any] | None, list[NodeOperand] | None]]
        stack = [(facts.graph.values[graph_input.name], graph_input.dtype, None)]
        while stack:
            value, dtype, operands = stack.pop()
            if operands is not None:
                for operand in operands:
                    constraints[value] = merge(
                        constraints[value], _constraint_at(operand, constraints, plugin_rules)
                    )
            elif value not in constraints:
                constraints[value] = None
                operands = [
                    NodeOperand(facts, node, index, dtype, graph_input)
                    for node, index in value.uses
                    if node.op in PROPAGATORS
                    or (node.domain, node.op, index) in RULES
                    or plugin_rules(node.domain, node.op)
                ]
                stack.append((value, dtype, operands))
                for operand in operands:
                    stack += [
                        (result, _result_type(operand), None)
                        for result in _carried(operand.node, operand.index)
                    ]
    return {
        graph_input.name: constraints[facts.graph.values[graph_input.name]] for graph_input in graph_inputs
    }


def _carried(node: Node, index: int) -> list[Value]:
    """The results whose needs reach this operand."""
    entry = PROPAGATORS.get(node.op)
    if entry is None or (entry[0] is not None and index not in entry[0]):
        return []
    return node.outputs if node.op == "Split" else node.outputs[:1]


def _result_type(operand: NodeOperand) -> np.dtype[Any] | None:
    if operand.node.op in ("Cast", "CastLike"):
        return operand.cast_target() or operand.dtype
    return _BOOL if operand.node.op in ("Equal", "Greater") else operand.dtype


def _constraint_at(
    operand: NodeOperand, constraints: dict[Value, Constraint | None], plugin_rules: PluginRules
) -> Constraint | None:
    node = operand.node
    carried = None
    for position, result in enumerate(_carried(node, operand.index)):
        if (after := constraints[result]) is not None:
            operand.result = position
            try:
                carried = merge(carried, PROPAGATORS[node.op][1](operand, after))
            except MALFORMED:
                continue
    if theirs := [rule for rule in plugin_rules(node.domain, node.op) if rule.operand == operand.index]:
        for rule in theirs:
            carried = merge(_plugin_constraint(rule, operand), carried)
        return carried
    own = _built_in_constraint(operand)
    if own is not None and carried is not None and _states_values(carried):
        # What comes after this node knows better than its own taste which values are interesting.
        if (
            all(part is None for part in (own.low, own.high, own.gap, own.choices, own.value))
            and not own.include
        ):
            return carried
        own = replace(own, span=None, favourites=())
    return merge(own, carried)


def _states_values(constraint: Constraint) -> bool:
    return bool(
        constraint.span
        or constraint.favourites
        or constraint.columns
        or (constraint.low is not None and constraint.high is not None)
    )


def _built_in_constraint(operand: NodeOperand) -> Constraint | None:
    rule = RULES.get((operand.node.domain, operand.node.op, operand.index))
    if rule is None:
        return None
    try:
        demand = rule(operand)
    except MALFORMED:
        return None
    return None if demand is None else attributed(demand, operand.node.label)


def _plugin_constraint(rule: fx.OperatorRule, operand: NodeOperand) -> Constraint | None:
    demand: object = rule.rule(operand)
    if demand is None:
        return None
    if not isinstance(demand, fx.Demand):
        raise fx.CaseError(
            f"the rule for operand {rule.operand} of {rule.op_type} returned a {type(demand).__name__}; "
            "it must return an onnx_fixtures.Demand or None"
        )
    return attributed(demand, operand.node.label)
