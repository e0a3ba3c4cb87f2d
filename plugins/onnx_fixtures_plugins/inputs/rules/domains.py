"""Where arithmetic is defined, and where it does something worth testing."""

import numpy as np

import onnx_fixtures as fx

from ..elements import dtype_of, element
from ..needs import MASK, MOSTLY_ZERO, WIDEST_TABLE, Need
from ..site import Site
from .table import MICROSOFT, Row, always

HUGE = 1e3
"""A constant beyond this, added to a score before Softmax, switches it off."""


def _divisor(site: Site) -> Need:
    if site.kind == "int":
        # The least integer divided by -1 kills the process, as a division by 0 may.
        return Need(gap=(-2, 1), span=(-7, 7) if site.is_graph_input(1) else None, reason="a divisor")
    return Need(gap=(-0.5, 0.5), reason="a divisor, away from zero")


def _dividend(site: Site) -> Need | None:
    if site.kind != "int":
        return Need(span=(-8, 8), reason="several times the divisor") if site.node.op == "Mod" else None
    divisor = site.number(1)
    if divisor is None and site.is_graph_input(0):
        return Need(span=(-60, 60), reason="several times the divisor")
    return Need(span=(0, max(9, 4 * abs(divisor or 0))), reason="several times the divisor")


def _base(site: Site) -> Need | None:
    exponent = site.constant(1)
    if site.kind == "int":
        return Need(low=1, high=5, reason="a base whose powers fit")
    if exponent is None or (exponent != np.floor(exponent)).any():
        return Need(low=0.2, reason="a positive base")
    return Need(gap=(-0.5, 0.5), reason="a base away from zero") if (exponent < 0).any() else None


def _exponent(site: Site) -> Need:
    base = site.constant(0)
    if site.kind == "int" or (base is not None and (base <= 0).any()):
        return Need(choices=(1, 2, 3), reason="a small whole exponent")
    return Need(low=0.5, high=3, reason="a small exponent")


def _no_overflow(site: Site) -> Need | None:
    if site.kind == "int" and site.dtype is not None and site.dtype.itemsize == 1:
        return Need(span=(0, 11), reason="small enough not to overflow")
    return None


def _widened_integer(site: Site) -> bool:
    """Whether this float operand is a wide integer input in disguise, as masks are."""
    origin = site.origin
    return site.kind == "float" and origin.dtype.kind in "ib" and origin.dtype.itemsize != 2


def _factor(site: Site) -> Need | None:
    if site.origin.dtype.kind not in "ib" and not site.is_stored(1 - site.index):
        return _no_overflow(site)
    other = site.number(1 - site.index)
    if other is not None and other <= -HUGE and site.kind == "float":
        return Need(favourites=MOSTLY_ZERO, reason="a mask")
    if _widened_integer(site) and site.origin.dtype.itemsize > 2:
        value = site.node.inputs[site.index]
        shifted = value is not None and value.producer is not None and value.producer.op in ("Add", "Sub")
        if other is not None and other >= HUGE and shifted:
            return Need(favourites=(0, 0, 0, -1), reason="a mask")
        if not shifted and site.constant(1 - site.index) is None and len(site.origin.dims or ()) > 1:
            return Need(favourites=MASK, reason="a mask")
    return _no_overflow(site)


def _minuend(site: Site) -> Need | None:
    """What is subtracted from each column of a table is that column's mean, or a class's."""
    is_table = site.kind == "float" and len(site.origin.dims or ()) == 2 and site.is_stored(1)
    centres = site.constant(1) if is_table else None
    if centres is None or not centres.ndim or not 1 < centres.shape[-1] <= WIDEST_TABLE:
        return _no_overflow(site)
    rows = centres.reshape(-1, centres.shape[-1]).astype(np.float64)
    if not np.isfinite(rows).all():
        return None
    margins = np.where(np.abs(rows).max() > 1, np.abs(rows).max(0) / 2 + 1e-3, 1)
    spans = zip((rows.min(0) - margins).tolist(), (rows.max(0) + margins).tolist(), strict=True)
    return Need(
        columns={k: Need(span=span) for k, span in enumerate(spans)}, reason="around what is subtracted"
    )


def _subtrahend(site: Site) -> Need | None:
    if _widened_integer(site) and site.number(0) == 1:
        return Need(favourites=MASK, reason="a mask")
    return _no_overflow(site)


def _signed(site: Site) -> Need | None:
    return Need(span=(-9, 9), reason="both signs") if site.kind == "int" else None


def _cast(site: Site) -> fx.Demand | None:
    target = site.cast_target()
    if target is None or target == site.dtype:
        return None
    to = element(target)
    if site.kind == "string":
        texts = ("0", "1", "7", "12", "100") if to.kind != "float" else ("0.5", "-1.25", "3", "1e-2", "12.75")
        return Need(favourites=texts, reason="text that reads as a number")
    if to.kind == "bool":
        return Need(favourites=MASK, reason="both zero and not")
    if to.kind == "int" and site.kind == "float":
        low = 0 if to.least == 0 else None
        return Need(low=low, span=(max(to.least, -8), min(to.most, 8)), reason="several whole numbers")
    return Need(low=to.least, span=(0.1, 8), reason="positive") if to.least > 0 else None


def _bit_pattern(site: Site) -> fx.Demand | None:
    target = site.cast_target()
    if site.dtype is None or site.kind != "int" or target is None or element(target).kind != "float":
        return None
    low, high = np.array([0.25, 8], target).view(site.dtype).tolist()
    return fx.Demand(low=low, high=high, reason="the bits of ordinary floats")


def _clipped(site: Site) -> Need | None:
    low, high = site.attribute("min", site.number(1)), site.attribute("max", site.number(2))
    bounds = [bound for bound in (low, high) if bound is not None and abs(bound) < 1e6]
    if not bounds:
        return Need(span=(-9, 9), reason="beyond both bounds") if site.kind == "int" else None
    margin = (max(bounds) - min(bounds)) / 2 or (4 if site.kind == "int" else 1)
    return Need(span=(min(bounds) - margin, max(bounds) + margin), reason="both sides of each bound")


def _clip_bound(site: Site) -> Need:
    near, far = (2, 5) if site.kind == "int" else (0.3, 0.7)
    other = site.number(3 - site.index)
    if site.index == 1:
        return Need(high=other, span=(-far, -near), reason="a lower bound")
    return Need(low=other, span=(near, far), reason="an upper bound")


def _zero_point(site: Site) -> Need | None:
    if site.dtype is None or site.kind != "int" or site.dtype.itemsize > 2:
        return Need(choices=(0,), reason="a zero point that must be 0")
    limits = element(site.dtype)
    middle, reach = (limits.least + limits.most + 1) // 2, min(8, (limits.most - limits.least) // 4)
    return Need(span=(middle - reach, middle + reach), reason="a zero point near the middle")


def _quantized(site: Site) -> Need | None:
    """The numbers that the levels stand for. With several scales, those that saturate under none."""
    origin = site.origin.dtype
    may_be_mask = origin.kind == "b" or (origin.kind == "i" and origin.itemsize > 2)
    if may_be_mask or (scale := site.constant(1)) is None:
        return None
    zero = (
        site.constant(2) if site.has(2) else np.zeros((), dtype_of(site.attribute("output_dtype", 0)) or "u1")
    )
    if zero is None or (levels := element(zero.dtype)).kind != "int":
        return None
    with np.errstate(all="ignore"):
        ends = [(end - zero.astype(float)) * scale.astype(float) for end in (levels.least, levels.most)]
    lows, highs = np.minimum(*ends), np.maximum(*ends)
    low, high, reason = float(lows.max()), float(highs.min()), "across the quantizer's levels"
    if not np.isfinite(ends).all() or (low <= -HUGE and high <= 0):  # A mask's scores keep their own rule.
        return None
    per_axis = lows.ndim == 1 and 1 < lows.size <= WIDEST_TABLE and not site.attribute("block_size")
    if per_axis and site.attribute("axis", 1) in (-1, len(site.shape(0) or ()) - 1):
        spans = zip(lows.tolist(), highs.tolist(), strict=True)
        return Need(columns={k: Need(span=span) for k, span in enumerate(spans)}, reason=reason)
    return Need(span=(low, high) if low < high else (float(lows.min()), float(highs.max())), reason=reason)


def _settings(site: Site) -> Need | None:
    """A short vector that is taken apart number by number holds settings, such as a speed."""
    at = site.constant(1) if site.kind == "float" and site.is_graph_input(0) else None
    if at is not None and at.ndim == 0 and len(site.sizes(0)) == 1:
        return Need(span=(0.5, 1.5), reason="separate settings, near 1")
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
