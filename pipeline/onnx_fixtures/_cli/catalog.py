"""plugins and schema: what is loaded, and the recipes that it accepts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from onnx_fixtures._os import paths

if TYPE_CHECKING:
    from onnx_fixtures._recipes.registry import Registry

_MOST_NAMES = 20

_path = click.argument("path", default=".", type=click.Path(exists=True, file_okay=False))
_no_tree_code = click.option(
    "--no-tree-code", is_flag=True, help="Refuse to load plugin files that the tree names."
)


def _registry(path: str, no_tree_code: bool) -> Registry:
    from onnx_fixtures._recipes.recipe import Defaults
    from onnx_fixtures._recipes.registry import load_registry

    return load_registry(Defaults(tree_code=not no_tree_code).at(paths.realpath(path)).plugins)


@click.command()
@_path
@_no_tree_code
def plugins(path: str, no_tree_code: bool) -> None:
    """List the plugins and the order of their stages.

    These are the installed ones and those that the pipeline.toml files for PATH name.
    """
    from onnx_fixtures._api.text import printable
    from onnx_fixtures._recipes.registry import describe_origin

    registry = _registry(path, no_tree_code)
    for plugin, origin in registry.origins.items():
        click.echo(printable(f"{plugin}: {describe_origin(origin)}"))
        names: dict[str, list[str]] = {}
        for kind, name, record in registry.declared:
            if registry.provider(record) == plugin:
                names.setdefault(kind, []).append(name)
        for kind, declared in names.items():
            more = f" and {len(declared) - _MOST_NAMES} more" if len(declared) > _MOST_NAMES else ""
            click.echo(printable(f"  {kind}: {', '.join(declared[:_MOST_NAMES])}{more}"))
    click.echo(printable(f"Stage order: {' -> '.join(stage.name for stage in registry.stages)}"))


@click.command()
@_path
@_no_tree_code
def schema(path: str, no_tree_code: bool) -> None:
    """Print the JSON Schema of recipes, for editors.

    It covers case.toml and pipeline.toml, with the tables of the plugins that apply at PATH.
    """
    import json

    from onnx_fixtures._recipes.schema import recipe_schema

    click.echo(json.dumps(recipe_schema(_registry(path, no_tree_code)), indent=2))
