"""Cases of onnx:ops that the text of their schema forbids, although nearly all engines run them.

An engine may refuse such a case. No review hears of a refusal, so a gate makes it a departure.
"""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

import onnx_fixtures as fx


def _has_empty_operand(case: fx.Case) -> bool:
    graph = case.model.proto.graph
    constants = [*graph.initializer, *(a.t for node in graph.node[:-1] for a in node.attribute)]
    fed = [value for data_set in case.data_sets for value in data_set.inputs.values()]
    return any(0 in tensor.dims for tensor in constants) or any(not value.size for value in fed)


def _has_fmod_on_integers(case: fx.Case) -> bool:
    has_fmod = any(a.name == "fmod" and a.i for a in case.model.proto.graph.node[-1].attribute)
    return has_fmod and all(value.dtype.kind in "iu" for value in case.data_sets[0].outputs.values())


# For each operator: the opsets, what tells such a case, and what the schema says.
_FORBIDDEN: dict[str, tuple[range, Callable[[fx.Case], bool], str]] = {
    "ArgMax": (range(11, 13), _has_empty_operand, "the schema says that the input must not be empty"),
    "ArgMin": (range(11, 13), _has_empty_operand, "the schema says that the input must not be empty"),
    "Mod": (range(13, 28), _has_fmod_on_integers, "the schema allows fmod = 1 only on floats"),
}


class Refusals:
    def judge(self, result: fx.CaseResult) -> fx.CaseResult:
        if result.cause not in ("unsupported", "error") or not (why := _why_forbidden(result)):
            return result
        refusal = fx.Drift(summary=result.message, change=result.message, cause=result.cause, excuse=why)
        passed = replace(result, status="unchanged", cause="", message="", stack="", drifts=(), known=False)
        return replace(passed, backend_version=result.backend_version or "unknown", departures=(refusal,))

    def finish(self, report: fx.Report) -> str:
        return ""


def _why_forbidden(result: fx.CaseResult) -> str:
    operators = [name for name in result.operators if name != "Constant"]
    if len(operators) != 1 or operators[0] not in _FORBIDDEN:
        return ""
    opsets, applies, why = _FORBIDDEN[operators[0]]
    if result.opset not in opsets:
        return ""
    case = fx.Case(result.path)
    is_generated = case.lock.get("recorded", {}).get("origin", "").startswith("numpy oracle")
    return why if is_generated and applies(case) else ""
