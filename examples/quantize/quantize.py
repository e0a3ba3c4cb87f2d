"""A stage that quantizes a model's weights with onnxruntime's tools, for cases that have [quantize]."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import onnx_fixtures as fx


@dataclass(frozen=True)
class QuantizeOptions:
    """Dynamic quantization. Unsigned weights are the default: signed ones saturate on some CPUs."""

    weights: Literal["uint8", "int8"] = "uint8"
    per_channel: bool = False


def quantize(ctx: fx.StageContext, options: QuantizeOptions) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    result = ctx.scratch / "quantized.onnx"
    kind = QuantType.QUInt8 if options.weights == "uint8" else QuantType.QInt8
    quantize_dynamic(ctx.model.load(), result, weight_type=kind, per_channel=options.per_channel)
    ctx.write_model(result)


@fx.hookimpl
def onnx_fixtures_stages() -> Iterator[fx.Stage]:
    # Needing and producing "model" puts it after the model stage and before externalize.
    yield fx.Stage("quantize", quantize, needs=("model",), produces=("model",), options=QuantizeOptions)
