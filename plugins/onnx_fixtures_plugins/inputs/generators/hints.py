"""The recipe's hints: checked against the model, and turned into values by their generators."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

import onnx_fixtures as fx

from ..analysis.graph_inputs import (
    Dims,
    GraphInput,
    Shape,
    check_size,
    conform,
    fits,
    innermost,
    set_dims,
    show_dims,
)
from ..options import FileOptions, ImageOptions, InputsOptions, ShapeOptions, ValueOptions
from .files import listed_files


@dataclass(frozen=True)
class Hint:
    """One entry of `[inputs.values]`. Without a generator it only sets the shape."""

    generator: fx.InputGenerator | None
    options: Any
    shape: Shape | None

    @property
    def has_own_shape(self) -> bool:
        """Whether the value is the same on every attempt and brings its shape along."""
        if isinstance(self.options, ValueOptions):
            return isinstance(self.options.value, list | dict)
        return isinstance(self.options, FileOptions | ImageOptions)

    def files(self, ctx: fx.StageContext) -> int:
        if isinstance(self.options, FileOptions):
            return len(listed_files(ctx, self.options.file))
        return len(listed_files(ctx, self.options.image)) if isinstance(self.options, ImageOptions) else 0

    def generate(
        self,
        ctx: fx.StageContext,
        graph_input: GraphInput,
        dims: Dims | None,
        shape: Shape,
        data_set: int,
        rng: np.random.Generator,
    ) -> fx.Value:
        """A value of the input's type that fits `dims`. `shape` suggests sizes for what those leave open."""
        assert self.generator is not None
        check_size(graph_input.name, graph_input.dtype, shape)
        declared = onnx.TypeProto()
        declared.CopyFrom(graph_input.type)
        if dims is not None:
            set_dims(innermost(declared), dims)
        request = fx.InputRequest(ctx, graph_input.name, declared, graph_input.dtype, shape, data_set, rng)
        where = f"input {graph_input.name!r}: {self.generator.name}"
        try:
            value = self.generator.generate(request, self.options)
        except fx.CaseError as error:
            raise fx.CaseError(f"{where}: {error}") from error
        try:
            return conform(value, declared)
        except fx.CaseError as error:
            raise fx.CaseError(f"{where}: the value {error}") from error


def read_hints(
    ctx: fx.StageContext, options: InputsOptions, graph_inputs: Sequence[GraphInput]
) -> dict[str, list[Hint]]:
    by_name = {graph_input.name: graph_input for graph_input in graph_inputs}
    hints = {}
    for name, entry in options.values.items():
        dotted = _dotted(name, entry, by_name)
        if dotted and not (name in by_name and dotted[len(name) + 1 :] in (*ctx.input_generators, "shape")):
            raise fx.CaseError(
                f"TOML splits the bare key {dotted} in [inputs.values] at its dots; quote the input's name: "
                f"{json.dumps(dotted, ensure_ascii=False)} = {{ ... }}"
            )
        if name not in by_name:
            if ctx.inherited("values", name):
                continue
            if any(info.name == name for info in ctx.model.proto.graph.input):
                raise fx.CaseError(
                    f"{name!r} in [inputs.values] has an initializer, so it is a weight that no data set "
                    "feeds; remove the hint, or the initializer"
                )
            raise fx.CaseError(f"the model has no input {name!r}{_nearest(name, by_name)}")
        tables = entry if isinstance(entry, list) else [entry]
        hints[name] = [_read_hint(ctx.input_generators, by_name[name], table) for table in tables]
    return hints


def _dotted(prefix: str, entry: object, inputs: Mapping[str, GraphInput]) -> str | None:
    """The input whose name, written without quotes, would give these nested tables."""
    for key, inner in entry.items() if isinstance(entry, dict) else ():
        name = f"{prefix}.{key}"
        if found := name if name in inputs else _dotted(name, inner, inputs):
            return found
    return None


def _read_hint(
    generators: Mapping[str, fx.InputGenerator], graph_input: GraphInput, table: dict[str, Any]
) -> Hint:
    where = f"inputs.values.{graph_input.name}"
    keys = {key: item for key, item in table.items() if key != "shape"}
    shape = fx.parse_table({"shape": table["shape"]}, ShapeOptions, where).shape if "shape" in table else None
    if shape is not None and not fits(shape, graph_input.dims):
        raise fx.CaseError(
            f"{where}: shape {show_dims(shape)} does not fit the model's {show_dims(graph_input.dims or ())}"
        )
    named = [key for key in keys if key in generators]
    if len(named) > 1:
        raise fx.CaseError(f"{where} has both {named[0]!r} and {named[1]!r}; keep one")
    if named:
        generator = generators[named[0]]
        return Hint(generator, fx.parse_table(keys, generator.options, where), shape)
    if keys:
        key = next(iter(keys))
        raise fx.CaseError(f"unknown key {key!r} in [{where}]{_nearest(key, [*generators, 'shape'])}")
    return Hint(None, None, shape)


def read_dims(
    ctx: fx.StageContext, options: InputsOptions, graph_inputs: Sequence[GraphInput]
) -> dict[str, list[int]]:
    """Sizes by name. A name that the model lacks is an error, unless it is a default for a whole tree."""
    names = dict.fromkeys(
        dim for graph_input in graph_inputs for dim in graph_input.dims or () if isinstance(dim, str)
    )
    for name in options.dims:
        if name not in names and not ctx.inherited("dims", name):
            advice = _nearest(name, names) or "; for a dimension without a name, give the input a `shape`"
            raise fx.CaseError(f"inputs.dims: no input has a dimension named {name!r}{advice}")
    listed = {name: sizes if isinstance(sizes, list) else [sizes] for name, sizes in options.dims.items()}
    return {name: sizes for name, sizes in listed.items() if name in names}


def _nearest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    if close := difflib.get_close_matches(word, known, 1):
        return f"; did you mean {close[0]!r}?"
    listed = ", ".join(map(repr, known[:12])) + (", ..." if len(known) > 12 else "")
    return f"; choose from {listed}" if known else ""
