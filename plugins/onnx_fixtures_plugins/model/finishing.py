"""What every generated model gets: sorted nodes, its opset, output shapes, and the checker."""

import contextlib

import onnx
from onnx import ModelProto, shape_inference, version_converter

import onnx_fixtures as fx
from onnx_fixtures_plugins.model.sorting import sort_nodes

_ONNX_DOMAINS = ("", "ai.onnx")
_CHECKER_ERRORS = (onnx.checker.ValidationError, shape_inference.InferenceError)


def finish(ctx: fx.StageContext, opset: int | None, *, imported: bool) -> None:
    """An `imported` model is someone else's export, which engines may run though inference objects."""
    model = ModelProto()
    model.CopyFrom(ctx.model.proto)
    sort_nodes(model)
    _fill_outputs(model)
    if opset and opset != opset_of(model):
        model = _convert(model, opset)
    if model != ctx.model.proto:
        ctx.write_model(model)
    _check(ctx, imported)


def opset_of(model: ModelProto) -> int | None:
    return next((entry.version for entry in model.opset_import if entry.domain in _ONNX_DOMAINS), None)


def _lacks_shape(slot: onnx.ValueInfoProto) -> bool:
    kind, tensor = slot.type.WhichOneof("value"), slot.type.tensor_type
    return kind is None or (kind == "tensor_type" and not (tensor.HasField("shape") and tensor.elem_type))


def _fill_outputs(model: ModelProto) -> None:
    if not any(map(_lacks_shape, model.graph.output)):
        return
    with contextlib.suppress(*_CHECKER_ERRORS):  # The checker says it better.
        inferred = shape_inference.infer_shapes(model, data_prop=True).graph
        known = {
            s.name: s
            for s in (*inferred.output, *inferred.value_info, *inferred.input)
            if not _lacks_shape(s)
        }
        for slot, partly in zip(model.graph.output, inferred.output, strict=True):
            if _lacks_shape(slot):
                slot.type.CopyFrom(known.get(slot.name, partly).type)
                for dim in slot.type.tensor_type.shape.dim:
                    if dim.dim_param.startswith("unk__"):
                        dim.Clear()


def _convert(model: ModelProto, opset: int) -> ModelProto:
    was = opset_of(model)
    try:
        if opset > onnx.defs.onnx_opset_version():
            raise ValueError(f"onnx {onnx.__version__} knows opsets up to {onnx.defs.onnx_opset_version()}")
        if any(graph.sparse_initializer for graph in fx.walk_graphs(model)):
            raise ValueError("the converter would drop its sparse initializers")
        if model.functions:
            from onnx import inliner

            model = inliner.inline_local_functions(model)  # The converter drops functions.
        converted = version_converter.convert_version(model, opset)
    except (RuntimeError, ValueError, version_converter.ConvertError, *_CHECKER_ERRORS) as error:
        cause = str(error).rpartition("failed: ")[2]
        raise fx.CaseError(
            f"cannot convert from opset {was} to {opset}: {cause}; write it at that opset"
        ) from error
    # An engine that needs the older opset would refuse the newer IR version too.
    needed = onnx.helper.find_min_ir_version_for(converted.opset_import, ignore_unknown=True)
    converted.ir_version = max(
        needed, 4 if model.ir_version > 3 else 0, 0 if opset < (was or 0) else model.ir_version
    )
    return converted


def _check(ctx: fx.StageContext, imported: bool) -> None:
    """The full checker cannot read a sparse initializer or an external shape operand, though engines can."""
    model = ctx.model
    subject = model.path() if model.data_files else model.to_bytes()
    if shapeless := [slot.name for slot in (*model.inputs, *model.outputs) if _lacks_shape(slot)]:
        subject = _with_ranks(model, shapeless)
    try:
        onnx.checker.check_model(subject, full_check=not shapeless and not _has_sparse(model.proto))
    except _CHECKER_ERRORS as error:
        by_inference, problem = (
            isinstance(error, shape_inference.InferenceError),
            " ".join(str(error).split()),
        )
        if by_inference and "external" in problem.lower():
            return
        if not by_inference or not imported:
            raise fx.CaseError(f"the model does not pass the checker: {problem}") from error
        ctx.warn("checker", f"the model does not pass the full checker: {problem[:300]}")


def _has_sparse(model: ModelProto) -> bool:
    return any(graph.sparse_initializer for graph in fx.walk_graphs(model))


def _with_ranks(model: fx.Model, names: list[str]) -> bytes:
    """A stand-in for the plain checker, which wants a rank where the model cannot know one."""
    copy = ModelProto()
    copy.CopyFrom(model.proto)
    for slot in *copy.graph.input, *copy.graph.output:
        if slot.name in names:
            slot.type.tensor_type.shape.SetInParent()
    for tensor in fx.walk_tensors(copy):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=[0]))
    return bytes(copy.SerializeToString())
