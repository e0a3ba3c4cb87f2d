"""The command's entry point. A subcommand's module is imported only when it is needed."""

import gc
import importlib
import signal
import sys
from typing import Any

import click

from onnx_fixtures._api.commands import Command
from onnx_fixtures._api.errors import CaseError, UsageError
from onnx_fixtures._api.text import printable

_COMMANDS = {
    "run": "build",
    "check": "build",
    "refresh": "build",
    "add": "build",
    "show": "show",
    "diff": "diff",
    "merge": "reports",
    "plugins": "catalog",
    "schema": "catalog",
}


def _installed_commands() -> dict[str, Command]:
    from onnx_fixtures._recipes.registry import PluginSet, load_registry

    return load_registry(PluginSet()).commands


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*_COMMANDS, *_installed_commands()]))

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name in _COMMANDS:
            module = importlib.import_module(f"onnx_fixtures._cli.{_COMMANDS[name]}")
            return getattr(module, name)  # type: ignore[no-any-return]
        command = _installed_commands().get(name)
        return command.load() if command else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands without loading those that give a summary."""
        try:
            declared = _installed_commands()
        except UsageError as error:
            raise click.UsageError(printable(str(error))) from error
        rows = []
        for name in self.list_commands(ctx):
            if name in declared and declared[name].summary:
                rows.append((name, declared[name].summary))
            elif command := self.get_command(ctx, name):
                rows.append((name, command.get_short_help_str(limit=90)))
        with formatter.section("Commands"):
            formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except (UsageError, CaseError, OSError) as error:
            click.echo(f"error: {printable(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="onnx-fixtures")
def cli() -> None:
    """Build, check and refresh ONNX test fixtures in the onnx_test_runner layout.

    Exit status: 0 all is well; 1 a case failed, drifted or is stale; 2 misuse; 130 interrupted.
    """


def main() -> None:
    # A job that is cancelled gets the same orderly stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="onnx-fixtures", windows_expand_args=False)
    finally:
        gc.freeze()  # Spares the interpreter its last collections.
