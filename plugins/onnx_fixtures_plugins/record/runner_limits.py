"""Where onnx_test_runner would refuse a case or not compare it. Taken from its source."""

from collections.abc import Iterator, Mapping

from onnx import TensorProto, TypeProto

import onnx_fixtures as fx

_NOT_COMPARED = {code for name, code in TensorProto.DataType.items() if name.startswith(("FLOAT8", "FLOAT4"))}
_COMPLEX = (TensorProto.COMPLEX64, TensorProto.COMPLEX128)


def runner_limits(ctx: fx.StageContext, outputs: Mapping[str, Mapping[str, fx.Value]]) -> Iterator[str]:
    for role, slots in ("input", ctx.model.inputs), ("output", ctx.model.outputs):
        kinds = {_kind(slot.type) for slot in slots}
        if kinds & {"map", "maps"} and not kinds <= {"map", "maps", "tensor"}:
            yield f"cannot read maps beside sequences or optionals among the {role}s"
        for slot in slots:
            kind, tensor = _kind(slot.type), slot.type.tensor_type
            if tensor.elem_type in _COMPLEX:
                yield f"refuses the complex {role} {slot.name!r}"
            if kind == "other":
                yield f"cannot read {role} {slot.name!r} of type {fx.describe_type(slot.type)}"
            if role == "output" and (kind == "map" or tensor.elem_type in _NOT_COMPARED):
                yield f"does not compare output {slot.name!r} of type {fx.describe_type(slot.type)}"
            if kind in ("sequence", "optional"):
                sides = outputs.values() if role == "output" else map(ctx.read_inputs, outputs)
                if any(isinstance(side[slot.name], list) and not side[slot.name] for side in sides):
                    yield f"refuses the empty sequence in {role} {slot.name!r}"
            shapeless = role == "output" and kind == "tensor" and not tensor.HasField("shape")
            if (
                shapeless
                and not ctx.model.name.endswith(".ort")
                and any(s[slot.name].ndim for s in outputs.values())
            ):
                yield f"takes output {slot.name!r} for a scalar, since the model declares no shape for it"


def _kind(declared: TypeProto) -> str:
    """`maps` is a sequence of them, and `other` a nesting that the runner has no reader for."""
    kind = (declared.WhichOneof("value") or "tensor").removesuffix("_type")
    if kind == "sequence":
        item = declared.sequence_type.elem_type
        if item.map_type.value_type.tensor_type.elem_type == TensorProto.FLOAT:
            return "maps"
        return kind if item.HasField("tensor_type") else "other"
    if kind == "optional":
        return kind if _kind(declared.optional_type.elem_type) in ("tensor", "sequence") else "other"
    return kind
