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
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from sedem_stream.features.stems import weights

if TYPE_CHECKING:
    from onnx import ModelProto

Forward = Callable[..., Tensor]

# A graph holds a second copy of the weights, which is not worth it for a network larger than this.
MOST_BYTES = 1 << 30
# The graph's output may differ from torch's by this share of its length.
TOLERANCE, INT8_TOLERANCE = 1e-3, 0.5
OPSET = 20

log = logging.getLogger(__name__)


def converted(name: str, network: nn.Module, examples: Sequence[Sequence[Tensor]]) -> Forward:
    """The network of stem `name` as a graph, or itself wherever that would not do.

    A trace follows one way through the code, so it is made on the first example and must agree with
    the network on the others. Its inputs may vary in size along the axes in which the examples do.
    """
    # The user's own code may branch on values, in ways that no example shows.
    if name.startswith(weights.MODULE) or not examples[0][0].is_cpu:
        return network
    if _is_too_large(network):
        return network
    try:
        with weights.one_at_a_time, torch.inference_mode(False), torch.no_grad():
            # Weights are mapped from their file, which in a user's folder may be overwritten.
            is_lasting = not Path(name).expanduser().exists()
            graph = _started(_traced(network, examples), network.state_dict(), is_lasting)
            if any(weights.differ(graph(*x), network(*x), TOLERANCE) for x in examples[1:]):
                raise ValueError("its graph gives other features")
    except MemoryError:
        raise
    except Exception as error:  # The tracer, the exporter and the runtime each raise their own.
        log.warning("stem %r runs in torch, more slowly: %s", name, weights.reason(error))
        return network
    return graph


def in_int8(name: str, network: nn.Module, example: Tensor) -> Forward:
    """For one image of that shape. Torch would give other features, so it is no fallback."""
    from sedem_stream.features.stems.quantisation import quantise

    with weights.loading(name), weights.one_at_a_time, torch.inference_mode(False), torch.no_grad():
        if _is_too_large(network):
            raise ValueError("it is too large for int8")
        model = _traced(network, [(example,)], folded=True)
        quantise(model.graph, signed=_multiplies_signed_bytes())
        graph = _started(model, {})
        if weights.differ(graph(example), network(example), INT8_TOLERANCE):
            raise ValueError("int8 spoils its features")
    return graph


def _is_too_large(network: nn.Module) -> bool:
    return sum(each.nbytes for each in network.parameters()) > MOST_BYTES


@cache
def _multiplies_signed_bytes() -> bool:
    """By trial. It is twice as fast as with unsigned ones, but overflows on x86 without VNNI."""
    from sedem_stream.features.stems.quantisation import quantise

    layer, ones = nn.utils.skip_init(nn.Linear, 64, 64, bias=False), torch.ones(1, 64, 64)
    nn.init.ones_(layer.weight)
    model = _traced(layer, [(ones,)], folded=True)
    quantise(model.graph, signed=True)
    return not weights.differ(_started(model, {})(ones), layer(ones))


def _traced(
    network: nn.Module, examples: Sequence[Sequence[Tensor]], *, folded: bool = False
) -> "ModelProto":
    """The weights are further inputs, or else `folded` into it, with any batch norm."""
    import onnx

    varying = {
        f"input_{place}": {
            axis: f"size_{axis}"
            for axis, sizes in enumerate(zip(*(each.shape for each in inputs), strict=True))
            if len(set(sizes)) > 1
        }
        for place, inputs in enumerate(zip(*examples, strict=True))
    }
    # On failing it prints the whole trace, by default among a program's output.
    torch._C._jit_set_onnx_log_output_stream("stderr")
    # The newer exporter, `dynamo`, takes several times as long.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tuple(each.clone() for each in examples[0]),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(varying),
            dynamic_axes=varying,
            opset_version=OPSET,
            export_params=folded,
            do_constant_folding=folded,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _onnxruntime() -> ModuleType:
    # Otherwise it reports its use to its makers. It reads this once, as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")


def _started(model: "ModelProto", state: dict[str, Tensor], is_lasting: bool = False) -> Forward:
    """The weights are handed over in memory, since serialising them takes three more copies."""
    import onnx

    onnxruntime, constants = _onnxruntime(), {}
    for each in [each for each in model.graph.input if each.name in state]:
        array = state[each.name].contiguous().numpy()
        constants[each.name] = onnxruntime.OrtValue.ortvalue_from_numpy(array)
        model.graph.input.remove(each)
        model.graph.initializer.add(
            name=each.name,
            data_type=each.type.tensor_type.elem_type,
            dims=array.shape,
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": "memory"}],
        )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would spin on the cores that torch needs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # These would keep the memory of the largest pass, and a plan for each shape.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4  # Errors are raised too.
    options.add_external_initializers(list(constants), list(constants.values()))
    # Otherwise it would copy a vocabulary's embeddings, which are most of a text encoder.
    for table in {node.input[0] for node in model.graph.node if node.op_type == "Gather"}:
        if is_lasting and table in constants:
            options.add_initializer(table, constants[table])
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    session.constants = constants  # It may go on reading some in place.
    # A graph leaves out the inputs that it does not read.
    places = {each.name: int(each.name.removeprefix("input_")) for each in session.get_inputs()}

    def forward(*inputs: Tensor) -> Tensor:
        arrays = {name: inputs[place].numpy() for name, place in places.items()}
        return torch.from_numpy(session.run(None, arrays)[0])

    return forward
