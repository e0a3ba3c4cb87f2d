"""Operands that decide a shape, solved from the declared output. Open sizes get a modest choice.

Where several operands decide together, each rule solves for all of them around those that are
constant, and keeps its own part.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

import onnx_fixtures as fx

from ...analysis.facts import Sizes
from ..constraints import Constraint
from ..operand import NodeOperand, UnknownError
from .table import Row, exactly

_REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare"
)


def _length(operand: NodeOperand) -> int:
    """How many numbers the operand holds."""
    return math.prod(operand.sizes(operand.index))


def _is_open(operand: NodeOperand) -> bool:
    """Whether the operand is a graph input whose length the model leaves open."""
    dims = operand.origin.dims
    return operand.is_graph_input(operand.index) and not (dims and isinstance(dims[0], int))


def _filled(wanted: Sizes, defaults: Sequence[int]) -> list[int]:
    return [default if size is None else size for size, default in zip(wanted, defaults, strict=True)]


def _matches(shape: Sequence[int], wanted: Sizes | None) -> bool:
    return wanted is None or (
        len(shape) == len(wanted) and all(b in (a, None) for a, b in zip(shape, wanted, strict=True))
    )


def _changed_axes(shape: Sequence[int], wanted: Sizes, count: int) -> list[int]:
    """`count` axes: those whose size must change, then open ones, then others, from the back."""
    order = sorted(range(len(shape)), key=lambda k: (wanted[k] == shape[k], wanted[k] is None, -k))
    return sorted(order[:count])


def _reshape(operand: NodeOperand) -> fx.Demand:
    wanted = list(operand.output_shape() or [None] * _length(operand))
    if open_axes := [k for k, size in enumerate(wanted) if size is None]:
        shape = operand.shape(0)
        total = 1 if shape is None or None in shape else math.prod(operand.sizes(0))
        rest = total // math.prod(size for size in wanted if size)
        for axis in open_axes[:0:-1]:
            wanted[axis] = factor = next((n for n in range(2, min(rest, 64)) if rest % n == 0), 1)
            rest //= factor
        wanted[open_axes[0]] = rest if total > 1 else -1
    return exactly(wanted)


def _new_shape(operand: NodeOperand) -> fx.Demand:
    wanted = operand.output_shape() or (None,) * _length(operand)
    return exactly(_filled(wanted, range(2, 2 + len(wanted))))


def _expand(operand: NodeOperand) -> fx.Demand:
    shape = operand.sizes(0)
    wanted = operand.wanted(max(_length(operand), len(shape)))
    padded = (1,) * (len(wanted) - len(shape)) + shape
    sizes = _filled(wanted, [2 if size == 1 else size for size in padded])
    return exactly(sizes if _is_open(operand) else sizes[len(sizes) - _length(operand) :])


def _tile(operand: NodeOperand) -> fx.Demand:
    shape = operand.sizes(0)
    wanted = _filled(operand.wanted(len(shape)), [2 * size for size in shape])
    return exactly([after // before if before else 1 for before, after in zip(shape, wanted, strict=True)])


def _slice(operand: NodeOperand) -> fx.Demand:
    shape = operand.sizes(0)
    wanted, count = operand.wanted(len(shape)), _length(operand)
    starts, ends, axes, steps = (operand.integers(k) for k in (1, 2, 3, 4))
    axes = axes or (_changed_axes(shape, wanted, count) if operand.has(3) else list(range(count)))
    rows = []
    for k, axis in enumerate(axes):
        size, kept = shape[axis], wanted[axis]
        kept = (size + 1) // 2 if kept is None else kept
        step = (
            steps[k]
            if steps
            else 2
            if operand.has(4) and 1 < kept <= size // 2 and not (starts or ends)
            else 1
        )
        reach = max((kept - 1) * abs(step) + 1, 0) * (1 if step > 0 else -1)
        if starts:
            start = slice(starts[k], None, step).indices(size)[0]
        elif ends:
            start = max(slice(None, ends[k], step).indices(size)[1] - reach, 0)
        else:
            start = (size - reach + 1) // 2 if step > 0 else size - 1
        rows.append((start, start + reach if start + reach >= 0 else -size - 1, axis, step))
    return exactly([row[operand.index - 1] for row in rows])


def _pad(operand: NodeOperand) -> fx.Demand:
    shape = operand.sizes(0)
    wanted = operand.wanted(len(shape))
    axes = operand.integers(3) or (
        _changed_axes(shape, wanted, operand.size(3, 0)) if operand.has(3) else list(range(len(shape)))
    )
    if operand.index == 3:
        return exactly(axes)
    sizes = _filled(wanted, [size + 2 * (size > 1) for size in shape])
    growth = [sizes[axis] - shape[axis] for axis in axes]
    return exactly([more // 2 for more in growth] + [more - more // 2 for more in growth])


def _resized(operand: NodeOperand) -> tuple[list[int], list[int]]:
    """The sizes before and after, on the axes that the node lists."""
    shape = operand.sizes(0)
    doubled = [size * (2 if k >= min(2, len(shape) - 1) else 1) for k, size in enumerate(shape)]
    sizes = _filled(operand.wanted(len(shape)), doubled)
    axes = operand.attribute("axes", range(len(shape)))
    return [shape[axis] for axis in axes], [sizes[axis] for axis in axes]


def _scales(operand: NodeOperand) -> fx.Demand:
    if operand.has(3) and _is_open(operand):
        return exactly([], "empty, since the sizes are given")
    scales = []
    for before, after in zip(*_resized(operand), strict=True):
        scale = after / before
        # The size is rounded down, so a scale that float32 cannot hold exactly needs some slack.
        scales.append(scale if float(np.float32(scale)) == scale else (after + 0.25) / before)
    return exactly(scales)


def _roi_or_scales(operand: NodeOperand) -> fx.Demand:
    if len(operand.node.inputs) == 2:
        return _scales(operand)
    cropped = [before != after for before, after in zip(*_resized(operand), strict=True)]
    return exactly([0.2 * crop for crop in cropped] + [1 - 0.1 * crop for crop in cropped], "a region inside")


def _sizes(operand: NodeOperand) -> fx.Demand:
    before, after = _resized(operand)
    policy = operand.attribute("keep_aspect_ratio_policy", "stretch")
    if policy != "stretch":
        for old, new in zip(before, after, strict=True):
            if [int(size * new / old + 0.5) for size in before] == after:
                rounded = math.ceil if policy == "not_larger" else math.floor
                return exactly([max(1, rounded(size * new / old)) for size in before])
    return exactly(after)


def _shares(total: int, count: int) -> list[int]:
    return [total // count + (k < total % count) for k in range(count)]


def _split(operand: NodeOperand) -> fx.Demand:
    axis, rank = operand.attribute("axis", 0), len(operand.shape(0) or ())
    parts = [operand.wanted(rank, k)[axis] for k in range(len(operand.node.outputs))]
    if None not in parts:
        return exactly(parts)
    shares = _shares(operand.size(0, axis) - sum(filter(None, parts)), parts.count(None))
    return exactly([shares.pop() if part is None else part for part in parts])


def _split_to_sequence(operand: NodeOperand) -> fx.Demand:
    total = operand.size(0, operand.attribute("axis", 0))
    parts = _shares(total, _length(operand)) if operand.sizes(1) else max(1, total // 2)
    return exactly(parts, "parts that add up to the axis")


def _axes(operand: NodeOperand) -> fx.Demand:
    """The axes of Squeeze, Unsqueeze or a reduction: the last combination that gives the output."""
    shape, wanted, op = operand.sizes(0), operand.output_shape(), operand.node.op
    counts = range(1, len(wanted or shape) + len(shape) + 1) if _is_open(operand) else [_length(operand)]
    for count in counts:
        rank = len(shape) + count * (op == "Unsqueeze")
        for axes in itertools.islice(itertools.combinations(reversed(range(rank)), count), 1000):
            if op == "Unsqueeze":
                rest = iter(shape)
                result = [1 if k in axes else next(rest) for k in range(rank)]
            elif op == "Squeeze" and any(shape[axis] != 1 for axis in axes):
                continue
            elif op == "Squeeze" or not operand.attribute("keepdims", 1):
                result = [size for k, size in enumerate(shape) if k not in axes]
            else:
                result = [1 if k in axes else size for k, size in enumerate(shape)]
            if _matches(result, wanted):
                return exactly(sorted(axes))
    raise UnknownError


def _top_k(operand: NodeOperand) -> fx.Demand:
    axis = operand.attribute("axis", -1)
    if (count := operand.wanted(len(operand.shape(0) or [0]))[axis]) is not None:
        return exactly([count])
    size = operand.size(0, axis)
    return fx.Demand(low=min(2, size), high=size, reason=f"a count up to {size}")


def _range(operand: NodeOperand) -> fx.Demand | None:
    start, limit, delta = (operand.number(k) for k in range(3))
    count = operand.wanted(1)[0]
    if count is None and operand.index == 1 and start is not None and delta is not None:
        ends = start + 2 * delta, start + 8 * delta
        return Constraint(span=(min(ends), max(ends)), reason="a few steps from the start")
    if count is None and not operand.is_graph_input(operand.index):
        return None
    count = 5 if count is None else count
    if delta is None:
        delta = 2 if start is None or limit is None else (limit - start) / count
        delta = math.copysign(math.ceil(abs(delta)), delta) if operand.kind == "int" else delta
    if start is None:
        start = 1 if limit is None else limit - count * delta
    return exactly((start, start + count * delta, delta)[operand.index])


def _crop_or_pad(operand: NodeOperand) -> fx.Demand:
    shape = operand.sizes(0)
    sizes = _filled(operand.wanted(len(shape)), [size + 1 for size in shape])
    return exactly([sizes[axis] for axis in operand.attribute("axes", range(len(shape)))])


def _grid_size(operand: NodeOperand) -> fx.Demand:
    rank = operand.size(0, 1) + 2
    _, *spatial, _ = _filled(operand.wanted(rank), range(2, 2 + rank))
    return exactly([operand.size(0, 0), 1, *spatial])


def _col2im(operand: NodeOperand) -> fx.Demand:
    _, rows, blocks = operand.sizes(0)
    rank = _length(operand)
    wanted = operand.wanted(rank + 2)
    strides, dilations = operand.attribute("strides", [1] * rank), operand.attribute("dilations", [1] * rank)
    pads = operand.attribute("pads", [0] * 2 * rank)
    known_image, known_block = operand.integers(1), operand.integers(2)
    for block in [known_block] if known_block else _factorings(rows // (wanted[1] or 1), rank):
        for steps in _factorings(blocks, rank):
            least = [
                (steps[k] - 1) * strides[k] + dilations[k] * (block[k] - 1) + 1 - pads[k] - pads[k + rank]
                for k in range(rank)
            ]
            image = known_image or _filled(wanted[2:], least)
            if all(0 <= image[k] - least[k] < strides[k] and image[k] > 0 for k in range(rank)):
                return exactly(image if operand.index == 1 else block)
    raise UnknownError


def _factorings(product: int, count: int) -> list[list[int]]:
    if count == 1:
        return [[product]]
    divisors = [n for n in range(1, product + 1) if product % n == 0]
    return [[n, *rest] for n in divisors for rest in _factorings(product // n, count - 1)]


def _unpooled_shape(operand: NodeOperand) -> fx.Demand:
    shape = operand.sizes(0)
    strides = [1, 1, *operand.attribute("strides", operand.attribute("kernel_shape"))]
    return exactly(_filled(operand.wanted(len(shape)), [a * b for a, b in zip(shape, strides, strict=True)]))


ROWS: list[Row] = [
    ("Reshape", (1,), _reshape),
    ("ConstantOfShape", (0,), _new_shape),
    ("Expand", (1,), _expand),
    ("Tile", (1,), _tile),
    ("Slice", (1, 2, 3, 4), _slice),
    ("Pad", (1, 3), _pad),
    ("Resize Upsample", (1,), _roi_or_scales),
    ("Resize", (2,), _scales),
    ("Resize", (3,), _sizes),
    ("Split", (1,), _split),
    ("SplitToSequence", (1,), _split_to_sequence),
    (f"Squeeze Unsqueeze {_REDUCTIONS}", (1,), _axes),
    ("TopK", (1,), _top_k),
    ("Range", (0, 1, 2), _range),
    ("CenterCropPad", (1,), _crop_or_pad),
    ("AffineGrid", (1,), _grid_size),
    ("Col2Im", (1, 2), _col2im),
    ("MaxUnpool", (2,), _unpooled_shape),
]
