"""What the skeleton's reader must agree with. Run as a script (`make fuzz`), it fuzzes the reader."""

import io
import sys

import onnx

import onnx_fixtures as fx
from onnx_fixtures._formats import skeleton as reader
from samples import model, noise

SMALLEST = 16


def assert_agrees_with_protobuf(content):
    """The reader may decline any file. If it takes one, protobuf must read the same model from it."""
    skeleton = reader.read_skeleton(io.BytesIO(content), len(content), SMALLEST)
    if skeleton is None:
        return None
    whole = onnx.ModelProto.FromString(skeleton.content)
    for tensor in fx.walk_tensors(whole):
        if tensor.data_location:
            span = {entry.key: entry.value for entry in tensor.external_data}
            start, length = int(span["offset"]), int(span["length"])
            reader.restore(tensor, skeleton.cuts[start], content[start : start + length])
    assert whole.SerializeToString() == onnx.ModelProto.FromString(content).SerializeToString()
    return skeleton


def fuzz(folder):
    import atheris

    constant = "Constant<value=float[5] {1,2,3,4,5}>()"
    branch = f"b () => (float[5] z) {{ z = {constant} }}"
    for number, node in enumerate([constant, f"If<then_branch={branch}, else_branch={branch}>(c)"]):
        start = model(f"g (bool c) => (float[5] y) {{ y = {node} }}", w=noise(6), v=noise(3).astype("f8"))
        onnx.save(start, f"{folder}/start-{number}.onnx")
    for function in (*vars(reader).values(), *vars(reader._Reader).values()):
        if getattr(function, "__module__", "") == reader.__name__ and hasattr(function, "__code__"):
            atheris.instrument_func(function)
    atheris.Setup(sys.argv, assert_agrees_with_protobuf)
    atheris.Fuzz()


if __name__ == "__main__":
    fuzz(sys.argv[1])
