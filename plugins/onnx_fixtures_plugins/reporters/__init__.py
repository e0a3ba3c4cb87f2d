"""The report formats. Every run imports this module, so each format loads only when it is rendered."""

import importlib
from collections.abc import Iterator
from functools import partial

import onnx_fixtures as fx

_MODULES = {
    "json": "json_report",
    "junit": "junit_report",
    "markdown": "markdown_report",
    "html": "html_report",
    "support": "support_report",
}


@fx.hookimpl
def onnx_fixtures_reporters() -> Iterator[fx.Reporter]:
    for name, module in _MODULES.items():
        yield fx.Reporter(name, partial(_render, module))


def _render(module: str, report: fx.Report) -> str:
    text: str = importlib.import_module(f"{__name__}.{module}").render(report)
    return text
