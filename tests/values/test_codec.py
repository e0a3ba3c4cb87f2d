"""Any value round-trips, in bytes that ONNX's own reader understands."""

import struct

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import onnx_fixtures as fx
from samples import model, only
from versions import has

CODES = sorted(helper.get_all_tensor_dtypes())
if not has("onnx", "1.24"):  # An older one cannot read a scalar of two bits.
    CODES = [code for code in CODES if code not in (TensorProto.INT2, TensorProto.UINT2)]
BITS = {
    "INT2": 2,
    "UINT2": 2,
    "INT4": 4,
    "UINT4": 4,
    "FLOAT4E2M1": 4,
    "FLOAT6E2M3": 6,
    "FLOAT6E3M2": 6,
    "BOOL": 1,
}
KEYS = {TensorProto.INT64: st.integers(-(2**63), 2**63 - 1), TensorProto.STRING: st.text()}


@st.composite
def tensors(draw, code):
    shape = tuple(draw(st.lists(st.integers(0, 3), max_size=3)))
    count, dtype = int(np.prod(shape)), np.dtype(helper.tensor_dtype_to_np_dtype(code))
    if code == TensorProto.STRING:
        return np.array(draw(st.lists(st.text(), min_size=count, max_size=count)), object).reshape(shape)
    raw = np.frombuffer(
        draw(st.binary(min_size=count * dtype.itemsize, max_size=count * dtype.itemsize)), "u1"
    )
    array = (raw & (2 ** BITS.get(TensorProto.DataType.Name(code), 8) - 1)).view(dtype).reshape(shape)
    return np.asfortranarray(array) if array.ndim > 1 and draw(st.booleans()) else array


def of_tensor(code):
    return helper.make_tensor_type_proto(code, None), tensors(code)


def of_sequence(inner):
    return helper.make_sequence_type_proto(inner[0]), st.lists(inner[1], max_size=3)


def of_optional(inner):
    return helper.make_optional_type_proto(inner[0]), st.none() | inner[1]


def of_map(key):
    items = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    return helper.make_map_type_proto(key, items), st.dictionaries(
        KEYS[key], st.floats(width=32, allow_nan=False)
    )


TYPES = st.recursive(
    st.sampled_from(CODES).map(of_tensor) | st.sampled_from(list(KEYS)).map(of_map),
    lambda inner: (
        inner.map(of_sequence) | inner.filter(lambda t: not t[0].HasField("optional_type")).map(of_optional)
    ),
    max_leaves=3,
)


def bits(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist() if value.dtype == object else value.tobytes()
    return [bits(item) for item in value] if isinstance(value, list) else value


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_value_round_trips(tmp_path_factory, data):
    declared, values = data.draw(TYPES)
    value, path = data.draw(values), tmp_path_factory.getbasetemp() / "value.pb"
    fx.write_value(path, value, "name", declared)
    assert bits(fx.read_value(path, declared)) == bits(value)
    if isinstance(value, np.ndarray) and value.dtype != object and declared.HasField("tensor_type"):
        assert bits(numpy_helper.to_array(onnx.load_tensor(path))) == bits(value)


@pytest.mark.parametrize(
    ("code", "values", "raw"),
    [(TensorProto.INT4, [1, -2, 7], b"\xe1\x07"), (TensorProto.UINT2, [1, 2, 3, 0, 3], b"\x39\x03")],
)
def test_small_integers_pack_lowest_bits_first(tmp_path, code, values, raw):
    fx.write_value(tmp_path / "a.pb", np.array(values).astype(helper.tensor_dtype_to_np_dtype(code)))
    assert onnx.load_tensor(tmp_path / "a.pb").raw_data == raw


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.array([1, 2], ">i4"), np.int32([1, 2])),
        (np.array([b"ab"]), np.array(["ab"], object)),
        (np.float32(2), np.array(2, "f")),
    ],
)
def test_other_forms_of_an_array_are_stored_alike(tmp_path, value, expected):
    fx.write_value(tmp_path / "a.pb", value)
    assert bits(numpy_helper.to_array(onnx.load_tensor(tmp_path / "a.pb"))) == bits(expected)


def test_strings_that_are_not_utf8_survive(tmp_path):
    original = TensorProto(
        data_type=TensorProto.STRING, dims=[2], string_data=[b"\xff\xfe", b"a\0"]
    ).SerializeToString()
    (tmp_path / "a.pb").write_bytes(original)
    fx.write_value(tmp_path / "b.pb", fx.read_value(tmp_path / "a.pb"))
    assert (tmp_path / "b.pb").read_bytes() == original


def test_an_empty_optional_keeps_its_element_type(tmp_path):
    fx.write_value(tmp_path / "a.pb", None, "o", of_optional(of_sequence(of_tensor(1)))[0])
    assert (
        onnx.OptionalProto.FromString((tmp_path / "a.pb").read_bytes()).elem_type
        == onnx.OptionalProto.SEQUENCE
    )


def test_zipmap_outputs_are_bundled_as_the_runner_reads_them(tree):
    text = (
        "g (float[1,1] x) => (seq(map(int64, float)) m) { m = ai.onnx.ml.ZipMap<classlabels_int64s=[7]>(x) }"
    )
    folder = tree.add(
        "test_a", model(text, domains=', "ai.onnx.ml": 1'), "[inputs.values]\nx = { value = [[0.5]] }"
    )
    tree.run()
    entry = b"\x08\x07\x15" + struct.pack("<f", 0.5)
    record = b"\x72\x0b\x0a\x09\x0a\x07" + entry + b"\x7a\x01m"
    assert sorted(path.name for path in (folder / "test_data_set_0").iterdir()) == [
        "input_0.pb",
        "outputs.pb",
    ]
    assert (folder / "test_data_set_0/outputs.pb").read_bytes() == bytes([len(record)]) + record
    assert tree.case("test_a").data_sets[0].outputs == {"m": [{7: 0.5}]}
    assert only(tree.check()).status == "unchanged"


def test_a_map_input_goes_through_a_bundle(tree):
    text = """g (map(string, float) m) => (float[1,2] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(m) }"""
    folder = tree.add(
        "test_a", model(text, domains=', "ai.onnx.ml": 1'), "inputs.values.m.value = { b = 2.0, a = 1.5 }"
    )
    tree.run()
    assert (folder / "test_data_set_0/inputs.pb").exists()
    assert tree.case("test_a").data_sets[0].outputs["y"].tolist() == [[1.5, 2]]
    assert only(tree.check()).status == "unchanged"
