"""onnxruntime with the faults that FAULTS names, for telling several bugs apart.

It follows onnx.backend.base.Backend, and it also runs as a program: MODEL INPUTS OUTPUTS.
"""

import os
import sys
import time
import unittest
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

__version__ = "1.2.3"


class Run:
    """A fault may change the model, raise, or add a function that spoils each output."""

    def __init__(self, model, feed, number):
        self.model, self.feed, self.number, self.spoilers = model, feed, number, []
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}

    def nodes(self, *operators):
        return [node for node in self.model.graph.node if node.op_type in operators]

    def value(self, name):
        return (self.feed | self.constants).get(name, np.zeros(1))

    def garble(self):
        self.spoilers.append(lambda y: y + y + 1)


def setting(node, name, default=None):
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def drop(node, name):
    for found in [a for a in node.attribute if a.name == name]:
        node.attribute.remove(found)


def alpha(run):
    for node in run.nodes("Elu", "LeakyRelu"):
        drop(node, "alpha")


def last_index(run):
    for node in run.nodes("ArgMax", "ArgMin"):
        drop(node, "select_last_index")


def both_transposed(run):
    if any(setting(node, "transA") and setting(node, "transB") for node in run.nodes("Gemm")):
        run.garble()


def lost_bias(run):
    for node in run.nodes("Gemm"):
        if len(node.input) > 2 and run.value(node.input[2]).ndim == 1:
            del node.input[2]


def large_integers(run):
    run.spoilers.append(lambda y: y.astype("f4").astype("i8") if y.dtype == "i8" else y)


def narrow_integers(run):
    run.spoilers.append(lambda y: y.astype("i4") if y.dtype == "i8" else y)


def gelu_fusion(run):
    if all(map(run.nodes, ["Div", "Erf", "Add", "Mul"])):
        run.garble()


def late_refusal(run):
    if any(setting(node, "alpha") for node in run.nodes("Elu")):
        raise ValueError("Elu only supports its default alpha")


def no_transforms(run):
    if run.nodes("DFT", "BatchNormalization"):
        raise ValueError("it went wrong")


def rounds_otherwise(run):
    run.spoilers.append(lambda y: y + np.float32(1e-6) if run.nodes("Relu") else y + np.float32(1e-4))


def no_sequences(run):
    for node in run.nodes("SequenceConstruct", "SplitToSequence"):
        way = "built" if node.op_type == "SequenceConstruct" else "split"
        raise ValueError(f"the type of a sequence that is {way} here cannot be stored")


def slow_without_alpha(run):
    for node in run.nodes("Elu"):
        time.sleep(600 if setting(node, "alpha") else 1.5)


def loop(run):
    if any(setting(node, "body").name == "b" for node in run.nodes("Loop")):
        run.garble()


def refuses_after_abs(run):
    made = {node.output[0] for node in run.nodes("Abs")}
    for node in run.nodes("Relu", "Neg"):
        if node.input[0] in made:
            raise unittest.SkipTest(f"cannot carry the sign past a node of kind {node.op_type.lower()}")


def backward_slice(run):
    if any(len(node.input) > 4 and (run.value(node.input[4]) < 0).any() for node in run.nodes("Slice")):
        run.garble()


def reflect(run):
    if any(setting(node, "mode") == b"reflect" for node in run.nodes("Pad")):
        run.garble()


def rank_five(run):
    if any(run.value(node.input[0]).ndim > 4 for node in run.nodes("Transpose", "Concat", "Softmax")):
        raise ValueError("too many axes")


def constant_first(run):
    for node in run.nodes("Sub"):
        if node.input[0] in run.constants and node.input[1] not in run.constants:
            node.input[:] = node.input[::-1]


def negative_axis(run):
    if any(setting(node, "axis", 0) < 0 for node in run.nodes("Concat", "Gather")):
        run.garble()


def add_after_matmul(run):
    products = {node.output[0] for node in run.nodes("MatMul")}
    if any(products.intersection(node.input) for node in run.nodes("Add")):
        run.garble()


def half_reductions(run):
    if any(run.value(n.input[0]).dtype == "f2" for n in run.nodes("ReduceSum", "ReduceMax", "ReduceL2")):
        run.garble()


def second_run(run):
    if run.number and run.nodes("Neg"):
        run.garble()


def stale_shape(run):
    if run.number and run.nodes("Relu"):
        run.spoilers.append(lambda y: y[:1])


def hang_without_alpha(run):
    """It is wrong with the attribute, and never ends without."""
    for node in run.nodes("Selu"):
        time.sleep(0 if setting(node, "alpha") else 600)
        run.garble()


def long_rows(run):
    if any(run.value(node.input[0]).shape[-1:] > (32,) for node in run.nodes("Abs")):
        run.garble()


def tall(run):
    shapes = [run.value(node.input[0]).shape for node in run.nodes("Trilu")]
    if any(shape[-2] > shape[-1] for shape in shapes):
        run.garble()


def crash(run):
    if run.nodes("Sin"):
        os.abort()


def hang(run):
    if run.nodes("Cos"):
        time.sleep(600)


def lacks(run):
    if run.nodes("Tanh") or any(value.dtype == "f8" for value in run.feed.values()):
        raise unittest.SkipTest("no such kernel")
    if any(setting(node, "keepdims") == 0 for node in run.nodes("ReduceMean")):
        raise unittest.SkipTest("it keeps every axis")


class prepare:
    def __init__(self, model, device="CPU"):
        self.model, self.runs = model, 0

    def run(self, inputs):
        model = onnx.load_from_string(self.model.SerializeToString())
        constants = {tensor.name for tensor in model.graph.initializer}
        names = [slot.name for slot in model.graph.input if slot.name not in constants]
        run = Run(model, dict(zip(names, inputs, strict=True)), self.runs)
        self.runs += 1
        for fault in filter(None, os.environ.get("FAULTS", "").split(",")):
            globals()[fault](run)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        except Exception as error:
            raise unittest.SkipTest(str(error)) from error
        outputs = session.run(None, run.feed)
        with np.errstate(all="ignore"):
            for spoil in run.spoilers:
                outputs = [
                    np.asarray(spoil(y)).astype(y.dtype) if y.dtype.kind in "fiu" else y for y in outputs
                ]
        return outputs


if __name__ == "__main__":
    path, given, written = map(Path, sys.argv[1:])
    values = [numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(given.glob("input_*.pb"))]
    for number, value in enumerate(prepare(onnx.load(path)).run(values)):
        onnx.save_tensor(numpy_helper.from_array(value), written / f"output_{number}.pb")
