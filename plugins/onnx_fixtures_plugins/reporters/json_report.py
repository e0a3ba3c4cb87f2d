"""The report as JSON, field for field, with a line for each case."""

import json
import re

import msgspec

import onnx_fixtures as fx

_SURROGATE = re.compile("[\ud800-\udfff]")


def render(report: fx.Report) -> str:
    fields = msgspec.to_builtins(report)
    cases = ",\n".join(f"  {json.dumps(case, ensure_ascii=False)}" for case in fields.pop("cases"))
    head = "".join(f' "{key}": {json.dumps(value, ensure_ascii=False)},\n' for key, value in fields.items())
    text = f'{{\n{head} "cases": [\n{cases}\n ]\n}}\n'
    # A file name that is not UTF-8 holds lone surrogates. Strict parsers refuse those even as JSON
    # escapes, so they become the six characters that a terminal shows.
    return _SURROGATE.sub(lambda match: rf"\\u{ord(match[0]):04x}", text)
