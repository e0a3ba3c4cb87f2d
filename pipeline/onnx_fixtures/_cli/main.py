"""The command's entry point. A subcommand's module is imported only when it is needed."""

import gc
import importlib
import signal
import sys
from typing import Any

import click

from onnx_fixtures._errors import CaseError, UsageError

_COMMANDS = {
    "run": "build",
    "check": "build",
    "refresh": "build",
    "add": "build",
    "show": "show",
    "diff": "diff",
    "merge": "reports",
    "pb": "pb",
    "plugins": "catalog",
    "schema": "catalog",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        return getattr(importlib.import_module(f"onnx_fixtures._cli.{_COMMANDS[name]}"), name)  # type: ignore[no-any-return]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            raise
        except (UsageError, CaseError, OSError) as error:
            from onnx_fixtures._cli.text import printable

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
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="onnx-fixtures")
    finally:
        gc.freeze()  # Spares the interpreter its last collections.
