"""diff: two .pb files, cases or trees."""

import click


@click.command()
@click.argument("a", type=click.Path(exists=True))
@click.argument("b", type=click.Path(exists=True))
@click.option("--rtol", type=click.FloatRange(0), help="In place of A's relative tolerance.")
@click.option("--atol", type=click.FloatRange(0), help="In place of A's absolute tolerance.")
@click.pass_context
def diff(ctx: click.Context, a: str, b: str, rtol: float | None, atol: float | None) -> None:
    """Compare two .pb files, cases or trees numerically.

    A is the expected side: outputs are held to its case's tolerance, and a file outside any case to the
    default one for its values. Exits with 1 if they differ.
    """
    from pathlib import Path

    from onnx_fixtures._api.text import printable
    from onnx_fixtures._cli.differences import Differ

    differ, count = Differ(rtol, atol), 0
    for count, line in enumerate(differ.between(Path(a), Path(b)), 1):  # noqa: B007
        click.echo(printable(line))
    click.echo(f"{count or 'no'} difference{'s' * (count != 1)}; values compared: {differ.compared}")
    ctx.exit(1 if count else 0)
