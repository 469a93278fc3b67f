"""Dynamic int8 quantisation of an image network's graph.

Weights get a scale for each output. A layer's input is scaled by its own range as it comes, so
nothing is calibrated, and a pass must hold one image only. ONNX Runtime's own integer convolution
is slower than its float one, so a convolution becomes a product with its input's patches (im2col).

Stored models depend on this arithmetic. Another scheme needs another name.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

# A convolution over fewer channels, such as the one that reads the pixels, gains nothing.
MIN_CHANNELS = 16
# ONNX's Slice takes this as the end of an axis.
_END_OF_AXIS = np.iinfo(np.int64).max


def quantise(graph: onnx.GraphProto, *, signed: bool) -> None:
    """Rewrite the graph in place. Storing the weights `signed` changes the speed, and no result."""
    constants = {each.name: each for each in graph.initializer}
    builder = _GraphBuilder(signed)
    for node in graph.node:
        weights = constants.get(node.input[1]) if len(node.input) > 1 else None
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if weights and node.op_type == "MatMul" and len(weights.dims) == 2:
            builder.product(builder.quantise(node.input[0]), numpy_helper.to_array(weights))
        elif weights and node.op_type == "Conv" and _is_dense(weights, options):
            builder.convolution(node, numpy_helper.to_array(weights), options)
        else:
            builder.nodes.append(node)
        builder.nodes[-1].output[0] = node.output[0]

    still_read = {name for node in builder.nodes for name in node.input}
    kept = [each for each in graph.initializer if each.name in still_read] + builder.constants
    graph.CopyFrom(helper.make_graph(builder.nodes, graph.name, graph.input, graph.output, kept))


def _is_dense(weights: onnx.TensorProto, options: dict[str, Any]) -> bool:
    """Say whether a convolution is an ordinary 2D one, over enough channels."""
    if len(weights.dims) != 4 or options.get("group") != 1 or "pads" not in options:
        return False
    return weights.dims[1] >= MIN_CHANNELS


class _Quantised(NamedTuple):
    """The names of a tensor's bytes, of their scale, and of the byte that stands for zero."""

    values: str
    scale: str
    zero_point: str


class _GraphBuilder:
    """Each method appends nodes. Tensors are passed and returned by their names in the graph."""

    def __init__(self, signed: bool) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._zero_point = np.int8(0) if signed else np.uint8(128)

    def quantise(self, floats: str) -> _Quantised:
        values = self._add("DynamicQuantizeLinear", floats)
        quantised = _Quantised(values, f"{values}_scale", f"{values}_zero")
        self.nodes[-1].output.extend([quantised.scale, quantised.zero_point])
        return quantised

    def product(self, inputs: _Quantised, weights: NDArray[Any]) -> str:
        """Multiply by `[inputs, outputs]` weights. The runtime fuses these nodes into one."""
        scales = np.abs(weights).max(0).clip(1e-20) / 127
        integers = (np.rint(weights / scales) + self._zero_point).astype(self._zero_point.dtype)
        sums = self._add(
            "MatMulInteger", inputs.values, integers, inputs.zero_point, self._zero_point
        )
        floats = self._add("Cast", sums, to=onnx.TensorProto.FLOAT)
        return self._add("Mul", floats, self._add("Mul", inputs.scale, scales))

    def convolution(self, node: NodeProto, weights: NDArray[Any], options: dict[str, Any]) -> str:
        """Convolve with the channels last. The runtime drops the transposes between two layers."""
        images, _, *bias = node.input
        inputs = self.quantise(self._add("Transpose", images, perm=[0, 2, 3, 1]))
        padded = self._add("Pad", inputs.values, options["pads"], inputs.zero_point, [1, 2])

        kernel_size = np.array(weights.shape[2:])
        shifted = []
        for offset in product(*map(range, kernel_size)):
            starts = np.multiply(offset, options["dilations"])
            margins = (kernel_size - 1) * options["dilations"] - starts
            ends = np.where(margins, -margins, _END_OF_AXIS)
            shifted.append(self._add("Slice", padded, starts, ends, [1, 2], options["strides"]))
        patches = inputs._replace(values=self._add("Concat", *shifted, axis=3))

        matrix = weights.transpose(2, 3, 1, 0).reshape(-1, len(weights))
        maps = self.product(patches, matrix)
        if bias:
            maps = self._add("Add", maps, *bias)
        return self._add("Transpose", maps, perm=[0, 3, 1, 2])

    def _add(self, operator: str, *inputs: Any, **options: Any) -> str:
        """Append a node. An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"int8_value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **options))
        return output

    def _constant(self, value: Any) -> str:
        name = f"int8_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
