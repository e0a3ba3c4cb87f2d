"""The skeleton's reader against protobuf's own parser, on seeded models and on damaged ones."""

import io

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from onnx_fixtures._formats.skeleton import read_skeleton
from samples import NEG, model, noise
from skeleton_oracle import SMALLEST, assert_agrees_with_protobuf

names = st.text(max_size=4)


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from(["float32", "float64", "float16", "int64", "uint8", "bool", "complex64"]))
    shape = draw(st.lists(st.integers(0, 6), max_size=3))
    array = np.random.default_rng(draw(st.integers(0, 99))).uniform(0, 9, shape).astype(dtype)
    if draw(st.booleans()):
        tensor = numpy_helper.from_array(array, draw(names))
    else:
        tensor = helper.make_tensor(draw(names), helper.np_dtype_to_tensor_dtype(array.dtype), shape, array)
    if draw(st.booleans()):
        tensor.data_location = TensorProto.DEFAULT
    if draw(st.booleans()):
        tensor.doc_string = draw(st.text(max_size=30))
    return tensor


def nodes(inner_graphs):
    values = tensors() | st.integers(0, 9) | inner_graphs | st.lists(inner_graphs, min_size=1, max_size=2)
    attributes = st.dictionaries(st.sampled_from(["value", "body", "other"]), values, max_size=2)
    return st.lists(attributes.map(lambda given: helper.make_node("Op", [], ["y"], **given)), max_size=2)


def graphs(nodes):
    return st.builds(
        helper.make_graph, nodes, st.just("g"), st.just([]), st.just([]), st.lists(tensors(), max_size=3)
    )


any_nodes = nodes(graphs(nodes(graphs(st.just([])))))
functions = any_nodes.map(lambda body: helper.make_function("local", "F", [], ["y"], body, []))
files = st.builds(helper.make_model, graphs(any_nodes), functions=st.lists(functions, max_size=1)).map(
    onnx.ModelProto.SerializeToString
)


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(files)
def test_a_skeleton_and_its_cuts_are_the_model_that_protobuf_reads(content):
    skeleton = assert_agrees_with_protobuf(content)
    initializers = onnx.ModelProto.FromString(content).graph.initializer
    if any(len(tensor.raw_data) >= SMALLEST for tensor in initializers):
        assert all(len(tensor.raw_data) < SMALLEST for tensor in skeleton.proto.graph.initializer)


@seed(2)
@settings(max_examples=60, deadline=None, database=None)
@given(files, files)
def test_two_files_end_to_end_merge_as_protobuf_merges_them(first, second):
    assert_agrees_with_protobuf(first + second)


def test_a_file_with_any_one_byte_changed_or_cut_short_is_read_as_protobuf_reads_it():
    proto = model("g () => (float[8] y) { y = Constant<value=float[8] {1,2,3,4,5,6,7,8}>() }", w=noise(8))
    content = proto.SerializeToString()
    variants = [content[:end] for end in range(len(content))]
    variants += [
        content[:place] + bytes([byte]) + content[place + 1 :]
        for place in range(len(content))
        for byte in range(256)
    ]
    skeletons = [assert_agrees_with_protobuf(variant) for variant in variants]
    assert sum(skeleton is not None for skeleton in skeletons) > 64 * 255  # The values alone take 64 bytes.


def test_a_tensor_that_is_written_in_two_parts_is_left_to_protobuf():
    """A Constant's value is a singular field, so protobuf merges the parts and keeps the last raw data."""
    attribute = helper.make_attribute("value", numpy_helper.from_array(noise(8)))
    later = onnx.AttributeProto(t=TensorProto(raw_data=b"\0" * 4))
    content = attribute.SerializeToString() + later.SerializeToString()
    for field in 5, 1, 7:  # A node's attribute, a graph's node, a model's graph.
        content = bytes([field << 3 | 2, len(content)]) + content
    assert onnx.ModelProto.FromString(content).graph.node[0].attribute[0].t.raw_data == b"\0" * 4
    assert read_skeleton(io.BytesIO(content), len(content), SMALLEST) is None


def test_a_length_past_the_end_of_the_file_is_left_to_protobuf():
    content = model(NEG, w=noise(8)).SerializeToString() + b"\x3a\xff\xff\xff\xff\x07"
    with pytest.raises(DecodeError):
        onnx.ModelProto.FromString(content)
    assert read_skeleton(io.BytesIO(content), len(content), SMALLEST) is None
