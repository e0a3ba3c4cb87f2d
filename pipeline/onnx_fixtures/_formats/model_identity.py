"""Whether two models are the same, wherever their weights lie."""

import hashlib
from itertools import zip_longest

from onnx import AttributeProto, ModelProto, TensorProto

from onnx_fixtures._formats.external import clear_data
from onnx_fixtures._formats.graph import walk_tensors
from onnx_fixtures._formats.model import StoredModel

_PLAIN_ATTRIBUTES = {
    AttributeProto.AttributeType.Value(kind + plural)
    for kind in ("FLOAT", "INT", "STRING")
    for plural in ("", "S")
}


def same_model(one: StoredModel, other: StoredModel) -> bool:
    """Whether the graphs are equal and every tensor is, bit for bit. Weights are streamed."""
    if _without_values(one.skeleton) != _without_values(other.skeleton):
        return False
    return all(
        a == b
        for first, second in zip(walk_tensors(one.skeleton), walk_tensors(other.skeleton), strict=True)
        if first.data_type not in (TensorProto.STRING, TensorProto.UNDEFINED)
        for a, b in zip_longest(one.chunks(first), other.chunks(second))
    )


def _without_values(model: ModelProto) -> bytes:
    bare = ModelProto()
    bare.CopyFrom(model)
    for tensor in walk_tensors(bare):
        clear_data(tensor)
    return bytes(bare.SerializeToString())


def identity(model: StoredModel) -> str:
    """A fingerprint of the graph and its weights. Locks store it, so how it is made must never change.

    The file's name, where the weights lie, and notes such as doc strings make no difference to it.
    """
    model._identity = model._identity or _work_out_identity(model)
    return model._identity


def _work_out_identity(model: StoredModel) -> str:
    if model.name.endswith(".ort"):
        return hashlib.sha256(model.to_bytes()).hexdigest()[:24]
    bare, sha256, has_tensors = ModelProto(), hashlib.sha256(), False
    bare.CopyFrom(model.skeleton)
    for field in (
        "doc_string",
        "metadata_props",
        "producer_name",
        "producer_version",
        "model_version",
        "domain",
    ):
        bare.ClearField(field)
    for field in "doc_string", "metadata_props", "name":
        bare.graph.ClearField(field)
    for node in bare.graph.node:
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
        for attribute in node.attribute:
            has_tensors |= attribute.type not in _PLAIN_ATTRIBUTES
    if has_tensors or bare.graph.initializer or bare.graph.sparse_initializer or bare.functions:
        for tensor in walk_tensors(bare):
            if tensor.data_type not in (TensorProto.STRING, TensorProto.UNDEFINED):
                for chunk in model.chunks(tensor):
                    sha256.update(chunk)
                clear_data(tensor)
    sha256.update(bare.SerializeToString())
    return sha256.hexdigest()[:24]
