import json
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest
from open_inference.grpc import protocol as oip
from open_inference.grpc.service import GRPCInferenceServiceStub

from tests.photos import write_photos
from tests.streams import WIDTH, blobs

CLIENTS = Path(__file__).parents[2] / ".tools/clients/bin/python"
ROW = blobs(["dog"], 1, seed=1)[0]


@pytest.fixture
def service(channel):
    return GRPCInferenceServiceStub(channel)


def request(model, raw=None, **tensor):
    tensor = {"name": "input", "datatype": "FP32", "shape": [1, WIDTH]} | tensor
    contents = [] if raw is None else [raw]
    return oip.ModelInferRequest(model_name=model, inputs=[tensor], raw_input_contents=contents)


@pytest.mark.skipif(not CLIENTS.exists(), reason="`make test` installs the clients")
def test_tritons_client_agrees_with_ours_installed_alone(daemon, connect, tmp_path):
    script, models = Path(__file__).with_name("other_clients.py"), [connect() for _ in range(3)]
    photos = write_photos(tmp_path, ["a", "b"], 2)
    command = [CLIENTS, "-I", script, daemon.address, photos, *(each.model for each in models)]
    report = json.loads(subprocess.check_output(command))
    assert not report["has_torch"]
    assert [len(set(each["ours"][0])) for each in report["results"]] == [3, 3, 2]
    for result in report["results"]:
        assert result["ready"]
        assert result["theirs"] == result["ours"]


def test_typed_contents_and_chosen_outputs(service, taught):
    query = request(taught.model, contents={"fp32_contents": ROW.ravel()})
    query.id = "17"
    query.outputs.add(name="label")
    reply = service.ModelInfer(query)
    assert (reply.id, reply.raw_output_contents) == ("17", [b"\3\0\0\0dog"])


def test_metadata_describes_the_input(service, taught, connect):
    def inputs(client):
        reply = service.ModelMetadata(oip.ModelMetadataRequest(name=client.model))
        return [(each.name, list(each.shape)) for each in reply.inputs]

    assert inputs(taught) == [("input", [-1, WIDTH])]
    (table := connect()).learn([{"a": 1, "b": "red"}], ["x"])
    assert inputs(table) == [("a", [-1]), ("b", [-1])]
    with pytest.raises(grpc.RpcError, match="send each by its name"):
        service.ModelInfer(request(table.model, bytes(8), shape=[1, 2]))


def test_a_model_is_ready_once_it_has_a_label(service, client):
    question = oip.ModelReadyRequest(name=client.model)
    assert not service.ModelReady(question).ready
    client.create_model()
    assert not service.ModelReady(question).ready
    client.learn(ROW, ["dog"])
    assert service.ModelReady(question).ready


@pytest.mark.parametrize(
    ("raw", "tensor", "code", "cause"),
    [
        (bytes(5), {}, "INVALID_ARGUMENT", "does not hold the 8 FP32 values"),
        (None, {}, "INVALID_ARGUMENT", "does not hold the 8 FP32 values"),
        (bytes(8), {"shape": [1, 2]}, "INVALID_ARGUMENT", "width 8, not of width 2"),
        (bytes(32), {"shape": [-1, 8]}, "INVALID_ARGUMENT", "none of them empty"),
        (bytes(32), {"datatype": "BF16"}, "INVALID_ARGUMENT", "datatypes"),
        (b"\xff\0\0\0", {"datatype": "BYTES", "shape": [1]}, "INVALID_ARGUMENT", "does not hold"),
        (np.full(8, np.nan, "f4").tobytes(), {}, "INVALID_ARGUMENT", "row 0 holds NaN"),
        (b"", {"shape": [2**40, 8]}, "RESOURCE_EXHAUSTED", "the limit is 65536 rows"),
    ],
)
def test_a_malformed_input_is_refused(service, taught, raw, tensor, code, cause):
    with pytest.raises(grpc.RpcError, match=cause) as caught:
        service.ModelInfer(request(taught.model, raw, **tensor))
    assert caught.value.code().name == code
