"""How replicas are placed on GPUs. Ray is only told that it has one, so none is needed."""

import os
import subprocess
import sys
import tempfile

import pytest

from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.on_ray.config import ReplicaConfig
from sedem_stream.service.errors import CannotStart

PLACE_REPLICAS = """
import os

from sedem_stream.on_ray.local import local_environment, start_local
from sedem_stream.on_ray.config import ReplicaConfig
from sedem_stream.service.listening import Address

config = ReplicaConfig("unused", None, device="cuda", replicas=(3, 32))
os.environ.update(local_environment(Address("127.0.0.1", 0), config.limits))
import ray

start_local(cpus=3, metrics_port=0)

@ray.remote(**config.actor_options(ray.cluster_resources()["GPU"]))
class StandIn:
    def gpus(self):
        return ray.get_runtime_context().get_accelerator_ids()["GPU"]

replicas = [StandIn.remote() for _ in range(3)]
print(ray.get([each.gpus.remote() for each in replicas], timeout=120))
"""


@pytest.fixture
def ray_folder(monkeypatch):
    # Ray's socket paths would not fit under pytest's folder.
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        yield


@pytest.mark.parametrize(
    ("device", "fewest", "gpus", "share"),
    [
        ("cuda", 2, 1, 0.5),
        ("cuda", 3, 2, 0.5),
        ("cuda", 2, 2, 1),
        ("cuda", 2, 8, 1),
        ("cuda", 2, 0, 1),
        ("auto", 2, 1, 0),
    ],
)
def test_replicas_share_gpus_only_if_there_are_too_few(device, fewest, gpus, share):
    config = ReplicaConfig("unused", None, device=device, replicas=(fewest, 32))
    assert config.actor_options(gpus)["num_gpus"] == share


def test_ray_places_three_replicas_on_one_gpu(ray_folder):
    one_gpu = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "0"}
    command = [sys.executable, "-c", PLACE_REPLICAS]
    result = subprocess.run(command, env=one_gpu, capture_output=True, text=True)
    assert str([["0"]] * 3) in result.stdout, result.stderr


def test_a_private_ray_with_no_gpu_is_refused(ray_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(CannotStart, match="device cuda is missing: Ray finds no GPU here"):
        DaemonProcess("--follow", tmp_path, "--ray", "--device", "cuda").start()
