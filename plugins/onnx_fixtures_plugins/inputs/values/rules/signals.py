"""Windows, frames and transforms. A frame length or step of 0 would kill the process."""

import onnx_fixtures as fx

from ...analysis.facts import MALFORMED
from ..constraints import Constraint
from ..operand import NodeOperand
from .table import Row, Rule, exactly


def _at_least_one(solve: Rule) -> Rule:
    """Keep the operand positive even where the shapes are too vague to solve it."""

    def rule(operand: NodeOperand) -> fx.Demand:
        try:
            solved = solve(operand)
        except MALFORMED:
            solved = None
        value = None if solved is None else solved.value
        return Constraint(
            low=1, span=(2, 8), value=value, reason=solved.reason if solved else "a positive length"
        )

    return rule


def _dft_axis(operand: NodeOperand) -> int:
    if not operand.has(2):
        return int(operand.attribute("axis", 1 if len(operand.node.inputs) < 3 and _old_dft(operand) else -2))
    if (axis := operand.number(2)) is not None:
        return int(axis)
    shape = operand.sizes(0)
    wanted = operand.wanted(len(shape))
    return next((k for k in range(len(shape) - 1) if wanted[k] not in (None, shape[k])), len(shape) - 2)


def _old_dft(operand: NodeOperand) -> bool:
    return any(not entry.domain and entry.version < 20 for entry in operand.facts.graph.model.opset_import)


def _dft_length(operand: NodeOperand) -> fx.Demand:
    axis, shape = _dft_axis(operand), operand.sizes(0)
    bins = operand.wanted(len(shape))[axis]
    if bins is None:
        return exactly(shape[axis], "the signal's length")
    halved = operand.attribute("onesided") and not operand.attribute("inverse")
    return exactly(max(1, 2 * (bins - 1)) if halved else bins)


def _frame_length(operand: NodeOperand) -> int:
    if (length := operand.number(3)) is not None:
        return int(length)
    if window := operand.shape(2):
        return window[0] or 1
    if (bins := operand.wanted(4)[2]) is None:
        return max(1, operand.size(0, 1) // 4)
    return max(1, 2 * (bins - 1) if operand.attribute("onesided", 1) else bins)


def _frame_step(operand: NodeOperand) -> fx.Demand:
    length, frames = _frame_length(operand), operand.wanted(4)[1]
    room = operand.size(0, 1) - length
    return exactly(
        max(1, length // 2 if frames is None else room // (frames - 1) if frames > 1 else room + 1)
    )


def _sample_rate(operand: NodeOperand) -> float:
    return float(operand.number(2) or 16000)


ROWS: list[Row] = [
    ("BlackmanWindow HammingWindow HannWindow", (0,), lambda operand: exactly(operand.wanted(1)[0] or 10)),
    ("DFT", (1,), _at_least_one(_dft_length)),
    ("DFT", (2,), lambda operand: exactly(_dft_axis(operand))),
    ("STFT", (1,), _at_least_one(_frame_step)),
    ("STFT", (3,), _at_least_one(lambda operand: exactly(_frame_length(operand)))),
    ("MelWeightMatrix", (0,), _at_least_one(lambda operand: exactly(operand.wanted(2)[1] or 8))),
    ("MelWeightMatrix", (1,), _at_least_one(lambda operand: exactly(2 * (operand.wanted(2)[0] or 17) - 1))),
    ("MelWeightMatrix", (2,), lambda operand: exactly(_sample_rate(operand), "a common sample rate")),
    ("MelWeightMatrix", (3,), lambda operand: exactly(_sample_rate(operand) / 200, "a low frequency")),
    (
        "MelWeightMatrix",
        (4,),
        lambda operand: exactly(_sample_rate(operand) * 0.45, "below half the sample rate"),
    ),
]
