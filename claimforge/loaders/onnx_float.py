"""Rewrites a quantised ONNX graph in floating point, for its gradient.

A quantised activation is replaced by the real value that it stands for, clipped to its range and not rounded.
The three forms that onnxruntime writes are covered: QDQ pairs, QLinear operators and dynamic quantisation.
"""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

# Their inputs are (values, scale, zero point) for each operand, and then the output's scale and zero point.
OPERANDS = {
    "QLinearMatMul": 2,
    "QLinearAdd": 2,
    "QLinearMul": 2,
    "QLinearSigmoid": 1,
    "QLinearLeakyRelu": 1,
    "QLinearSoftmax": 1,
    "QLinearAveragePool": 1,
    "QLinearGlobalAveragePool": 1,
}
QUANTISED = {
    *OPERANDS,
    *("QLinearConv", "QLinearConcat", "QGemm", "QuantizeLinear", "DequantizeLinear"),
    *("DynamicQuantizeLinear", "MatMulInteger", "ConvInteger"),
}


def is_quantised(proto: Any) -> bool:
    return any(node.op_type in QUANTISED for node in proto.graph.node)


def to_float(proto: Any) -> None:
    """In place."""
    graph, rewriter = proto.graph, _Rewriter(proto.graph)
    for node in graph.node:
        rewriter.rewrite(node)
    used = {name for node in rewriter.nodes for name in node.input}
    nodes = [type(node).FromString(node.SerializeToString()) for node in rewriter.nodes]
    inputs = [each for each in graph.input if each.name not in rewriter.constants]
    for field in ("node", "initializer", "value_info", "input"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.input.extend(inputs)
    graph.initializer.extend(
        numpy_helper.from_array(values, name) for name, values in rewriter.constants.items() if name in used
    )


class _Rewriter:
    def __init__(self, graph: Any) -> None:
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.nodes: list[Any] = []

    def rewrite(self, node: Any) -> None:
        kind, output = node.op_type, node.output[0]
        inputs = [*node.input, *[""] * 9]  # an optional input may be left out
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if kind == "Constant" and "value" in settings:
            self.constants[output] = numpy_helper.to_array(settings["value"])
        elif kind in ("Identity", "Cast") and inputs[0] in self.constants:
            values = self.constants[inputs[0]]
            dtype = helper.tensor_dtype_to_np_dtype(settings["to"]) if kind == "Cast" else values.dtype
            self.constants[output] = values.astype(dtype)
        elif kind not in QUANTISED:
            self.nodes.append(node)
        elif kind in ("QuantizeLinear", "DequantizeLinear") and inputs[0] in self.constants:
            # Float weights that are quantised in the graph stay as they are.
            self.constants[output] = self.constants[self._real(inputs[:3], axis=settings.get("axis", 1))]
        elif kind == "QuantizeLinear":
            self._clip(inputs[0], output, *inputs[1:3])
        elif kind in ("DequantizeLinear", "DynamicQuantizeLinear"):
            self.nodes.append(helper.make_node("Identity", inputs[:1], [output]))
            self.constants |= dict(zip(node.output[1:], np.array([[1], [0]], np.float32), strict=False))
        elif kind in ("MatMulInteger", "ConvInteger"):
            weights = self._real([inputs[1], "", inputs[3]], axis=0 if kind == "ConvInteger" else -1)
            self.nodes.append(
                helper.make_node(kind.removesuffix("Integer"), [inputs[0], weights], [output], **settings)
            )
        else:
            self._operator(node, inputs, settings)

    def _operator(self, node: Any, inputs: list[str], settings: dict[str, Any]) -> None:
        kind, output = node.op_type, node.output[0]
        if kind == "QLinearConcat":
            operands, scale = (
                [self._real(inputs[i : i + 3]) for i in range(2, len(node.input), 3)],
                inputs[:2],
            )
        elif kind in ("QLinearConv", "QGemm"):
            bias, scale = (inputs[8], inputs[6:8]) if kind == "QLinearConv" else (inputs[6], inputs[7:9])
            axis = 0 if kind == "QLinearConv" or settings.get("transB") else 1
            operands = [self._real(inputs[:3]), self._real(inputs[3:6], axis=axis)]
            if bias:
                unit = self.constants[inputs[1]] * self.constants[inputs[4]] * settings.get("alpha", 1)
                operands.append(self._constant(f"{output} bias", self.constants[bias] * unit))
        else:
            end = 3 * OPERANDS[kind]
            operands, scale = (
                [self._real(inputs[i : i + 3]) for i in range(0, end, 3)],
                inputs[end : end + 2],
            )
        settings = {name: value for name, value in settings.items() if name not in ("opset", "channels_last")}
        plain = "Gemm" if kind == "QGemm" else kind.removeprefix("QLinear")
        self.nodes.append(
            helper.make_node(plain, operands, [f"{output} unclipped" if scale[0] else output], **settings)
        )
        if scale[0]:
            self._clip(f"{output} unclipped", output, *scale)

    def _real(self, operand: list[str], axis: int = -1) -> str:
        """The name of an operand's real value, from those of its values, scale and zero point."""
        name, scale, zero_point = operand
        values = self.constants.get(name)
        if values is None or values.dtype.kind == "f":
            return name

        def along_axis(part: str, default: int) -> np.ndarray:
            found = self.constants[part].astype(np.float32) if part else np.array(default)
            return (
                found.reshape(-1, *[1] * (values.ndim - 1 - axis % values.ndim))
                if found.size > 1
                else found.reshape(())
            )

        real = (values.astype(np.float32) - along_axis(zero_point, 0)) * along_axis(scale, 1)
        return self._constant(f"{name} times {scale}", real)

    def _constant(self, name: str, values: Any) -> str:
        self.constants[name] = np.asarray(values, np.float32)
        return name

    def _clip(self, source: str, output: str, scale: str, zero_point: str) -> None:
        """With a zero point at the end of the range, this is the layer's ReLU."""
        zero = self.constants[zero_point] if zero_point else np.array(0, np.uint8)
        limits, step = np.iinfo(zero.dtype), float(self.constants[scale].max())
        ends = [
            self._constant(f"{output} to {end}", (end - int(zero.flat[0])) * step)
            for end in (limits.min, limits.max)
        ]
        self.nodes.append(helper.make_node("Clip", [source, *ends], [output]))
