"""ONNX's operators that read several steps or units at once, in terms of a trace."""

from typing import Any

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.model.importers import composites
from tsbatch.model.importers.composites import Trace, reduced
from tsbatch.model.importers.conversion import Unsupported

_PAD_MODES: dict[bytes, Any] = {b"reflect": "reflect", b"edge": "edge", b"wrap": "wrap"}


def composite(
    trace: Trace, kind: str, x: Ints, constants: list[Any], settings: dict[str, Any]
) -> Ints | None:
    """`constants` are the inputs after the first. None if it is no such operator."""
    absent: list[Any] = [None] * 3
    first, second, third = (constants + absent)[:3]
    match kind:
        case "ReduceMean" | "ReduceSum" | "ReduceMax" | "ReduceMin":
            axes = settings.get("axes", range(x.ndim) if first is None else np.ravel(first))
            return reduced(trace, kind[6:].lower(), x, list(axes), settings.get("keepdims", 1))
        case "GlobalAveragePool" | "GlobalMaxPool":
            return reduced(trace, "max" if "Max" in kind else "mean", x, range(2, x.ndim), True)
        case "LayerNormalization":
            axes = range(settings.get("axis", -1) % x.ndim, x.ndim)
            return composites.layer_norm(
                trace, x, axes, first, second, settings.get("epsilon", 1e-5)
            )
        case "Pad" if third is None and first is not None and first.min() >= 0:
            widths = first.reshape(2, -1).T.tolist()
            if (mode := settings.get("mode", b"constant")) in _PAD_MODES:
                return np.asarray(np.pad(x, widths, _PAD_MODES[mode]))
            return composites.padded(trace, x, widths, 0.0 if second is None else second.item())
        case "Conv" if x.ndim == 3:
            windows = _sliding(trace, kind, x, first.shape[2], settings)
            return composites.convolved(trace, windows, first, second)
        case "MaxPool" | "AveragePool" if x.ndim == 3 and not settings.get("ceil_mode"):
            windows = _sliding(trace, kind, x, settings["kernel_shape"][0], settings)
            return trace.reduce("max" if kind == "MaxPool" else "mean", windows, [3])
    return None


def _sliding(trace: Trace, kind: str, x: Ints, size: int, settings: dict[str, Any]) -> Ints:
    (stride,), (dilation,) = (settings.get(name, [1]) for name in ("strides", "dilations"))
    padding, automatic = settings.get("pads", (0, 0)), settings.get("auto_pad", b"")
    if automatic.startswith(b"SAME"):
        padding = composites.same_padding(x.shape[2], size, stride, dilation)
        padding = padding[::-1] if automatic == b"SAME_LOWER" else padding
    if kind == "AveragePool" and any(padding) and not settings.get("count_include_pad"):
        raise Unsupported("an AveragePool that leaves out its padding", "pool without padding")
    filler = -np.inf if kind == "MaxPool" else 0.0
    return composites.sliding(trace, x, size, stride, dilation, padding, filler)
