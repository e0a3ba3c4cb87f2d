"""Ordering stages by what they need and produce."""

from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter

from onnx_fixtures._errors import UsageError
from onnx_fixtures._plugins.records import Stage

# These may be needed even where the plugin that produces them is switched off.
_STANDARD = {"model", "weights", "expected", "inputs", "outputs"}


def order_stages(stages: Collection[Stage]) -> list[Stage]:
    """A thing is made, then changed, then used. Stages that may go in any order go by name."""
    known = _STANDARD.union(*(stage.produces for stage in stages))
    before: dict[str, set[str]] = {}
    for stage in stages:
        if unknown := set(stage.needs) - known:
            raise UsageError(f"stage {stage.name!r} needs {min(unknown)!r}, which no stage produces")
        before[stage.name] = {
            other.name
            for other in stages
            for need in stage.needs
            if need in other.produces and not (need in other.needs and need in stage.produces)
        }
    sorter = TopologicalSorter(before)
    try:
        sorter.prepare()
    except CycleError as error:
        raise UsageError(f"these stages need each other in a cycle: {' -> '.join(error.args[1])}") from error
    by_name, ordered = {stage.name: stage for stage in stages}, []
    while sorter.is_active():
        ready = sorted(sorter.get_ready())
        ordered += [by_name[name] for name in ready]
        sorter.done(*ready)
    return ordered
