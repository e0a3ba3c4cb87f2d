"""Say why each input is what it is, and what to write when no inputs work."""

import json
import math
import re

import numpy as np

from .analysis.elements import element
from .analysis.graph import BIND, Graph, Node, Value
from .analysis.graph_inputs import GraphInput, shape_of, show_dims
from .feeds import Feed, Feeds, Picture
from .search import Found, Refused
from .shapes.dimensions import open_dims
from .values.draw import USUAL, pool_for

_MOST_SUSPECTS = 4


def note(feeds: Feeds, found: Found, graph_input: GraphInput) -> str:
    feed = found.feed
    text = _about_values(feeds, feed, graph_input)
    if found.attempt and graph_input.name in feed.constraints:
        text += f"; attempt {found.attempt + 1}"
    shape = shape_of(feed.values[graph_input.name])
    if shape is None or shape == graph_input.dims:
        return text
    if picture := feeds.pictures.get(graph_input.name):
        return f"{text}; shape {show_dims(shape)} ({_about_picture(picture)})"
    planned = shape == feed.plan.shapes[graph_input.name]
    sizes = [
        f"{name} = {size}, {feed.plan.reasons.get(name, 'as given') if planned else 'to fit the value'}"
        for name, size in open_dims(graph_input, shape).items()
    ]
    return f"{text}; shape {show_dims(shape)}" + (f" ({'; '.join(sizes)})" if sizes else "")


def _about_picture(picture: Picture) -> str:
    text = picture.image_layout.layout
    if picture.image_layout.size(picture.own) != picture.own:
        text += f"; resized, as the model refuses a height and width of {show_dims(picture.own)}"
    return f"{text}; {ambiguity(picture)}" if picture.rival else text


def ambiguity(picture: Picture) -> str:
    return (
        f"the layout is ambiguous: the model takes {picture.rival} as well as {picture.image_layout.layout}, "
        "which was used; set `layout` in the hint"
    )


def _about_values(feeds: Feeds, feed: Feed, graph_input: GraphInput) -> str:
    if graph_input.name not in feed.constraints:
        hint = feeds.hints.get(graph_input.name)
        return f"from the recipe's `{hint.generator.name}` hint" if hint and hint.generator else "supplied"
    constraint, value = feed.constraints[graph_input.name], feed.values[graph_input.name]
    why = "; ".join(constraint.reasons) if constraint else "no operator restricts it"
    if constraint and constraint.value is not None and isinstance(value, np.ndarray) and value.size <= 16:
        return f"exactly {value.tolist()}: {why}"
    if constraint and (constraint.sample or constraint.value is not None or constraint.columns):
        return f"column by column: {why}" if constraint.columns and not constraint.sample else why
    if constraint and graph_input.type.HasField("map_type"):
        return f"keys: {why}"
    style = feed.styles[graph_input.name]
    pool = pool_for(
        constraint, graph_input.dtype, style, lone=math.prod(feed.plan.shapes[graph_input.name]) == 1
    )
    scaled = style.scatter and constraint is None and graph_input.dtype.char in "fd"
    return f"{pool}{', scaled row by row' * scaled}: {why}"


def refusal(feeds: Feeds, refused: Refused) -> str:
    """Name the node that refused and the inputs that reach it, with a recipe line for each."""
    first, last = (str(error).strip().removesuffix(".") + "." for error in (refused.first, refused.last))
    node = _blamed_node(feeds.study.graph, first)
    graph_inputs = _upstream(node, feeds) or list(feeds.study.graph_inputs)
    derived = [graph_input for graph_input in graph_inputs if graph_input.name in refused.feed.constraints]
    # Engines seldom refuse a float for its value, so look to the other types and to open shapes.
    likely = [
        s
        for s in derived or graph_inputs
        if element(s.dtype).kind != "float" or refused.feed.plan.shapes[s.name] != s.dims
    ]
    suspects = (likely or derived or graph_inputs)[:_MOST_SUSPECTS]
    names = ", ".join(repr(graph_input.name) for graph_input in suspects)
    where = node.label if node else "the model"
    errors = last if _gist(first) == _gist(last) else f"{first} The last attempt gave: {last}"
    if not derived:
        return (
            f"{where} refuses the values given for {names}: {errors}{_bounds(feeds, refused.feed, suspects)}"
        )
    lines = " and ".join(_recipe_line(refused.feed, graph_input) for graph_input in suspects)
    return (
        f"{where} refused every value tried for {names} ({refused.attempts} attempts): {errors} "
        f"Say what it needs in case.toml, under [inputs.values], starting from what was tried: {lines}"
    )


def _gist(message: str) -> str:
    return re.sub(r"[-\d{}\[\], ]+", "", message)


def _bounds(feeds: Feeds, feed: Feed, suspects: list[GraphInput]) -> str:
    """What the graph would have asked of inputs that the user gave."""
    constraints = feeds.study.constraints(feed.plan, {})
    advice = ""
    for graph_input in suspects:
        constraint = constraints[graph_input.name]
        if constraint and (
            constraint.low is not None
            or constraint.high is not None
            or constraint.choices
            or constraint.value is not None
        ):
            exact = None if constraint.value is None else np.asarray(constraint.value).tolist()
            hint = (
                pool_for(constraint, graph_input.dtype, USUAL).hint()
                if exact is None
                else f"value = {json.dumps(exact)}"
            )
            advice += f" For {graph_input.name!r} the graph asks: {'; '.join(constraint.reasons)}."
            advice += f" Set {_key(graph_input.name)} = {{ {hint} }}"
    return advice


def _recipe_line(feed: Feed, graph_input: GraphInput) -> str:
    constraint, value = feed.constraints[graph_input.name], feed.values[graph_input.name]
    if constraint and constraint.value is not None and isinstance(value, np.ndarray) and value.size <= 16:
        return f"{_key(graph_input.name)} = {{ value = {json.dumps(value.tolist())} }}"
    hint = pool_for(constraint, graph_input.dtype, feed.styles[graph_input.name]).hint()
    shape = feed.plan.shapes[graph_input.name]
    if shape != graph_input.dims:
        hint += f", shape = {list(shape)}"
    return f"{_key(graph_input.name)} = {{ {hint} }}"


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


def _upstream(node: Node | None, feeds: Feeds) -> list[GraphInput]:
    """The inputs that reach a node, the nearest first."""
    graph = feeds.study.graph
    by_value = {graph.values[graph_input.name]: graph_input for graph_input in feeds.study.graph_inputs}
    queue: list[Value | None] = list(node.inputs) if node else []
    seen = set(queue)
    for value in queue:
        for source in value.producer.inputs if value and value.producer else ():
            if source not in seen:
                seen.add(source)
                queue.append(source)
    return [by_value[value] for value in dict.fromkeys(queue) if value in by_value]
