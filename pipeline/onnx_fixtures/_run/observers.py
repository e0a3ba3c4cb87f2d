"""Telling plugins how a run goes."""

from collections.abc import Iterable

from pluggy import HookImpl

from onnx_fixtures._api.errors import explain
from onnx_fixtures._recipes.registry import Registry

_EVENTS = ("run_started", "case_finished", "run_finished")


class Observers:
    """An observer that raises stops no case. It is dropped, and `problem` says why the run fails."""

    def __init__(self, registries: Iterable[Registry] = ()) -> None:
        self.problem = ""
        # A plugin that is in several registries hears each event once.
        self._hooks: dict[tuple[str, int], HookImpl] = {}
        self._dropped: set[str] = set()
        for registry in registries:
            for event in _EVENTS:
                for hook in getattr(registry.manager.hook, f"onnx_fixtures_{event}").get_hookimpls():
                    self._hooks[event, id(hook.plugin)] = hook

    def notify(self, event: str, **arguments: object) -> None:
        for (name, _), hook in self._hooks.items():
            if name != event or hook.plugin_name in self._dropped:
                continue
            try:
                hook.function(*(arguments[key] for key in hook.argnames))
            except Exception as error:
                self.problem = f"plugin {hook.plugin_name!r} failed in {event}: {explain(error)}"
                self._dropped.add(hook.plugin_name)
