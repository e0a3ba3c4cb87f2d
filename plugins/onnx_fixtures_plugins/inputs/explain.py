"""Say why each input is what it is, and what to write when no inputs work."""

import json
import math
import re

import numpy as np

from .dimensions import open_dims
from .draw import USUAL, pool_for
from .elements import element
from .feeds import Feed, Feeds, Picture
from .graph import BIND, Graph, Node, Value
from .search import Found, Refused
from .slots import Slot, shape_of, show_dims

_MOST_SUSPECTS = 4


def note(feeds: Feeds, found: Found, slot: Slot) -> str:
    feed = found.feed
    text = _about_values(feeds, feed, slot)
    if found.attempt and slot.name in feed.needs:
        text += f"; attempt {found.attempt + 1}"
    shape = shape_of(feed.values[slot.name])
    if shape is None or shape == slot.dims:
        return text
    if picture := feeds.pictures.get(slot.name):
        return f"{text}; shape {show_dims(shape)} ({_about_picture(picture)})"
    planned = shape == feed.plan.shapes[slot.name]
    sizes = [
        f"{name} = {size}, {feed.plan.reasons.get(name, 'as given') if planned else 'to fit the value'}"
        for name, size in open_dims(slot, shape).items()
    ]
    return f"{text}; shape {show_dims(shape)}" + (f" ({'; '.join(sizes)})" if sizes else "")


def _about_picture(picture: Picture) -> str:
    text = picture.framing.layout
    if picture.framing.size(picture.own) != picture.own:
        text += f"; resized, as the model refuses a height and width of {show_dims(picture.own)}"
    return f"{text}; {ambiguity(picture)}" if picture.rival else text


def ambiguity(picture: Picture) -> str:
    return (
        f"the layout is ambiguous: the model takes {picture.rival} as well as {picture.framing.layout}, "
        "which was used; set `layout` in the hint"
    )


def _about_values(feeds: Feeds, feed: Feed, slot: Slot) -> str:
    if slot.name not in feed.needs:
        hint = feeds.hints.get(slot.name)
        return f"from the recipe's `{hint.generator.name}` hint" if hint and hint.generator else "supplied"
    need, value = feed.needs[slot.name], feed.values[slot.name]
    why = "; ".join(need.reasons) if need else "no operator restricts it"
    if need and need.value is not None and isinstance(value, np.ndarray) and value.size <= 16:
        return f"exactly {value.tolist()}: {why}"
    if need and (need.sample or need.value is not None or need.columns):
        return f"column by column: {why}" if need.columns and not need.sample else why
    if need and slot.type.HasField("map_type"):
        return f"keys: {why}"
    style = feed.styles[slot.name]
    pool = pool_for(need, slot.dtype, style, lone=math.prod(feed.plan.shapes[slot.name]) == 1)
    scaled = style.scatter and need is None and slot.dtype.char in "fd"
    return f"{pool}{', scaled row by row' * scaled}: {why}"


def refusal(feeds: Feeds, refused: Refused) -> str:
    """Name the node that refused and the inputs that reach it, with a recipe line for each."""
    first, last = (str(error).strip().removesuffix(".") + "." for error in (refused.first, refused.last))
    node = _blamed_node(feeds.study.graph, first)
    slots = _upstream(node, feeds) or list(feeds.study.slots)
    derived = [slot for slot in slots if slot.name in refused.feed.needs]
    # Engines seldom refuse a float for its value, so look to the other types and to open shapes.
    likely = [
        s
        for s in derived or slots
        if element(s.dtype).kind != "float" or refused.feed.plan.shapes[s.name] != s.dims
    ]
    suspects = (likely or derived or slots)[:_MOST_SUSPECTS]
    names = ", ".join(repr(slot.name) for slot in suspects)
    where = node.label if node else "the model"
    errors = last if _gist(first) == _gist(last) else f"{first} The last attempt gave: {last}"
    if not derived:
        return (
            f"{where} refuses the values given for {names}: {errors}{_bounds(feeds, refused.feed, suspects)}"
        )
    lines = " and ".join(_recipe_line(refused.feed, slot) for slot in suspects)
    return (
        f"{where} refused every value tried for {names} ({refused.attempts} attempts): {errors} "
        f"Say what it needs in case.toml, under [inputs.values], starting from what was tried: {lines}"
    )


def _gist(message: str) -> str:
    return re.sub(r"[-\d{}\[\], ]+", "", message)


def _bounds(feeds: Feeds, feed: Feed, suspects: list[Slot]) -> str:
    """What the graph would have asked of inputs that the user gave."""
    needs = feeds.study.needs(feed.plan, {})
    advice = ""
    for slot in suspects:
        need = needs[slot.name]
        if need and (need.low is not None or need.high is not None or need.choices or need.value is not None):
            exact = None if need.value is None else np.asarray(need.value).tolist()
            hint = (
                pool_for(need, slot.dtype, USUAL).hint() if exact is None else f"value = {json.dumps(exact)}"
            )
            advice += f" For {slot.name!r} the graph asks: {'; '.join(need.reasons)}."
            advice += f" Set {_key(slot.name)} = {{ {hint} }}"
    return advice


def _recipe_line(feed: Feed, slot: Slot) -> str:
    need, value = feed.needs[slot.name], feed.values[slot.name]
    if need and need.value is not None and isinstance(value, np.ndarray) and value.size <= 16:
        return f"{_key(slot.name)} = {{ value = {json.dumps(value.tolist())} }}"
    hint = pool_for(need, slot.dtype, feed.styles[slot.name]).hint()
    shape = feed.plan.shapes[slot.name]
    return f"{_key(slot.name)} = {{ {hint}{'' if shape == slot.dims else f', shape = {list(shape)}'} }}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)


def _blamed_node(graph: Graph, message: str) -> Node | None:
    """The node that an engine's message names, or whose output it names, or else one of its operator."""
    nodes = [node for node in graph.nodes if node.op != BIND]
    quoted = re.findall(r"'([^']*)'", message)
    for name in reversed(quoted):
        for node in nodes:
            if name and (name == node.proto.name or name in node.proto.output):
                return node
    words = set(re.findall(r"\w+", message))
    return next((node for node in nodes if node.op in words), nodes[0] if len(nodes) == 1 else None)


def _upstream(node: Node | None, feeds: Feeds) -> list[Slot]:
    """The inputs that reach a node, the nearest first."""
    graph = feeds.study.graph
    by_value = {graph.values[slot.name]: slot for slot in feeds.study.slots}
    queue: list[Value | None] = list(node.inputs) if node else []
    seen = set(queue)
    for value in queue:
        for source in value.producer.inputs if value and value.producer else ():
            if source not in seen:
                seen.add(source)
                queue.append(source)
    return [by_value[value] for value in dict.fromkeys(queue) if value in by_value]
