"""Runs a quantised torch model in floating point, so that it has a gradient. The model is not edited.

Each quantised operation is replaced as it is called, so modules, FX graphs and functional calls are all covered.
Values are still rounded to the model's own steps, and rounding is the identity going backward.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from claimforge.adapters.bridge import attach

# What each `quantized::` operation computes from its arguments, less the output's scale and zero point.
PLAIN: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "mul": torch.mul,
    "matmul": torch.matmul,
    "cat": torch.cat,
    "hardswish": functional.hardswish,
    "sigmoid": torch.sigmoid,
    "softmax": torch.softmax,
    "leaky_relu": lambda x, slope, in_place: functional.leaky_relu(x, slope),
    "prelu": lambda x, weight: functional.prelu(x, weight.dequantize()),
    "layer_norm": functional.layer_norm,
    "group_norm": functional.group_norm,
    "instance_norm": lambda x, weight, bias, eps: functional.instance_norm(
        x, weight=weight, bias=bias, eps=eps
    ),
    **dict.fromkeys(
        ("batch_norm", "batch_norm1d", "batch_norm2d", "batch_norm3d"),
        lambda x, weight, bias, mean, variance, eps: functional.batch_norm(
            x, mean, variance, weight, bias, eps=eps
        ),
    ),
}
WITH_WEIGHTS = ("linear", "conv1d", "conv2d", "conv3d")
RECURRENT: dict[str, Callable[..., Any]] = {"quantized_lstm": torch.lstm, "quantized_gru": torch.gru}


class FloatTwin(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.used = False
        """Whether the model has called a quantised operation."""
        self._range = torch.iinfo(torch.uint8)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        library, _, name = getattr(func, "_qualified_op_name", getattr(func, "_name", "")).rpartition("::")
        name = (name or getattr(func, "__name__", "")).partition(".")[0]
        if name == "__get__" and func.__self__.__name__ == "is_quantized":  # some layers insist on it
            return self.used
        if name == "dequantize" and not args[0].is_quantized:
            return args[0]
        if name == "quantize_per_tensor" and args[0].requires_grad:
            self.used = True
            return _whole_numbers(*args[:5]) if library else self._quantised(*args, **kwargs)
        if name == "dequantize_per_tensor" and args[0].requires_grad:
            return (args[0] - args[2]) * args[1]
        if name in WITH_WEIGHTS and len(args) > 1 and hasattr(args[1], "__tensor_flatten__"):  # torchao's
            self.used = True
            return func(args[0], args[1].dequantize(), *args[2:], **kwargs)
        if name in RECURRENT:
            self.used = True
            return _recurrent(RECURRENT[name], args)
        if library == "quantized" and not name.endswith("pack") and "unpack" not in name:
            self.used = True
            return self._operation(name, [*args, *kwargs.values()])
        return func(*args, **kwargs)

    def _quantised(self, values: Tensor, scale: Any, zero_point: Any, dtype: torch.dtype) -> Tensor:
        self._range = torch.iinfo(dtype)
        return self._requantised(values, scale, zero_point)

    def _operation(self, name: str, args: list[Any]) -> Tensor:
        words = name.split("_")
        base = "_".join(word for word in words if word not in ("dynamic", "fp16", "scalar"))
        fused = base.endswith("_relu") and base != "leaky_relu"
        base = base.removesuffix("_relu") if fused else base
        if base == "relu6":
            return functional.relu6(args[0])
        if base == "elu":
            return self._requantised(functional.elu(args[0], *args[3:4]), args[1], args[2])
        if base == "dropout":
            return args[0]
        exact = "dynamic" in words or "scalar" in words
        if base == "linear" or base.startswith("conv"):
            output = _with_weights(base, args[0], args[1], "fp16" in words)
        else:
            output = PLAIN[base](*(args if exact else args[:-2]))
        output = output.relu() if fused else output
        return output if exact else self._requantised(output, *args[-2:])

    def _requantised(self, values: Tensor, scale: Any, zero_point: Any) -> Tensor:
        return _rounded(values, float(scale), int(zero_point), self._range.min, self._range.max)


def _whole_numbers(values: Tensor, scale: Any, zero_point: Any, low: int, high: int) -> Tensor:
    """An exported program keeps them in an ordinary tensor, and dequantises that itself."""
    return _rounded(values, scale, zero_point, low, high) / scale + zero_point


def _rounded(values: Tensor, scale: Any, zero_point: Any, low: int, high: int) -> Tensor:
    """The clamp keeps its own gradient: with a zero point at `low`, it is the layer's ReLU."""
    clamped = values.clamp((low - zero_point) * scale, (high - zero_point) * scale)
    with torch._C.DisableTorchFunction():  # this rounding is not one of the model's obstacles
        return attach((clamped.detach() / scale).round() * scale, clamped)


def _with_weights(name: str, batch: Tensor, packed: Any, half: bool) -> Tensor:
    if name == "linear":
        weight, bias = (
            torch.ops.quantized.linear_unpack_fp16 if half else torch.ops.quantized.linear_unpack
        )(packed)
        return functional.linear(batch, weight.dequantize(), bias)
    weight, bias = packed.unpack()
    settings = {"stride": packed.stride(), "padding": packed.padding(), "dilation": packed.dilation()}
    if packed.transpose():
        settings["output_padding"] = packed.output_padding()
    if name.endswith("1d"):  # packed as two-dimensional, with a height of one
        weight, settings = weight.dequantize().squeeze(2), {key: value[1:] for key, value in settings.items()}
    return getattr(functional, name)(batch, weight.dequantize(), bias, groups=packed.groups(), **settings)


def _recurrent(plain: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Only a cell's pickled state gives its weights back."""
    place = 2 if isinstance(args[3], bool) else 3  # a packed sequence brings its batch sizes
    weights = []
    for cell in args[place]:
        layers = [packed.__getstate__()[0] for packed in cell.__getstate__()[0][4]]
        weights += [weight.dequantize() for weight, _ in layers] + [bias for _, bias in layers]
    return plain(*args[:place], weights, *args[place + 1 :])
