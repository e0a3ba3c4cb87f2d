"""Indices within their table, labels within their classes, and lengths within their axis."""

import math

import numpy as np

import onnx_fixtures as fx

from ...analysis.elements import Array
from ...analysis.graph_inputs import SEQUENCE_LENGTH
from ..constraints import Constraint
from ..operand import NodeOperand
from .table import MICROSOFT, ML, Row, Rule, always, exactly


def _below(count: int, reason: str = "an index") -> Constraint:
    return Constraint(low=0, high=max(count - 1, 0), reason=f"{reason} below {count}")


def _index_into(table: int, axis: int, reason: str = "an index") -> Rule:
    return lambda operand: _below(operand.size(table, axis), reason)


def _along_axis(operand: NodeOperand) -> Constraint:
    shape = operand.shape(0)
    size = shape[operand.attribute("axis", operand.attribute("gather_axis", 0))] if shape else None
    return Constraint(low=0, reason="an index") if size is None else _below(size)


def _label(operand: NodeOperand) -> Constraint:
    classes, ignored = operand.size(0, 1), operand.attribute("ignore_index")
    if ignored is None or math.prod(operand.sizes(1)) < 2:
        return _below(classes, "a label")
    labels = [*range(min(classes, 1024)), ignored]
    return Constraint(
        choices=labels, include=[ignored], reason=f"a label below {classes}, or the ignored one"
    )


def _coordinates(operand: NodeOperand) -> Constraint:
    first, depth = operand.attribute("batch_dims", 0), operand.size(1, -1)
    return Constraint(
        columns={k: _below(operand.size(0, first + k)) for k in range(depth)}, reason="coordinates"
    )


def _scatter_coordinates(operand: NodeOperand) -> Constraint:
    """Two writes to one place have no defined order, so the places are distinct."""
    *rows, depth = operand.sizes(1)
    table, count = operand.sizes(0)[:depth], math.prod(rows)

    def sample(rng: np.random.Generator) -> Array:
        places = rng.choice(math.prod(table), count, replace=count > math.prod(table))
        return np.stack(np.unravel_index(places, table), axis=-1)

    return Constraint(columns=_coordinates(operand).columns, sample=sample, reason="distinct coordinates")


def _scatter_indices(operand: NodeOperand) -> Constraint:
    axis, shape = operand.attribute("axis", 0), operand.sizes(1)
    size = operand.size(0, axis)

    def sample(rng: np.random.Generator) -> Array:
        lanes = np.moveaxis(np.empty(shape, np.int64), axis, -1)
        for lane in np.ndindex(lanes.shape[:-1]):
            lanes[lane] = rng.choice(size, shape[axis], replace=shape[axis] > size)
        return np.moveaxis(lanes, -1, axis)

    return Constraint(low=0, high=size - 1, sample=sample, reason=f"distinct indices below {size}")


def _unpool_indices(operand: NodeOperand) -> Constraint:
    shape = operand.sizes(0)
    kernel = operand.attribute("kernel_shape")
    strides, pads = (
        operand.attribute("strides", [1] * len(kernel)),
        operand.attribute("pads", [0] * 2 * len(kernel)),
    )
    spatial = [
        (size - 1) * strides[k] + kernel[k] - pads[k] - pads[k + len(kernel)]
        for k, size in enumerate(shape[2:])
    ]
    places = math.prod([*shape[:2], *spatial])
    return Constraint(
        low=0,
        high=places - 1,
        sample=lambda rng: np.sort(rng.choice(places, math.prod(shape), replace=False)),
        reason=f"distinct indices below {places}",
    )


def _length(size: int, least: int = 1) -> Constraint:
    return Constraint(low=min(least, size), high=size, include=[size], reason=f"a length up to {size}")


def _key_length(operand: NodeOperand) -> Constraint:
    return _length(operand.size(1, -2), least=operand.size(0, -2))


def _write_index(operand: NodeOperand) -> Constraint:
    axis = operand.attribute("axis", -2)
    return _below(operand.size(0, axis) - operand.size(1, axis) + 1, "a start")


def one_hot_depth(operand: NodeOperand) -> int:
    rank = len(operand.shape(0) or ()) + 1
    return int(operand.number(1) or operand.wanted(rank)[operand.attribute("axis", -1)] or 5)


def _one_hot_index(operand: NodeOperand) -> fx.Demand:
    depth = one_hot_depth(operand)
    if operand.kind == "float":
        return fx.Demand(choices=range(min(depth, 1024)), reason=f"a whole number below {depth}")
    return _below(depth)


def _diagonal(operand: NodeOperand) -> Constraint:
    rows, columns = operand.size(0, -2), operand.size(0, -1)
    return Constraint(span=(-(rows // 2), (columns - 1) // 2), reason="a diagonal that crosses the matrix")


def _boxes(operand: NodeOperand) -> Constraint:
    *leading, _ = operand.sizes(0)
    field = 1 + math.sqrt(leading[-1])

    def sample(rng: np.random.Generator) -> Array:
        corner, extent = rng.uniform(0, field, (*leading, 2)), rng.uniform(1, 2, (*leading, 2))
        return np.concatenate(
            [corner, extent if operand.attribute("center_point_box") else corner + extent], -1
        )

    return Constraint(sample=sample, reason="boxes, some of which overlap")


def _boxes_kept(operand: NodeOperand) -> fx.Demand:
    kept = operand.wanted(2)[0]
    groups = operand.size(1, 0) * operand.size(1, 1)
    return exactly(operand.size(1, 2) if kept is None else -(-kept // groups))


def _regions(operand: NodeOperand) -> Constraint:
    height, width = (operand.size(0, axis) / operand.attribute("spatial_scale", 1.0) for axis in (2, 3))
    corners = [(0, width * 0.4), (0, height * 0.4), (width * 0.6, width - 1), (height * 0.6, height - 1)]
    columns = [Constraint(span=(min(span), max(span))) for span in corners]
    if operand.node.op == "MaxRoiPool":
        columns.insert(0, Constraint(choices=range(operand.size(0, 0))))
    return Constraint(columns=dict(enumerate(columns)), reason="regions inside the picture")


ROWS: list[Row] = [
    (f"Gather GatherElements {MICROSOFT}GatherBlockQuantized", (1,), _along_axis),
    ("GatherND", (1,), _coordinates),
    ("ScatterND", (1,), _scatter_coordinates),
    ("Scatter ScatterElements", (1,), _scatter_indices),
    ("TensorScatter", (2,), _write_index),
    ("MaxUnpool", (1,), _unpool_indices),
    (f"{ML}ArrayFeatureExtractor", (1,), _index_into(0, -1)),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", (1,), _label),
    ("OneHot", (0,), _one_hot_index),
    ("OneHot", (1,), lambda operand: exactly(one_hot_depth(operand))),
    ("OneHot", (2,), lambda _: exactly([1, 3], "distinct off and on values")),
    ("RotaryEmbedding", (3,), _index_into(1, 0, "a position")),
    (f"{MICROSOFT}RotaryEmbedding", (1,), lambda operand: _below(operand.size(2, 0) // 2, "a position")),
    (f"{MICROSOFT}EmbedLayerNormalization", (0,), _index_into(2, 0)),
    (f"{MICROSOFT}EmbedLayerNormalization", (1,), _index_into(4, 0)),
    (f"{MICROSOFT}EmbedLayerNormalization", (8,), _index_into(3, 0, "a position")),
    ("GroupedMatMul", (2,), _index_into(1, 0, "a group")),
    ("RNN GRU LSTM", (4,), lambda operand: _length(operand.size(0, operand.attribute("layout", 0)))),
    ("ReverseSequence", (1,), lambda operand: _length(operand.size(0, operand.attribute("time_axis", 0)))),
    ("Attention", (6,), _key_length),
    (
        "SequenceAt SequenceErase",
        (1,),
        always("a position in the sequence", low=0, span=(0, SEQUENCE_LENGTH - 1)),
    ),
    ("SequenceInsert", (2,), always("a position in the sequence", low=0, span=(0, SEQUENCE_LENGTH - 1))),
    ("CumSum CumProd LogCumSumExp", (1,), lambda operand: _below(len(operand.shape(0) or [0]), "an axis")),
    ("Trilu", (1,), _diagonal),
    ("NonMaxSuppression", (0,), _boxes),
    ("NonMaxSuppression", (1,), always("scores", span=(0.1, 1))),
    ("NonMaxSuppression", (2,), _boxes_kept),
    ("NonMaxSuppression", (3,), always("an overlap", low=0.2, high=0.6)),
    ("NonMaxSuppression", (4,), always("a threshold that most scores pass", span=(0.05, 0.2))),
    ("RoiAlign MaxRoiPool", (1,), _regions),
    ("RoiAlign", (2,), _index_into(0, 0)),
]
