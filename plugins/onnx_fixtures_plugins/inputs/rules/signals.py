"""Windows, frames and transforms. A frame length or step of 0 would kill the process."""

import onnx_fixtures as fx

from ..facts import MALFORMED
from ..needs import Need
from ..site import Site
from .table import Row, Rule, exactly


def _at_least_one(solve: Rule) -> Rule:
    """Keep the operand positive even where the shapes are too vague to solve it."""

    def rule(site: Site) -> fx.Demand:
        try:
            solved = solve(site)
        except MALFORMED:
            solved = None
        value = None if solved is None else solved.value
        return Need(low=1, span=(2, 8), value=value, reason=solved.reason if solved else "a positive length")

    return rule


def _dft_axis(site: Site) -> int:
    if not site.has(2):
        return int(site.attribute("axis", 1 if len(site.node.inputs) < 3 and _old_dft(site) else -2))
    if (axis := site.number(2)) is not None:
        return int(axis)
    shape = site.sizes(0)
    wanted = site.wanted(len(shape))
    return next((k for k in range(len(shape) - 1) if wanted[k] not in (None, shape[k])), len(shape) - 2)


def _old_dft(site: Site) -> bool:
    return any(not entry.domain and entry.version < 20 for entry in site.facts.graph.model.opset_import)


def _dft_length(site: Site) -> fx.Demand:
    axis, shape = _dft_axis(site), site.sizes(0)
    bins = site.wanted(len(shape))[axis]
    if bins is None:
        return exactly(shape[axis], "the signal's length")
    halved = site.attribute("onesided") and not site.attribute("inverse")
    return exactly(max(1, 2 * (bins - 1)) if halved else bins)


def _frame_length(site: Site) -> int:
    if (length := site.number(3)) is not None:
        return int(length)
    if window := site.shape(2):
        return window[0] or 1
    if (bins := site.wanted(4)[2]) is None:
        return max(1, site.size(0, 1) // 4)
    return max(1, 2 * (bins - 1) if site.attribute("onesided", 1) else bins)


def _frame_step(site: Site) -> fx.Demand:
    length, frames = _frame_length(site), site.wanted(4)[1]
    room = site.size(0, 1) - length
    return exactly(
        max(1, length // 2 if frames is None else room // (frames - 1) if frames > 1 else room + 1)
    )


def _sample_rate(site: Site) -> float:
    return float(site.number(2) or 16000)


ROWS: list[Row] = [
    ("BlackmanWindow HammingWindow HannWindow", (0,), lambda site: exactly(site.wanted(1)[0] or 10)),
    ("DFT", (1,), _at_least_one(_dft_length)),
    ("DFT", (2,), lambda site: exactly(_dft_axis(site))),
    ("STFT", (1,), _at_least_one(_frame_step)),
    ("STFT", (3,), _at_least_one(lambda site: exactly(_frame_length(site)))),
    ("MelWeightMatrix", (0,), _at_least_one(lambda site: exactly(site.wanted(2)[1] or 8))),
    ("MelWeightMatrix", (1,), _at_least_one(lambda site: exactly(2 * (site.wanted(2)[0] or 17) - 1))),
    ("MelWeightMatrix", (2,), lambda site: exactly(_sample_rate(site), "a common sample rate")),
    ("MelWeightMatrix", (3,), lambda site: exactly(_sample_rate(site) / 200, "a low frequency")),
    ("MelWeightMatrix", (4,), lambda site: exactly(_sample_rate(site) * 0.45, "below half the sample rate")),
]
