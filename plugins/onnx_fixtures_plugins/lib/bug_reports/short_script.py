"""A script that holds its own model and values, and is short enough to paste into an issue.

The part for each engine is in scripts/short/. It is given `model` and `feeds`, and sets `outputs`.
"""

import math
import sys
from collections.abc import Iterator
from importlib import resources
from string import Template

import numpy as np
import onnx
from onnx import ModelProto, numpy_helper

import onnx_fixtures as fx
from onnx_fixtures_plugins.lib.bug_reports.script import needs_adapter
from onnx_fixtures_plugins.lib.element_types import code_of, is_float

_PARTS = resources.files("onnx_fixtures_plugins.lib.bug_reports") / "scripts" / "short"
_MOST_BYTES = 20_000
_TOOLS = {
    "onnxoptimizer": "onnxoptimizer:optimize",
    "onnxscript": "onnxscript.optimizer:optimize",
    "onnxsim": "onnxsim:simplify",
    "onnxslim": "onnxslim:slim",
}


def short_script(engine: fx.Engine, case: fx.Case, title: str) -> str | None:
    """None for a large case, for a program, and for an engine with options that the short form lacks."""
    model, data_sets = case.model.proto, case.data_sets
    feeds, expected = [data_set.inputs for data_set in data_sets], data_sets[-1].outputs
    values = [*expected.values(), *(value for feed in feeds for value in feed.values())]
    tensors = [tensor for value in values for tensor in (value if isinstance(value, list) else [value])]
    if not all(isinstance(tensor, np.ndarray) for tensor in tensors) or case.model.data_files:
        return None
    if model.ByteSize() + sum(tensor.nbytes for tensor in tensors) > _MOST_BYTES:
        return None
    if needs_adapter(engine, case) or fx.random_outputs(model, feeds[-1]):
        return None
    if not (engine_part := _engine_part(engine)):
        return None
    body = [
        *_model_lines(model),
        "feeds = [{",
        *"\n}, {\n".join(
            "\n".join(f"    {name!r}: {_as_code(value)}," for name, value in feed.items()) for feed in feeds
        ).splitlines(),
        "}]",
        f"expected = [{', '.join(_as_code(expected[slot.name]) for slot in model.graph.output)}]",
        "",
        engine_part,
        "for actual, desired in zip(outputs, expected, strict=True):",
        f"    {_assertion(list(expected.values()), engine.tolerance(case.tolerance))}",
    ]
    modules = "os, numpy as np, onnx" if "os.environ" in engine_part else "numpy as np, onnx"
    return "\n".join([f"# {fx.printable(title)}", f"import {modules}", "", *body]) + "\n"


def _engine_part(engine: fx.Engine) -> str:
    backend, _, name = engine.backend.partition(":")
    options, part = dict(engine.options), _PARTS / f"{backend}.txt"
    level = options.pop("optimization", "none") if backend == "onnxruntime" else ""
    name = options.pop(backend, name)
    if options or not part.is_file():
        return ""
    fields = {
        "level": "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}",
        "module": repr(str(name)),
        "function": repr(_TOOLS.get(name, str(name))),
    }
    return Template(part.read_text(encoding="utf-8")).substitute(fields).rstrip()


def _model_lines(model: ModelProto) -> Iterator[str]:
    """ONNX's text syntax, which cannot hold every model. Any other is given as its bytes."""
    text = str(onnx.printer.to_text(model))
    header, _, graph = text.partition("\n>\n")
    header = " ".join(line.strip() for line in header.splitlines() if "producer_name" not in line)
    lines = [f"{header.replace('< ', '<').rstrip(',')}>", *map(str.rstrip, graph.splitlines())]
    text = "\n".join(lines)
    if "'''" not in text and all(map(str.isprintable, lines)) and _is_parsed_as(text, model):
        yield f"model = onnx.parser.parse_model(r'''\n{text}''')"
    else:
        yield from (f"# {fx.printable(line)}" for line in lines)
        yield f"model = onnx.load_from_string(bytes.fromhex({model.SerializeToString().hex()!r}))"


def _is_parsed_as(text: str, model: ModelProto) -> bool:
    # An empty tensor comes back with no data at all, which an engine may read in another way.
    if any(0 in tensor.dims for tensor in fx.walk_tensors(model)):
        return False
    try:
        return _normal_form(onnx.parser.parse_model(text)) == _normal_form(model)
    except (onnx.parser.ParseError, RuntimeError, ValueError, IndexError, TypeError):
        return False


def _normal_form(model: ModelProto) -> tuple[str, list[bytes]]:
    """A tensor's elements may be stored in several ways."""
    tensors = (numpy_helper.from_array(numpy_helper.to_array(tensor)) for tensor in fx.walk_tensors(model))
    return str(onnx.printer.to_text(model.graph)), [tensor.SerializeToString() for tensor in tensors]


def _as_code(value: fx.Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_code, value))}]"
    is_numpys = value.dtype.isbuiltin == 1
    dtype = (
        repr(value.dtype.name)
        if is_numpys
        else f"onnx.helper.tensor_dtype_to_np_dtype({code_of(value.dtype)})"
    )
    if not value.size:
        return f"np.zeros({value.shape}, {dtype})"
    plain = value if is_numpys else value.astype(np.float32 if is_float(value.dtype) else np.int64)
    text = np.array2string(
        plain, sys.maxsize, separator=", ", threshold=sys.maxsize, formatter={"all": _number}
    ).replace("\n", "")
    return f"np.array({text if value.dtype == object else ' '.join(text.split())}, {dtype})"


def _number(element: fx.Value) -> str:
    """The shortest text that gives this element again in its own type."""
    if isinstance(element, np.complexfloating):
        return f"complex({_number(element.real)}, {_number(element.imag)})"
    if isinstance(element, np.floating) and not math.isfinite(element):
        return str(element).replace("nan", "np.nan").replace("inf", "np.inf")
    return str(element) if isinstance(element, np.generic) else repr(element)


def _assertion(expected: list[fx.Value], tolerance: fx.Tolerance) -> str:
    if any(isinstance(value, list) for value in expected):
        check = _assertion([item for value in expected for item in _items(value)], tolerance)
        pairs = "zip(actual, desired, strict=True) if isinstance(desired, list) else [(actual, desired)]"
        return f"for actual, desired in {pairs}:\n        {check}"
    if all(value.dtype.kind not in "fc" and not is_float(value.dtype) for value in expected):
        if not tolerance.integer_steps:
            return "np.testing.assert_array_equal(actual, desired, strict=True)"
        tolerance = fx.Tolerance(0, tolerance.integer_steps)
    limits = f"rtol={tolerance.rtol:g}, atol={tolerance.atol:g}"
    if all(value.dtype.kind in "fc" and value.dtype.isbuiltin == 1 for value in expected):
        return f"np.testing.assert_allclose(actual, desired, {limits}, strict=True)"
    check = f"np.testing.assert_allclose(actual.astype(float), desired.astype(float), {limits}, strict=True)"
    return f"assert actual.dtype == desired.dtype; {check}"


def _items(value: fx.Value) -> list[fx.Value]:
    return value if isinstance(value, list) else [value]
