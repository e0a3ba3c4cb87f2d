"""Conditions: values that give both answers, masks, and lengths that become masks."""

import math

import numpy as np

from ..draw import WORDS
from ..elements import Array
from ..needs import MASK, MOSTLY_ONE, MOSTLY_ZERO, Need
from ..site import Site
from .domains import HUGE
from .table import MICROSOFT, Row, always


def _compared(site: Site) -> Need | None:
    other = site.constant(1 - site.index)
    if site.kind == "bool":
        return None
    if other is None or not other.size:
        return _against_a_variable(site)
    if site.kind == "string":
        return Need(
            include=list(dict.fromkeys(other.ravel().tolist())), reason="the text it is compared with"
        )
    if site.node.op != "Equal" and (length := _counts_up_to(other)):
        return Need(low=(length + 1) // 2, high=length, include=[length], reason=f"a length up to {length}")
    whole = site.kind == "int"
    constants = [c for c in dict.fromkeys(other.ravel().tolist()) if abs(c) < (2**62 if whole else 1e30)]
    if not constants:
        return None
    if site.node.op == "Equal":
        return Need(include=constants, reason="the constant it is compared with")
    constants, reason = constants[:16], "both sides of the constant it is compared with"
    margin = max(3 if whole else 1, max(map(abs, constants)) / 2)
    # After arithmetic, a float that sits on the threshold would test the rounding of the engine.
    ties = constants if whole or site.is_graph_input(site.index) else []
    sides = [max(constants) + margin / 2, min(constants) - margin / 2]
    span = (min(constants) - margin, max(constants) + margin)
    return Need(span=span, include=[*sides, *ties], reason=reason)


def _counts_up_to(array: Array) -> int:
    """The length of the rows if each is 0, 1, 2 and so on, else 0."""
    length = array.size if array.size == max(array.shape, default=0) else (array.shape or (0,))[-1]
    return length if length > 1 and (array.reshape(-1, length) == np.arange(length)).all() else 0


def _against_a_variable(site: Site) -> Need | None:
    if site.node.op != "Equal" and not (site.is_graph_input(0) and site.is_graph_input(1)):
        return None
    steps = 1 if site.node.op == "Equal" else 4
    floats = [k / steps + 0.25 for k in range(-steps, steps + 1)]
    few = WORDS[:3] if site.kind == "string" else range(1, 3 + steps) if site.kind == "int" else floats
    return Need(favourites=few, reason="few values, so that some are equal")


def _condition(site: Site) -> Need:
    for branch, favourites in (1, MOSTLY_ZERO), (2, MOSTLY_ONE):
        fill = site.number(branch)
        if fill is not None and fill <= -HUGE:
            return Need(favourites=favourites, reason="a mask")
    return Need(include=(1, 0), reason="both branches")


def _attention_mask(site: Site) -> Need | None:
    return None if site.kind == "float" else Need(favourites=MOSTLY_ONE, reason="a mask")


def _padding_mask(site: Site) -> Need | None:
    if len(site.shape(site.index) or ()) == 1:
        return Need(low=1, high=site.size(0, 1), reason="a length")
    return Need(favourites=MASK, reason="a mask")


def _trip_count(site: Site) -> Need:
    for scanned in range(len(site.node.inputs) - 2, len(site.node.outputs)):
        if (shape := site.output_shape(scanned)) and shape[0] is not None:
            return Need(choices=[shape[0]], reason="the declared number of rounds")
    return Need(low=2, high=4, reason="a few rounds")


def _selects(count: int | None, shape: tuple[int, ...], reason: str) -> Need:
    """Zeros and ones, with `count` ones if the output's shape says how many."""
    if count is None:
        return Need(favourites=(0, 1, 1, 2, 0), include=(1, 0), reason="both zero and not")
    pattern = np.arange(math.prod(shape)) < count
    return Need(sample=lambda rng: rng.permutation(pattern), reason=reason)


def _compress(site: Site) -> Need:
    count = site.wanted(len(site.shape(0) or [0]))[site.attribute("axis", 0)]
    return _selects(count, site.sizes(1), "as many true as the output has rows")


def _non_zero(site: Site) -> Need:
    if not site.is_graph_input(0):
        return _selects(None, (), "")
    return _selects(site.wanted(2)[1], site.sizes(0), "as many non-zero as the output declares")


def _unique(site: Site) -> Need:
    shape, axis = site.sizes(0), site.attribute("axis")
    length = math.prod(shape) if axis is None else shape[axis]
    count = site.wanted(len(shape) or 1)[axis or 0] or max(min(length, 2), length * 2 // 3)

    def sample(rng: np.random.Generator) -> Array:
        distinct = rng.permutation(math.prod(shape)).reshape(-1 if axis is None else shape)
        return np.take(distinct, rng.permutation(np.arange(length).clip(max=count - 1)), axis or 0)

    return Need(sample=sample, reason="some repeated and some not")


ROWS: list[Row] = [
    ("Equal Less LessOrEqual Greater GreaterOrEqual", (0, 1), _compared),
    ("IsNaN", (0,), always("the values it looks for", include=(math.nan,))),
    ("IsInf", (0,), always("the values it looks for", include=(math.inf, -math.inf, math.nan))),
    ("Where", (0,), _condition),
    ("If", (0,), always("each branch in turn", include=(1, 0))),
    ("Loop", (0,), _trip_count),
    ("Loop", (1,), always("so that the loop runs", choices=(1,))),
    ("Attention", (3,), _attention_mask),
    (f"{MICROSOFT}Attention", (3,), _padding_mask),
    (f"{MICROSOFT}MultiHeadAttention", (4,), _padding_mask),
    (f"{MICROSOFT}QAttention", (5,), _padding_mask),
    (f"{MICROSOFT}EmbedLayerNormalization", (7,), _padding_mask),
    ("Compress", (1,), _compress),
    ("NonZero", (0,), _non_zero),
    ("Unique", (0,), _unique),
]
