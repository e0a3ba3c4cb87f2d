"""Try inputs until the model takes them and its outputs are worth comparing. Bounded and repeatable."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

import onnx_fixtures as fx
from onnx_fixtures_plugins.weakness import weaknesses

from .analysis.blame import Blame, blame
from .analysis.graph import operators
from .analysis.graph_inputs import declared_dims
from .feeds import Feed, Feeds
from .shapes.plan import Plan
from .values.pools import USUAL, Style

_CAUTIOUS = Style(floats=(0.05, 1), integers=(0, 1), preferences=False, lengths=True)
_BINARY = Style(floats=(0, 1), integers=(0, 1), preferences=False)
_EVERY_SCALE = Style(floats=(0, 1), integers=(0, 30), scatter=True)
_OTHER_STYLES = (
    USUAL,
    Style(floats=(-8, 8), integers=(-50, 50)),
    Style(floats=(0.05, 1), integers=(1, 4), preferences=False),
    Style(floats=(-40, 40), integers=(0, 20)),
    Style(floats=(-0.1, 0.1), integers=(0, 1), preferences=False),
    Style(floats=(0, 255), integers=(0, 99), preferences=False),
    USUAL,
    USUAL,
    _EVERY_SCALE,
    Style(floats=(-1000, 1000), integers=(10, 40)),
    Style(floats=(2, 6), integers=(2, 3), preferences=False),
    USUAL,
)

_REDRAWS = 24
"""For a refusal that luck can mend, as when the values decide the size of a declared output."""
_LARGE_GRAPH = 500
_RETRIES_IF_LARGE = 6

_REPEATS_OF_A_GAP = 12
"""An engine that says this often, in the same words, that it lacks something is believed."""
_MOST_OUTPUT_ELEMENTS = 2**20
"""Past this, the least sizes are tried for the open dimensions."""

_SATURATED = 0.01
_RELAYS = operators("Cast Flatten Identity Reshape Squeeze Transpose Unsqueeze")
_PENALTIES = {"non-finite-output": 8, "empty-output": 4, "zeros-would-pass": 2, "constant-output": 1}


@dataclass(frozen=True)
class Found:
    """Inputs that the model took. A penalty of 0 means that no output is weak."""

    feed: Feed
    outputs: dict[str, fx.Value]
    penalty: int
    attempt: int


@dataclass(frozen=True)
class Refused:
    """The first attempt, which was the best guess, with its error and the last one."""

    feed: Feed
    first: fx.RunError
    last: fx.RunError
    attempts: int
    blame: Blame
    """What the first error depends on."""
    is_constant: bool
    """Whether every attempt gave the same error."""


def search(feeds: Feeds) -> Found | Refused:
    plans = feeds.plans()
    best = next(plans)
    feed = feeds.attempt(best, USUAL, 0)
    try:
        return _finish(feeds, _judge(feeds, feed, 0), USUAL)
    except fx.RunError as error:
        study = feeds.study
        refused = Refused(feed, error, error, 1, blame(study.graph, study.graph_inputs, error), True)
    for attempt, (plan, style) in enumerate(_candidates(feeds, best, plans, refused.blame), 1):
        try:
            return _finish(feeds, _judge(feeds, feeds.attempt(plan, style, attempt), attempt), style)
        except fx.RunError as error:
            is_constant = refused.is_constant and str(error) == str(refused.first)
            refused = replace(refused, last=error, attempts=attempt + 1, is_constant=is_constant)
        if is_constant and refused.blame.admits_a_gap and refused.attempts == _REPEATS_OF_A_GAP:
            break
    return refused


def _candidates(
    feeds: Feeds, best: Plan, plans: Iterator[Plan], blamed: Blame
) -> Iterator[tuple[Plan, Style]]:
    """What to try after the best guess. Only what could mend its failure is varied."""
    values_matter = feeds.varies and bool(blamed.by_value)
    others = []
    if blamed.by_shape or (best.step and values_matter):
        for plan in plans:
            others.append(plan)
            yield plan, USUAL
            if len(others) == 3 and values_matter:
                yield best, _CAUTIOUS
    if values_matter:
        declared = [declared_dims(info.type.tensor_type) or () for info in feeds.study.ctx.model.outputs[:1]]
        sizes = tuple(dim for dims in declared for dim in dims if isinstance(dim, int) and dim)
        yield from ((best, Style(sizes=sizes[start:])) for start in range(len(sizes)))
        yield from ((best, style) for style in (_CAUTIOUS, _BINARY, *_OTHER_STYLES))
        yield from ((plan, _CAUTIOUS) for plan in others)
        yield from itertools.repeat((best, USUAL), _REDRAWS)
    elif feeds.varies and blamed.inputs:
        yield best, _CAUTIOUS  # An engine may refuse a value that the specification allows.


def _finish(feeds: Feeds, found: Found, worked: Style) -> Found:
    found = _resize(feeds, found, worked)
    return _improve(feeds, found, worked) if found.penalty and feeds.varies else found


def _resize(feeds: Feeds, found: Found, worked: Style) -> Found:
    """Mend sizes that came out at 1, which hides mistakes, or larger than a test needs."""
    variations = feeds.study.planner.variations(found.feed.plan, feeds.given)
    if variations is None:
        return found
    for name in variations.regretted(found.feed.plan):
        found = _first_as_good(feeds, found, variations.resized(found.feed.plan, name, feeds.number), worked)
    elements = sum(value.size for value in found.outputs.values() if isinstance(value, np.ndarray))
    if elements > _MOST_OUTPUT_ELEMENTS:
        found = _first_as_good(feeds, found, [variations.smallest(found.feed.plan)], worked)
    return found


def _first_as_good(feeds: Feeds, found: Found, plans: list[Plan], style: Style) -> Found:
    for plan in plans:
        if plan.shapes == found.feed.plan.shapes:
            continue
        try:
            other = _judge(feeds, feeds.attempt(plan, style, found.attempt), found.attempt)
        except fx.RunError:
            continue
        if other.penalty <= found.penalty:
            return other
    return found


def _improve(feeds: Feeds, best: Found, worked: Style) -> Found:
    plan, first = best.feed.plan, best.attempt + 1
    styles = [worked if style is USUAL else style for style in (USUAL, *_OTHER_STYLES)]
    if len(feeds.study.ctx.model.proto.graph.node) > _LARGE_GRAPH:
        styles = styles[1 : 1 + _RETRIES_IF_LARGE]
    larger = feeds.larger_plans(plan)
    tries = [(plan, style) for style in styles]
    tries[2:2] = [(roomy, worked) for roomy in larger]
    tries += [(roomy, style) for roomy in larger[-1:] for style in (_EVERY_SCALE, *styles[2:4])]
    for attempt, (plan, style) in enumerate(tries, first):
        try:
            found = _judge(feeds, feeds.attempt(plan, style, attempt), attempt)
        except fx.RunError:
            continue
        if found.penalty < best.penalty:
            best = found
        if not best.penalty:
            break
    return best


def _judge(feeds: Feeds, feed: Feed, attempt: int) -> Found:
    ctx = feeds.study.ctx
    outputs = ctx.run(feed.values)
    penalty = 0
    for info in ctx.model.outputs:
        codes = weaknesses(outputs[info.name]) - ctx.allowed
        if codes and 0 not in (declared_dims(info.type.tensor_type) or ()):
            penalty += sum(_PENALTIES[code] for code in codes)
        elif not ctx.allowed:
            penalty += _saturated(feeds, info.name, outputs[info.name])
    return Found(feed, outputs, penalty, attempt)


def _saturated(feeds: Feeds, name: str, value: fx.Value) -> bool:
    """Whether a Sigmoid gave nothing but near-zeros, which are mostly the error of its approximation."""
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size
    if not is_float or not 0 <= value.flat[0] < _SATURATED:
        return False
    node = feeds.study.graph.values[name].producer
    for _ in range(4):
        if node is not None and node.op in _RELAYS and node.inputs[0] is not None:
            node = node.inputs[0].producer
    return node is not None and node.op == "Sigmoid" and bool(value.max() < _SATURATED)
