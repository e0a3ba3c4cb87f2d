"""Where arithmetic is defined, and where it does something worth testing."""

import numpy as np

import onnx_fixtures as fx

from ...analysis.elements import dtype_of, element
from ..constraints import MASK, MOSTLY_ZERO, WIDEST_TABLE, Constraint
from ..operand import NodeOperand
from .table import MICROSOFT, Row, always

HUGE = 1e3
"""A constant beyond this, added to a score before Softmax, switches it off."""


def _divisor(operand: NodeOperand) -> Constraint:
    if operand.kind == "int":
        # The least integer divided by -1 kills the process, as a division by 0 may.
        return Constraint(
            gap=(-2, 1), span=(-7, 7) if operand.is_graph_input(1) else None, reason="a divisor"
        )
    return Constraint(gap=(-0.5, 0.5), reason="a divisor, away from zero")


def _dividend(operand: NodeOperand) -> Constraint | None:
    if operand.kind != "int":
        return (
            Constraint(span=(-8, 8), reason="several times the divisor") if operand.node.op == "Mod" else None
        )
    divisor = operand.number(1)
    if divisor is None and operand.is_graph_input(0):
        return Constraint(span=(-60, 60), reason="several times the divisor")
    return Constraint(span=(0, max(9, 4 * abs(divisor or 0))), reason="several times the divisor")


def _base(operand: NodeOperand) -> Constraint | None:
    exponent = operand.constant(1)
    if operand.kind == "int":
        return Constraint(low=1, high=5, reason="a base whose powers fit")
    if exponent is None or (exponent != np.floor(exponent)).any():
        return Constraint(low=0.2, reason="a positive base")
    return Constraint(gap=(-0.5, 0.5), reason="a base away from zero") if (exponent < 0).any() else None


def _exponent(operand: NodeOperand) -> Constraint:
    base = operand.constant(0)
    if operand.kind == "int" or (base is not None and (base <= 0).any()):
        return Constraint(choices=(1, 2, 3), reason="a small whole exponent")
    return Constraint(low=0.5, high=3, reason="a small exponent")


def _no_overflow(operand: NodeOperand) -> Constraint | None:
    if operand.kind == "int" and operand.dtype is not None and operand.dtype.itemsize == 1:
        return Constraint(span=(0, 11), reason="small enough not to overflow")
    return None


def _widened_integer(operand: NodeOperand) -> bool:
    """Whether this float operand is a wide integer input in disguise, as masks are."""
    origin = operand.origin
    return operand.kind == "float" and origin.dtype.kind in "ib" and origin.dtype.itemsize != 2


def _factor(operand: NodeOperand) -> Constraint | None:
    if operand.origin.dtype.kind not in "ib" and not operand.is_stored(1 - operand.index):
        return _no_overflow(operand)
    other = operand.number(1 - operand.index)
    if other is not None and other <= -HUGE and operand.kind == "float":
        return Constraint(favourites=MOSTLY_ZERO, reason="a mask")
    if _widened_integer(operand) and operand.origin.dtype.itemsize > 2:
        value = operand.node.inputs[operand.index]
        shifted = value is not None and value.producer is not None and value.producer.op in ("Add", "Sub")
        if other is not None and other >= HUGE and shifted:
            return Constraint(favourites=(0, 0, 0, -1), reason="a mask")
        if not shifted and operand.constant(1 - operand.index) is None and len(operand.origin.dims or ()) > 1:
            return Constraint(favourites=MASK, reason="a mask")
    return _no_overflow(operand)


def _minuend(operand: NodeOperand) -> Constraint | None:
    """What is subtracted from each column of a table is that column's mean, or a class's."""
    is_table = operand.kind == "float" and len(operand.origin.dims or ()) == 2 and operand.is_stored(1)
    centres = operand.constant(1) if is_table else None
    if centres is None or not centres.ndim or not 1 < centres.shape[-1] <= WIDEST_TABLE:
        return _no_overflow(operand)
    rows = centres.reshape(-1, centres.shape[-1]).astype(np.float64)
    if not np.isfinite(rows).all():
        return None
    margins = np.where(np.abs(rows).max() > 1, np.abs(rows).max(0) / 2 + 1e-3, 1)
    spans = zip((rows.min(0) - margins).tolist(), (rows.max(0) + margins).tolist(), strict=True)
    return Constraint(
        columns={k: Constraint(span=span) for k, span in enumerate(spans)}, reason="around what is subtracted"
    )


def _subtrahend(operand: NodeOperand) -> Constraint | None:
    if _widened_integer(operand) and operand.number(0) == 1:
        return Constraint(favourites=MASK, reason="a mask")
    return _no_overflow(operand)


def _signed(operand: NodeOperand) -> Constraint | None:
    return Constraint(span=(-9, 9), reason="both signs") if operand.kind == "int" else None


def _cast(operand: NodeOperand) -> fx.Demand | None:
    target = operand.cast_target()
    if target is None or target == operand.dtype:
        return None
    to = element(target)
    if operand.kind == "string":
        texts = ("0", "1", "7", "12", "100") if to.kind != "float" else ("0.5", "-1.25", "3", "1e-2", "12.75")
        return Constraint(favourites=texts, reason="text that reads as a number")
    if to.kind == "bool":
        return Constraint(favourites=MASK, reason="both zero and not")
    if to.kind == "int" and operand.kind == "float":
        low = 0 if to.least == 0 else None
        return Constraint(low=low, span=(max(to.least, -8), min(to.most, 8)), reason="several whole numbers")
    return Constraint(low=to.least, span=(0.1, 8), reason="positive") if to.least > 0 else None


def _bit_pattern(operand: NodeOperand) -> fx.Demand | None:
    target = operand.cast_target()
    if operand.dtype is None or operand.kind != "int" or target is None or element(target).kind != "float":
        return None
    low, high = np.array([0.25, 8], target).view(operand.dtype).tolist()
    return fx.Demand(low=low, high=high, reason="the bits of ordinary floats")


def _clipped(operand: NodeOperand) -> Constraint | None:
    low, high = operand.attribute("min", operand.number(1)), operand.attribute("max", operand.number(2))
    bounds = [bound for bound in (low, high) if bound is not None and abs(bound) < 1e6]
    if not bounds:
        return Constraint(span=(-9, 9), reason="beyond both bounds") if operand.kind == "int" else None
    margin = (max(bounds) - min(bounds)) / 2 or (4 if operand.kind == "int" else 1)
    return Constraint(span=(min(bounds) - margin, max(bounds) + margin), reason="both sides of each bound")


def _clip_bound(operand: NodeOperand) -> Constraint:
    near, far = (2, 5) if operand.kind == "int" else (0.3, 0.7)
    other = operand.number(3 - operand.index)
    if operand.index == 1:
        return Constraint(high=other, span=(-far, -near), reason="a lower bound")
    return Constraint(low=other, span=(near, far), reason="an upper bound")


def _zero_point(operand: NodeOperand) -> Constraint | None:
    if operand.dtype is None or operand.kind != "int" or operand.dtype.itemsize > 2:
        return Constraint(choices=(0,), reason="a zero point that must be 0")
    limits = element(operand.dtype)
    middle, reach = (limits.least + limits.most + 1) // 2, min(8, (limits.most - limits.least) // 4)
    return Constraint(span=(middle - reach, middle + reach), reason="a zero point near the middle")


def _quantized(operand: NodeOperand) -> Constraint | None:
    """The numbers that the levels stand for. With several scales, those that saturate under none."""
    origin = operand.origin.dtype
    may_be_mask = origin.kind == "b" or (origin.kind == "i" and origin.itemsize > 2)
    if may_be_mask or (scale := operand.constant(1)) is None:
        return None
    zero = (
        operand.constant(2)
        if operand.has(2)
        else np.zeros((), dtype_of(operand.attribute("output_dtype", 0)) or "u1")
    )
    if zero is None or (levels := element(zero.dtype)).kind != "int":
        return None
    with np.errstate(all="ignore"):
        ends = [(end - zero.astype(float)) * scale.astype(float) for end in (levels.least, levels.most)]
    lows, highs = np.minimum(*ends), np.maximum(*ends)
    low, high, reason = float(lows.max()), float(highs.min()), "across the quantizer's levels"
    if not np.isfinite(ends).all() or (low <= -HUGE and high <= 0):  # A mask's scores keep their own rule.
        return None
    per_axis = lows.ndim == 1 and 1 < lows.size <= WIDEST_TABLE and not operand.attribute("block_size")
    if per_axis and operand.attribute("axis", 1) in (-1, len(operand.shape(0) or ()) - 1):
        spans = zip(lows.tolist(), highs.tolist(), strict=True)
        return Constraint(columns={k: Constraint(span=span) for k, span in enumerate(spans)}, reason=reason)
    return Constraint(
        span=(low, high) if low < high else (float(lows.min()), float(highs.max())), reason=reason
    )


def _settings(operand: NodeOperand) -> Constraint | None:
    """A short vector that is taken apart number by number holds settings, such as a speed."""
    at = operand.constant(1) if operand.kind == "float" and operand.is_graph_input(0) else None
    if at is not None and at.ndim == 0 and len(operand.sizes(0)) == 1:
        return Constraint(span=(0.5, 1.5), reason="separate settings, near 1")
    return None


_POSITIVE = always("positive", low=0.1)
_SCALE = always("a positive scale", low=0.004, span=(0.01, 0.03))

ROWS: list[Row] = [
    ("Log Sqrt ReduceLogSum", (0,), _POSITIVE),
    ("Log1p", (0,), always("above -1", low=-0.9)),
    ("Acos Asin Atanh", (0,), always("between -1 and 1", low=-0.95, high=0.95)),
    ("Acosh", (0,), always("above 1", low=1.1)),
    ("Tan", (0,), always("away from the poles", low=-1.4, high=1.4)),
    ("Exp Expm1 Sinh Cosh", (0,), always("small enough not to overflow", high=10)),
    ("Reciprocal", (0,), _divisor),
    ("Div Mod", (1,), _divisor),
    ("Div Mod", (0,), _dividend),
    ("Pow", (0,), _base),
    ("Pow", (1,), _exponent),
    ("Add", (0, 1), _no_overflow),
    ("Sub", (0,), _minuend),
    ("Sub", (1,), _subtrahend),
    ("Mul", (0, 1), _factor),
    ("Abs Neg Sign Relu PRelu", (0,), _signed),
    ("ReduceProd CumProd", (0,), always("factors away from zero", gap=(-0.5, 0.5))),
    ("Floor Ceil Round", (0,), always("several whole numbers", span=(-6, 6))),
    ("HardSigmoid HardSwish Shrink ThresholdedRelu", (0,), always("across every bend", span=(-4, 4))),
    ("Cast CastLike", (0,), _cast),
    ("BitCast", (0,), _bit_pattern),
    ("BitShift", (0,), always("several bits", span=(0, 31))),
    ("BitShift", (1,), always("a shift within the width", low=0, high=2)),
    ("BitwiseAnd BitwiseOr BitwiseXor", (0, 1), always("several bits", span=(0, 127))),
    ("Clip", (0,), _clipped),
    ("Clip", (1, 2), _clip_bound),
    ("Gather", (0,), _settings),
    ("BatchNormalization", (4,), always("a positive variance", low=0.1)),
    (
        "BatchNormalization InstanceNormalization GroupNormalization LayerNormalization RMSNormalization",
        (1,),
        always("a positive scale", span=(0.5, 1.5)),
    ),
    ("Dropout", (1,), always("a ratio", low=0.1, high=0.6)),
    ("Dropout", (2,), always("no training, which is random", choices=(0,))),
    ("Bernoulli", (0,), always("a probability", low=0, high=1)),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", (2,), always("positive weights", low=0.2)),
    ("LinearAttention", (4,), always("the logarithm of a decay", low=-1, high=-0.01)),
    ("LinearAttention", (5,), always("a rate", low=0.05, high=0.95)),
    (f"QuantizeLinear DequantizeLinear {MICROSOFT}QuantizeLinear {MICROSOFT}DequantizeLinear", (1,), _SCALE),
    (f"QuantizeLinear {MICROSOFT}QuantizeLinear", (0,), _quantized),
    ("QuantizeLinear DequantizeLinear", (2,), _zero_point),
    ("QLinearConv QLinearMatMul", (1, 4), _SCALE),
    ("QLinearConv QLinearMatMul", (6,), always("a scale that avoids saturation", low=0.05, high=0.15)),
    ("QLinearConv QLinearMatMul", (2, 5, 7), _zero_point),
    ("ConvInteger MatMulInteger", (2, 3), _zero_point),
]
