"""Whether a changed piece is still a fair test. A change may make what the specification does not allow."""

from dataclasses import replace

import numpy as np
import onnx

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.graph.models import (
    declared_type,
    default_opset,
    infer_types,
    outline,
    schema_of,
)
from onnx_fixtures_plugins.lib.graph.piece import Piece
from onnx_fixtures_plugins.lib.graph.store import size_of
from onnx_fixtures_plugins.lib.graph.tracing import Run, TraceError, traced, with_inferred_types
from onnx_fixtures_plugins.lib.operators import evaluate, open_elements, record_of
from onnx_fixtures_plugins.lib.operators.evaluating import case_of

_SMALL_BYTES = 2**16


def recomputed(changed: Piece, original: Piece, run: Run) -> Piece | None:
    """A changed piece with new results, or None if it is not a valid model with something to compare."""
    if not _named_dimensions_agree(changed):
        return None
    for looks_valid in _passes_inference, _oracles_accept:
        if not looks_valid(changed) and looks_valid(original):
            return None
    changed = traced(changed, run)
    try:
        for new, old in zip(changed.runs, original.runs, strict=True):
            for name in changed.makers.keys() & original.makers.keys():
                if _is_degenerate(new.values[name]) and not _is_degenerate(old.values[name]):
                    return None
        if not _loops_fit_their_bodies(changed) and _loops_fit_their_bodies(original):
            return None
    except TraceError:
        return None
    return changed


def redone(changed: Piece, original: Piece, run: Run) -> Piece | None:
    """As `recomputed`, for a piece with other settings, ranks, types or values.

    Those are new to the recording backend too, so the oracles must confirm its results.
    """
    containers = {name: one for name, one in changed.types.items() if not one.HasField("tensor_type")}
    changed = replace(
        changed, types={name: containers[name] for name in changed.sources if name in containers}
    )
    if not _meets_schemas(changed) and _meets_schemas(original):
        return None
    piece = recomputed(with_inferred_types(changed), original, run)
    return piece if piece and _doubts(piece) <= _doubts(original) else None


def _meets_schemas(piece: Piece) -> bool:
    """Whether each node has the attributes, the operands and the types that its operator needs."""
    model = outline(replace(piece, open_shapes=False, earlier=()))
    try:
        onnx.checker.check_model(model)
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        return False
    return True


def _doubts(piece: Piece) -> set[str]:
    """The results that the specification leaves open, or that the operator's oracle does not give."""
    doubts, opset = set(), default_opset(piece.header)
    for node in piece.nodes:
        if open_elements(node, piece.operands_of(node), opset):
            doubts.add(f"{node.output[0]} is open")
        if _is_unsettled(piece, node):
            doubts.add(f"{node.output[0]} is unsettled")
        if record_of(node).oracle and not _is_confirmed(piece, node):
            doubts.add(f"{node.output[0]} is disputed")
    return doubts


def _is_unsettled(piece: Piece, node: onnx.NodeProto) -> bool:
    """Whether right engines differ on the node, as on one that only the text of its schema forbids."""
    unsettled, schema = record_of(node).unsettled, schema_of(piece.header, node)
    if not unsettled or not schema:
        return False
    operands = piece.operands_of(node)
    try:
        with np.errstate(all="ignore"):
            return bool(unsettled(case_of(node, operands, schema.since_version)[0], *operands))
    except Exception:  # Like an oracle, it assumes a valid node.
        return True


def _is_confirmed(piece: Piece, node: onnx.NodeProto) -> bool:
    if (expected := _by_oracle(piece, node)) is None:
        return False
    pairs = [(piece.values[name], value) for name, value in zip(node.output, expected, strict=True) if name]
    return not any(fx.compare(actual, value, fx.default_tolerance([value])) for actual, value in pairs)


def _oracles_accept(piece: Piece) -> bool:
    """Inference misses many clashes of sizes. On small values, an oracle finds them sooner than a session."""
    for node, names in zip(piece.nodes, piece.operands, strict=True):
        if record_of(node).oracle and piece.makers.keys().isdisjoint(names):
            is_small = sum(size_of(piece.values[name]) for name in names) <= _SMALL_BYTES
            if is_small and _by_oracle(piece, node) is None:
                return False
    return True


def _by_oracle(piece: Piece, node: onnx.NodeProto) -> list[fx.Value] | None:
    schema = schema_of(piece.header, node)
    try:
        return evaluate(node, piece.operands_of(node), schema.since_version) if schema else None
    except Exception:  # An oracle assumes a valid node, and may refuse another in any way.
        return None


def _passes_inference(piece: Piece) -> bool:
    return infer_types(replace(piece, open_shapes=False), strict=True) is not None


def _loops_fit_their_bodies(piece: Piece) -> bool:
    """Inference does not hold a carried value to the shape that the body declares, but an engine may."""
    for node in (node for node in piece.nodes if node.op_type == "Loop"):
        body = onnx.helper.get_node_attr_value(node, "body")
        for name, slot in zip(node.input[2:], body.input[2:], strict=False):
            if slot.type.tensor_type.HasField("shape"):
                dims, sizes = slot.type.tensor_type.shape.dim, np.shape(piece.values[name])
                if len(dims) != len(sizes):
                    return False
                if any(
                    d.HasField("dim_value") and d.dim_value != n for d, n in zip(dims, sizes, strict=True)
                ):
                    return False
    return True


def _is_degenerate(value: fx.Value) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    return value.size == 0 or (value.dtype.kind == "f" and not np.isfinite(value).all())


def _named_dimensions_agree(piece: Piece) -> bool:
    sizes: dict[str, int] = {}
    for name in piece.inputs:
        value = piece.values[name]
        for position, dim in enumerate(declared_type(piece, name, value).tensor_type.shape.dim):
            if (
                dim.dim_param
                and sizes.setdefault(dim.dim_param, value.shape[position]) != value.shape[position]
            ):
                return False
    return True
