"""A recipe checked against its plugins: which stages run, and with what options."""

from typing import Any, NamedTuple

from onnx_fixtures._api.backends import Backend
from onnx_fixtures._api.errors import CaseError, NotInstalledError
from onnx_fixtures._api.review import Consumer
from onnx_fixtures._api.stages import Stage
from onnx_fixtures._recipes import suite_table
from onnx_fixtures._recipes.policy import Policy
from onnx_fixtures._recipes.recipe import Recipe, digest, plain
from onnx_fixtures._recipes.registry import Registry, load_registry
from onnx_fixtures._recipes.tables import (
    HOST_KEYS,
    ConsumerKeys,
    EngineKeys,
    EngineTable,
    HostKeys,
    NoOptions,
    TreeKeys,
    did_you_mean,
    keys_of,
    parse_table,
    pick,
)


class Step(NamedTuple):
    """A stage as one recipe uses it."""

    stage: Stage
    options: Any
    table: dict[str, Any]
    code: str

    def fingerprint(self, home: str) -> str:
        """Covers the stage's version, code and table, for a case whose recipe folder is `home`."""
        return digest(
            self.stage.version, self.code, plain(self.table, home), _order(self.table.get("params"))
        )


class Setup:
    """With `partial`, the recipe holds only defaults, so a required key may still be missing."""

    def __init__(self, recipe: Recipe, *, partial: bool = False) -> None:
        self.registry = load_registry(recipe.plugins)
        self.tables = tables = recipe.tables
        self.consumers = _consumers(tables, self.registry)
        known = [*HOST_KEYS, "record", *(stage.name for stage in self.registry.stages)]
        if "engines" not in known:
            if "engines" in recipe.own:
                raise CaseError("'engines' belongs in pipeline.toml")
            known.append("engines")
        if partial:
            engine_tables(tables, self.registry)
        for name, table in tables.items():
            if name == "consumers" and name not in known:
                continue
            if name in TreeKeys.__struct_fields__:
                raise CaseError(f"{name!r} belongs in pipeline.toml")
            if name not in known and name not in recipe.plugins.disabled:
                homes = [stage.name for stage in self.registry.stages if name in keys_of(stage.options)]
                advice = f"; it belongs under [{homes[0]}]" if homes else did_you_mean(name, known)
                raise CaseError(f"unknown key {name!r}{advice}")
            if name not in HOST_KEYS and not isinstance(table, dict):
                raise CaseError(f"{name!r} must be a table: [{name}]")
        host_tables = pick(tables, HostKeys)
        if isinstance(host_tables.get("suite"), dict):
            host_tables["suite"] = suite_table.host_keys(host_tables["suite"], self.registry)
        self.keys = parse_table(host_tables, HostKeys, "")
        self.policy = Policy(self.registry, tables)
        self.source = tables.get("model", {}).get("source", "")
        if isinstance(self.source, str) and "\0" in self.source:
            raise CaseError("[model] source holds a NUL character; remove it")
        self.steps = []
        for stage in self.registry.stages:
            if stage.always or stage.name in tables:
                table = tables.get(stage.name, {})
                try:
                    options: Any = parse_table(table, stage.options or NoOptions, stage.name)
                except CaseError as error:
                    if partial and "missing required field" in str(error):
                        continue
                    raise
                self.steps.append(Step(stage, options, table, self.registry.code_of(stage)))
        self._settings: dict[int, dict[str, str]] = {}

    def settings(self, home: str) -> dict[str, str]:
        """Each stage's fingerprint of its version and table, for a case whose recipe folder is `home`."""
        depth = home.count("/")
        if depth not in self._settings:
            self._settings[depth] = {step.stage.name: step.fingerprint(home) for step in self.steps}
        return self._settings[depth]


def _consumers(tables: dict[str, Any], registry: Registry) -> list[tuple[str, Consumer]]:
    """Those that the recipe names, each with its name as it stands there, which knows its folder."""
    if "consumers" not in tables or any(stage.name == "consumers" for stage in registry.stages):
        return []
    parse_table(pick(tables, ConsumerKeys), ConsumerKeys, "")
    for name in tables["consumers"]:
        if name not in registry.consumers:
            raise CaseError(
                f"consumers: there is none called {name!r}{did_you_mean(name, registry.consumers)}"
            )
    return [(name, registry.consumers[name]) for name in dict.fromkeys(tables["consumers"])]


def _order(value: object) -> list[object]:
    """The order of the keys within `params`, which a script can see."""
    items = value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    return [[key, *_order(item)] for key, item in items]


_setups: dict[str, Setup] = {}


def setup_for(recipe: Recipe) -> Setup:
    if recipe.key not in _setups:
        if len(_setups) > 256:
            _setups.clear()
        _setups[recipe.key] = Setup(recipe)
    return _setups[recipe.key]


def engine_tables(tables: dict[str, Any], registry: Registry) -> dict[str, EngineTable]:
    """The `[engines.NAME]` tables by name. There are none where a plugin's stage is called `engines`."""
    if any(stage.name == "engines" for stage in registry.stages):
        return {}
    engines = parse_table(pick(tables, EngineKeys), EngineKeys, "").engines
    for name, table in engines.items():
        if table.command is not None and table.backend is not None:
            raise CaseError(f"[engines.{name}] has both `backend` and `command`; keep one")
    return engines


def find_backend(registry: Registry, name: str, table: dict[str, Any]) -> tuple[Backend, Any]:
    """A backend and its options. `NAME:TEXT` is short for the backend NAME with the option NAME = TEXT."""
    name, colon, argument = name.partition(":")
    if name not in registry.backends:
        advice = did_you_mean(name, ["auto", *registry.backends])
        raise NotInstalledError(f"no backend {name!r} is installed{advice}")
    backend, table = registry.backends[name], {**table, name: argument} if colon else table
    return backend, parse_table(table, backend.options or NoOptions, "record.options")
