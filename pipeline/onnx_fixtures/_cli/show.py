"""show: a case, or a .pb file."""

import click


@click.command()
@click.argument("path", type=click.Path(exists=True))
def show(path: str) -> None:
    """Describe a case or a .pb file.

    For a case: its signature, data sets, provenance and warnings. For a file: its values and statistics.
    """
    from pathlib import Path

    from onnx_fixtures._api.text import printable
    from onnx_fixtures._cli.describe import describe_file, describe_folder

    for line in describe_folder(Path(path)) if Path(path).is_dir() else describe_file(Path(path)):
        click.echo(printable(line))
