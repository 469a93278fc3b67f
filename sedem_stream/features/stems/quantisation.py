"""Dynamic int8 quantisation of an image network's graph.

Weights get a scale for each output. A layer's input is scaled by its own range as it comes, so
nothing is calibrated, and a pass must hold one image only. ONNX Runtime's own integer convolution
is slower than its float one, so a convolution becomes a product with its input's patches (im2col).

Stored models depend on this arithmetic. Another scheme needs another name.
"""

from itertools import product
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

# A convolution over fewer channels, such as the one that reads the pixels, gains nothing.
LEAST_CHANNELS = 16
_TO_THE_END = np.iinfo(np.int64).max


def quantise(graph: onnx.GraphProto, *, signed: bool) -> None:
    """In place. Whether the weights are stored `signed` changes the speed, and no result."""
    constants = {each.name: each for each in graph.initializer}
    rewritten = _Rewritten(signed)
    for node in graph.node:
        weights = constants.get(node.input[1]) if len(node.input) > 1 else None
        shape = list(weights.dims) if weights else []
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        is_dense = len(shape) == 4 and options.get("group") == 1 and shape[1] >= LEAST_CHANNELS
        if weights and node.op_type == "MatMul" and len(shape) == 2:
            rewritten.product(*rewritten.bytes_of(node.input[0]), numpy_helper.to_array(weights))
        elif weights and node.op_type == "Conv" and is_dense and "pads" in options:
            rewritten.convolution(node, numpy_helper.to_array(weights), options)
        else:
            rewritten.nodes.append(node)
        rewritten.nodes[-1].output[0] = node.output[0]

    read = {name for node in rewritten.nodes for name in node.input}
    kept = [each for each in graph.initializer if each.name in read] + rewritten.constants
    graph.CopyFrom(helper.make_graph(rewritten.nodes, graph.name, graph.input, graph.output, kept))


class _Rewritten:
    """Each method appends nodes, and values go by their names."""

    def __init__(self, signed: bool) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._zero = np.int8(0) if signed else np.uint8(128)

    def bytes_of(self, floats: str) -> tuple[str, str, str]:
        """With their scale, and the byte that stands for zero."""
        values = self._add("DynamicQuantizeLinear", floats)
        self.nodes[-1].output.extend([scale := f"{values}_scale", zero := f"{values}_zero"])
        return values, scale, zero

    def product(self, values: str, scale: str, zero: str, weights: NDArray[Any]) -> str:
        """`weights` are `[inputs, outputs]`. The runtime fuses these nodes into one."""
        steps = np.abs(weights).max(0).clip(1e-20) / 127
        integers = (np.rint(weights / steps) + self._zero).astype(self._zero.dtype)
        sums = self._add("MatMulInteger", values, integers, zero, self._zero)
        floats = self._add("Cast", sums, to=onnx.TensorProto.FLOAT)
        return self._add("Mul", floats, self._add("Mul", scale, steps))

    def convolution(self, node: NodeProto, weights: NDArray[Any], options: dict[str, Any]) -> str:
        """With channels last. The runtime drops the transposes between one and the next."""
        images, _, *bias = node.input
        values, scale, zero = self.bytes_of(self._add("Transpose", images, perm=[0, 2, 3, 1]))
        padded = self._add("Pad", values, options["pads"], zero, [1, 2])
        kernel, shifted = np.array(weights.shape[2:]), []
        for place in product(*map(range, kernel)):
            starts = np.multiply(place, options["dilations"])
            margins = (kernel - 1) * options["dilations"] - starts
            ends = np.where(margins, -margins, _TO_THE_END)
            shifted.append(self._add("Slice", padded, starts, ends, [1, 2], options["strides"]))
        patches = self._add("Concat", *shifted, axis=3)
        matrix = weights.transpose(2, 3, 1, 0).reshape(-1, len(weights))
        maps = self.product(patches, scale, zero, matrix)
        maps = self._add("Add", maps, *bias) if bias else maps
        return self._add("Transpose", maps, perm=[0, 3, 1, 2])

    def _add(self, operator: str, *inputs: Any, **options: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"int8_value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **options))
        return output

    def _constant(self, value: Any) -> str:
        name = f"int8_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
