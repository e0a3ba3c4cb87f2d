"""Proving that two models differ only in where their weights lie."""

from itertools import zip_longest

from onnx import ModelProto, TensorProto

from onnx_fixtures._onnx.external import clear_data
from onnx_fixtures._onnx.graph import walk_tensors
from onnx_fixtures._onnx.model import Model


def same_model(one: Model, other: Model) -> bool:
    """Whether the graphs are equal and every tensor is, bit for bit. Weights are streamed."""
    if _skeleton(one.proto) != _skeleton(other.proto):
        return False
    return all(
        a == b
        for first, second in zip(walk_tensors(one.proto), walk_tensors(other.proto), strict=True)
        if first.data_type not in (TensorProto.STRING, TensorProto.UNDEFINED)
        for a, b in zip_longest(one.chunks(first), other.chunks(second))
    )


def _skeleton(model: ModelProto) -> bytes:
    bare = ModelProto()
    bare.CopyFrom(model)
    for tensor in walk_tensors(bare):
        clear_data(tensor)
    return bytes(bare.SerializeToString())
