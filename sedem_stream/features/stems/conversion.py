"""Running a frozen network through ONNX Runtime, which on a CPU is up to twice as fast as torch.

It lays the weights out once, fuses layers, and never returns to Python between them. The graph is
traced from the loaded network, so nothing more is downloaded, and no compiler is needed.
"""

import io
import logging
import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from sedem_stream.features.stems import weights

if TYPE_CHECKING:
    from onnx import ModelProto

Forward = Callable[..., Tensor]
"""A network's forward pass, in torch or in ONNX Runtime."""
Example = Sequence[Tensor]
"""The arguments of one forward pass."""

# A graph holds a second copy of the weights, which is not worth it for a network larger than this.
MAX_NETWORK_BYTES = 1 << 30
# A graph's output may differ from torch's by this share of its norm. int8 usually changes a tenth.
TOLERANCE = 1e-3
INT8_TOLERANCE = 0.5
OPSET = 20

log = logging.getLogger(__name__)


def to_onnx(name: str, network: nn.Module, examples: Sequence[Example]) -> Forward:
    """Convert the network of stem `name`. Return the network itself where a graph would not do.

    A trace follows one way through the code, so it is made on the first example and must agree with
    the network on the others. Its inputs may vary in size along the axes in which the examples do.
    """
    # The user's own code may branch on values, in ways that no example shows.
    is_users_module = name.startswith(weights.MODULE_PREFIX)
    if is_users_module or not examples[0][0].is_cpu or _is_too_large(network):
        return network
    try:
        with weights.loading_lock, torch.inference_mode(False), torch.no_grad():
            # Weights are mapped from their file, which in a user's folder may be overwritten.
            is_users_folder = Path(name).expanduser().exists()
            model = _trace(network, examples)
            graph = _start(model, network.state_dict(), shares_embeddings=not is_users_folder)
            for example in examples[1:]:
                if weights.differ(graph(*example), network(*example), TOLERANCE):
                    raise ValueError("its graph gives other features")
    except MemoryError:
        raise
    except Exception as error:  # The tracer, the exporter and the runtime each raise their own.
        log.warning("stem %r runs in torch, more slowly: %s", name, weights.summarise(error))
        return network
    return graph


def to_onnx_int8(name: str, network: nn.Module, example: Tensor) -> Forward:
    """Convert and quantise a network, for one image at a time of the example's shape.

    A failure is a refusal, since torch would give other features.
    """
    with weights.loading(name), weights.loading_lock, torch.inference_mode(False), torch.no_grad():
        if _is_too_large(network):
            raise ValueError("it is too large for int8")
        graph = _start_quantised(network, example, signed=_multiplies_signed_bytes())
        if weights.differ(graph(example), network(example), INT8_TOLERANCE):
            raise ValueError("int8 spoils its features")
    return graph


def _is_too_large(network: nn.Module) -> bool:
    return sum(parameter.nbytes for parameter in network.parameters()) > MAX_NETWORK_BYTES


@cache
def _multiplies_signed_bytes() -> bool:
    """Try signed weights. They are twice as fast as unsigned, but overflow on x86 without VNNI."""
    layer = nn.utils.skip_init(nn.Linear, 64, 64, bias=False)
    nn.init.ones_(layer.weight)
    ones = torch.ones(1, 64, 64)
    graph = _start_quantised(layer, ones, signed=True)
    return not weights.differ(graph(ones), layer(ones))


def _start_quantised(network: nn.Module, example: Tensor, *, signed: bool) -> Forward:
    # This imports onnx, which most processes never need.
    from sedem_stream.features.stems.quantisation import quantise

    model = _trace(network, [(example,)], folded=True)
    quantise(model.graph, signed=signed)
    return _start(model, {})


def _trace(
    network: nn.Module, examples: Sequence[Example], *, folded: bool = False
) -> "ModelProto":
    """Export the network. Its weights are further inputs, unless they are `folded` into it."""
    import onnx

    dynamic_axes = {}
    for index, tensors in enumerate(zip(*examples, strict=True)):
        dynamic_axes[f"input_{index}"] = {axis: f"size_{axis}" for axis in _varying_axes(tensors)}
    # On failing, the exporter prints the whole trace, by default among a program's output.
    torch._C._jit_set_onnx_log_output_stream("stderr")
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tuple(tensor.clone() for tensor in examples[0]),
            file,  # type: ignore[arg-type]
            input_names=list(dynamic_axes),
            dynamic_axes=dynamic_axes,
            opset_version=OPSET,
            export_params=folded,
            do_constant_folding=folded,
            dynamo=False,  # The newer exporter takes several times as long.
        )
    return onnx.load_from_string(file.getvalue())


def _varying_axes(tensors: Sequence[Tensor]) -> list[int]:
    axes = range(tensors[0].ndim)
    return [axis for axis in axes if len({tensor.shape[axis] for tensor in tensors}) > 1]


def _start(
    model: "ModelProto", state: dict[str, Tensor], *, shares_embeddings: bool = False
) -> Forward:
    """Start a session, with the weights in `state` as constants of the graph."""
    constants = _bind_weights(model, state)
    options = _session_options()
    options.add_external_initializers(list(constants), list(constants.values()))
    if shares_embeddings:
        # Otherwise it would copy a vocabulary's embeddings, which are most of a text encoder.
        tables = {node.input[0] for node in model.graph.node if node.op_type == "Gather"}
        for table in tables & constants.keys():
            options.add_initializer(table, constants[table])
    session = _onnxruntime().InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    # The session may go on reading some constants in place, so they must live as long as it does.
    session.constants = constants
    # A graph leaves out the inputs that it does not read.
    indices = {each.name: int(each.name.removeprefix("input_")) for each in session.get_inputs()}

    def forward(*inputs: Tensor) -> Tensor:
        arrays = {name: inputs[index].numpy() for name, index in indices.items()}
        return torch.from_numpy(session.run(None, arrays)[0])

    return forward


def _bind_weights(model: "ModelProto", state: dict[str, Tensor]) -> dict[str, Any]:
    """Turn the graph's inputs for weights into external constants, and return their values.

    They are handed over in memory, since serialising them would take three more copies.
    """
    import onnx

    constants = {}
    for weight in [each for each in model.graph.input if each.name in state]:
        array = state[weight.name].contiguous().numpy()
        constants[weight.name] = _onnxruntime().OrtValue.ortvalue_from_numpy(array)
        model.graph.input.remove(weight)
        model.graph.initializer.add(
            name=weight.name,
            data_type=weight.type.tensor_type.elem_type,
            dims=array.shape,
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": "memory"}],
        )
    return constants


def _session_options() -> Any:
    options = _onnxruntime().SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would spin on the cores that torch needs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # These would keep the memory of the largest pass, and a plan for each shape.
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    # Only fatal errors are logged, since the others are raised.
    options.log_severity_level = 4
    return options


def _onnxruntime() -> ModuleType:
    # Otherwise it reports its use to its makers. It reads this once, as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")
