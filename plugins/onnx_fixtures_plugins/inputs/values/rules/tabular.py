"""The ai.onnx.ml operators: their own categories, thresholds and scales."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..constraints import Constraint
from ..operand import NodeOperand
from ..propagation import undo_affine, undo_per_column
from .table import ML, Row, Rule

_MOST_THRESHOLDS = 64
_EQUALITIES = ("BRANCH_EQ", "BRANCH_NEQ", 4, 5)
_MEMBER = 6


def _listed(operand: NodeOperand, *names: str) -> list[Any]:
    """The first of these attributes that the node has, as a list."""
    for name in names:
        if (items := operand.attribute(name)) is not None:
            return items.ravel().tolist() if isinstance(items, np.ndarray) else list(items)
    return []


def _vocabulary(*names: str) -> Rule:
    def rule(operand: NodeOperand) -> Constraint | None:
        textual = operand.kind == "string"
        for name in names:
            keys = _listed(operand, name)
            if keys and (isinstance(keys[0], str) == textual or not operand.origin.is_tensor):
                return Constraint(favourites=keys, reason=f"its own {len(keys)} categories")
        return None

    return rule


def _categories(operand: NodeOperand) -> Constraint | None:
    """OneHotEncoder may refuse an unknown category, so these are more than a preference."""
    known = _listed(operand, "cats_strings", "cats_int64s")
    return Constraint(choices=known, reason=f"its own {len(known)} categories") if known else None


def _thresholds(operand: NodeOperand) -> Constraint | None:
    splits = _listed(operand, "nodes_values", "nodes_values_as_tensor", "nodes_splits")
    members = iter(_listed(operand, "membership_values"))
    cuts: defaultdict[int, set[float]] = defaultdict(set)
    exact: defaultdict[int, set[float]] = defaultdict(set)
    for feature, mode, split in zip(
        _listed(operand, "nodes_featureids"), _listed(operand, "nodes_modes"), splits, strict=True
    ):
        if mode == _MEMBER:
            while (member := next(members, np.nan)) == member:  # A NaN ends each set.
                exact[feature].add(member)
        elif mode != "LEAF" and abs(split) < 1e30:
            (exact if mode in _EQUALITIES else cuts)[feature].add(split)
    columns = {
        feature: Constraint(
            favourites=[*_between(sorted(cuts[feature] | exact[feature])), *sorted(exact[feature])]
        )
        for feature in sorted(cuts.keys() | exact.keys())
    }
    return Constraint(columns=columns, reason="between the thresholds of each feature") if columns else None


def _between(cuts: list[float]) -> list[float]:
    """A value in each interval, and on no threshold, where rounding would decide the branch."""
    margin = (cuts[-1] - cuts[0]) / len(cuts) or max(abs(cuts[0]) / 4, 0.5)
    edges = np.array([cuts[0] - 2 * margin, *cuts, cuts[-1] + 2 * margin])
    middles = (edges[:-1] + edges[1:]) / 2
    return list(middles[:: 1 + len(middles) // _MOST_THRESHOLDS].tolist())


def _standardized(operand: NodeOperand) -> Constraint | None:
    offsets, scales = np.broadcast_arrays(
        operand.attribute("offset", [0.0]), operand.attribute("scale", [1.0])
    )
    usual, shifts = Constraint(span=(-1.7, 1.7)), (-offsets * scales).tolist()
    if len(shifts) == 1:
        constraint = undo_affine(usual, float(scales[0]), shifts[0])
        return constraint and Constraint(span=constraint.span, reason="around the mean it was fitted to")
    columns = undo_per_column(usual, scales.tolist(), shifts).columns
    return Constraint(columns=columns, reason="around the means it was fitted to")


def _support_vectors(operand: NodeOperand) -> Constraint | None:
    vectors = _listed(operand, "support_vectors")
    if not vectors:
        return None
    table = np.reshape(vectors, (-1, operand.size(0, -1)))
    spans = zip(table.min(0).tolist(), table.max(0).tolist(), strict=True)
    return Constraint(
        columns={k: Constraint(span=span) for k, span in enumerate(spans)}, reason="among its support vectors"
    )


def _binarized(operand: NodeOperand) -> Constraint:
    threshold = operand.attribute("threshold", 0.0)
    margin = max(1, abs(threshold) / 2)
    return Constraint(span=(threshold - margin, threshold + margin), reason="both sides of the threshold")


def _missing(operand: NodeOperand) -> Constraint:
    marker = operand.attribute("replaced_value_int64" if operand.kind == "int" else "replaced_value_float", 0)
    return Constraint(include=[marker], reason="the value that it replaces")


ROWS: list[Row] = [
    (
        f"{ML}LabelEncoder",
        (0,),
        _vocabulary("keys_strings", "keys_int64s", "keys_floats", "keys_tensor", "classes_strings"),
    ),
    (f"{ML}CategoryMapper", (0,), _vocabulary("cats_strings", "cats_int64s")),
    (f"{ML}DictVectorizer", (0,), _vocabulary("string_vocabulary", "int64_vocabulary")),
    (f"{ML}OneHotEncoder", (0,), _categories),
    (f"{ML}TreeEnsemble {ML}TreeEnsembleClassifier {ML}TreeEnsembleRegressor", (0,), _thresholds),
    (f"{ML}SVMClassifier {ML}SVMRegressor", (0,), _support_vectors),
    (f"{ML}Scaler", (0,), _standardized),
    (f"{ML}Binarizer", (0,), _binarized),
    (f"{ML}Imputer", (0,), _missing),
]
