"""The models that the benchmarks build. They are the same on every run."""

import itertools
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HEADER = '<ir_version: 9, opset_import: ["": 20]>'

# Small float graphs such as an operator's tests use: inputs, output, body. A, B and C are sizes.
GRAPHS = [
    *(("[A,B,C] x", "[A,B,C]", f"y = {op}(x)") for op in ("Relu", "Tanh", "Erf", "Softmax", "Sqrt", "Gelu")),
    *(("[A,B,C] x, [C] z", "[A,B,C]", f"y = {op}(x, z)") for op in ("Add", "Mul", "Div", "Max", "PRelu")),
    ("[A,B,C] x", "[C,B,A]", "y = Transpose(x)"),
    ("[A,B,C] x", "[1,1,1]", "y = ReduceL2(x)"),
    ("[A,B] x, [B,C] w, [C] b", "[A,C]", "y = Gemm(x, w, b)"),
    ("[A,B,C] x, [C] g, [C] b", "[A,B,C]", "y = LayerNormalization(x, g, b)"),
    ("[1,A,B,C] x, [2,A,3,3] w", "[1,2,B,C]", "y = Conv<pads=[1,1,1,1]>(x, w)"),
    ("[1,A,B,C] x", "[1,A,B,C]", "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)"),
    ("[A,B,C] x, [B] g, [B] b, [B] m, [B] v", "[A,B,C]", "y = BatchNormalization(x, g, b, m, v)"),
    (
        "[A,B,C] q, [A,B,C] k, [A,B,C] v",
        "[A,B,C]",
        "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) p = Softmax(s) c = MatMul(p, v) y = Add(c, q)",
    ),
    (
        "[A,B,C] x, [C] g, [C] b",
        "[A,B,C]",
        "last = Constant<value_ints=[2]>() tiny = Constant<value_float=0.00001>() m = ReduceMean(x, last)"
        " d = Sub(x, m) d2 = Mul(d, d) v = ReduceMean(d2, last) e = Add(v, tiny) s = Sqrt(e) n = Div(d, s)"
        " h = Mul(n, g) y = Add(h, b)",
    ),
]


def save(model: onnx.ModelProto, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")


def small(root: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for number, (inputs, output, body) in zip(range(count), itertools.cycle(GRAPHS)):
        signature = f"g{number} ({inputs}) => ({output} y)".replace("[", "float[")
        for letter in "ABC":
            signature = signature.replace(letter, str(rng.integers(2, 9)))
        save(onnx.parser.parse_model(f"{HEADER} {signature} {{ {body} }}"), root / f"test_{number}")


def chain(root: Path, nodes: int) -> None:
    """One long graph with an open dimension."""
    model = onnx.parser.parse_model(f"{HEADER} chain (float[n,8] v0) => (float[n,8] v{nodes}) {{ }}")
    for k, op in zip(range(nodes), itertools.cycle(["Sin", "Add", "Neg"])):
        operands = [f"v{k}", "v0"] if op == "Add" else [f"v{k}"]
        model.graph.node.append(helper.make_node(op, operands, [f"v{k + 1}"]))
    save(model, root / "test_chain")


def large(root: Path, width: int) -> None:
    """2.5 GiB of dense layers, in one data file."""
    folder, size = root / "test_large", 4 * width * width
    layers = 5 * 2**29 // size
    model = onnx.parser.parse_model(
        f"{HEADER} large (float[1,{width}] v0) => (float[1,{width}] v{layers}) {{ }}"
    )
    for k in range(layers):
        model.graph.node.append(helper.make_node("MatMul", [f"v{k}", f"w{k}"], [f"v{k + 1}"]))
        weight = model.graph.initializer.add(name=f"w{k}", data_type=TensorProto.FLOAT, dims=[width, width])
        weight.data_location = TensorProto.EXTERNAL
        for key, value in ("location", "layers.bin"), ("offset", k * size), ("length", size):
            weight.external_data.add(key=key, value=str(value))
    save(model, folder)
    rng = np.random.default_rng(0)
    with open(folder / "layers.bin", "wb") as file:
        for _ in range(layers):
            file.write((rng.random((width, width), "f") - 0.5) * np.float32((12 / width) ** 0.5))


def inline(root: Path, width: int) -> None:
    """1 GiB of dense layers, all inside the model's file."""
    layers, rng = 2**30 // (4 * width * width), np.random.default_rng(0)
    model = onnx.parser.parse_model(
        f"{HEADER} inline (float[1,{width}] v0) => (float[1,{width}] v{layers}) {{ }}"
    )
    for k in range(layers):
        model.graph.node.append(helper.make_node("MatMul", [f"v{k}", f"w{k}"], [f"v{k + 1}"]))
        weight = (rng.random((width, width), "f") - 0.5) * np.float32((12 / width) ** 0.5)
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{k}"))
    save(model, root / "test_inline")


def large_output(root: Path, stored_scale: float) -> None:
    """A complete case with an output of 256 MiB. The stored one is right if `stored_scale` is 1."""
    size, folder = 2**13, root / "test_outer_product"
    signature = f"outer (float[{size},1] a, float[1,{size}] b) => (float[{size},{size}] y)"
    save(onnx.parser.parse_model(f"{HEADER} {signature} {{ y = Mul(a, b) }}"), folder)
    rng = np.random.default_rng(0)
    a, b = rng.random((size, 1), "f") + 1, rng.random((1, size), "f") + 1
    (folder / "test_data_set_0").mkdir()
    for file, name, array in (
        ("input_0", "a", a),
        ("input_1", "b", b),
        ("output_0", "y", a * b * stored_scale),
    ):
        onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"test_data_set_0/{file}.pb")


def many_inputs(root: Path, count: int) -> None:
    """The sum of that many inputs."""
    names = [f"x{k}" for k in range(count)]
    inputs = ", ".join(f"float[3] {name}" for name in names)
    text = f"{HEADER} sum ({inputs}) => (float[3] y) {{ y = Sum({', '.join(names)}) }}"
    save(onnx.parser.parse_model(text), root / "test_sum")
