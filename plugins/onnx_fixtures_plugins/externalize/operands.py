"""The tensors whose values shape inference reads. With one of them outside, the model no longer loads."""

from collections import defaultdict

from onnx import ModelProto

import onnx_fixtures as fx

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
_READ: dict[str, tuple[int, ...]] = {
    **{f"Reduce{kind}": (1,) for kind in _REDUCTIONS},
    "AffineGrid": (1,),
    "BlackmanWindow": (0,),
    "CenterCropPad": (1,),
    "Col2Im": (1, 2),
    "ConstantOfShape": (0,),
    "ConvTransposeWithDynamicPads": (2,),
    "DFT": (1, 2),
    "Expand": (1,),
    "ExpandDims": (1,),
    "HammingWindow": (0,),
    "HannWindow": (0,),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    "OneHot": (0, 1),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "STFT": (1, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "SplitToSequence": (1,),
    "Squeeze": (1,),
    "Tile": (1, 2),
    "TopK": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
}
# Inference follows integer values through these on their way to a shape.
_PASSED_ON = {
    "Add",
    "Cast",
    "Concat",
    "Gather",
    "Identity",
    "Mul",
    "Size",
    "Slice",
    "Squeeze",
    "Sub",
    "Unsqueeze",
}


def read_directly(model: ModelProto) -> set[str]:
    return _closure(model, through=set())


def read_on_the_way(model: ModelProto) -> set[str]:
    """Also the names from which such operands are computed. Only the integers among them are read."""
    return _closure(model, through=_PASSED_ON)


def _closure(model: ModelProto, through: set[str]) -> set[str]:
    """Names from all scopes are pooled, which can only keep more inline."""
    functions = {(function.domain, function.name): function for function in model.functions}
    origins: dict[str, list[str]] = defaultdict(list)
    pending = []
    for node in fx.walk_nodes(model):
        if function := functions.get((node.domain, node.op_type)):
            for formal, actual in zip(function.input, node.input, strict=False):
                origins[formal].append(actual)
            for actual, formal in zip(node.output, function.output, strict=False):
                origins[actual].append(formal)
            continue
        pending += [node.input[k] for k in _READ.get(node.op_type, ()) if k < len(node.input)]
        if node.op_type in through and node.output:
            origins[node.output[0]].extend(node.input)
    found = set()
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += origins.get(name, ())
    return found
