"""What can be known of the manifests without a cluster."""

from pathlib import Path

import kubernetes_validate
import pytest
import ray
import yaml
from ray.serve import Application
from ray.serve.schema import ServeDeploySchema

from sedem_stream.cli.commands.serve import serve
from sedem_stream.errors import InvalidInput
from sedem_stream.on_ray.config import ReplicaConfig
from sedem_stream.on_ray.deployment import SedemReplica, application
from sedem_stream.on_ray.proxy import add_services

MANIFESTS = Path(__file__).parents[2] / "deploy/kubernetes"
SERVICE, WRITER = yaml.safe_load_all((MANIFESTS / "writer.yaml").read_text())
REPLICAS = yaml.safe_load((MANIFESTS / "replicas.yaml").read_text())["spec"]
CLUSTER = REPLICAS["rayClusterConfig"]
RAY_PODS = [group["template"] for group in (CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"])]
SERVE = ServeDeploySchema(**yaml.safe_load(REPLICAS["serveConfigV2"]))
(APPLICATION,) = SERVE.applications
(CONTAINER,) = WRITER["spec"]["template"]["spec"]["containers"]
VARIABLES = {each["name"]: each["value"] for each in CONTAINER["env"]}


@pytest.mark.parametrize(
    "resource",
    [SERVICE, WRITER, *({"apiVersion": "v1", "kind": "Pod", **pod} for pod in RAY_PODS)],
    ids=lambda resource: resource["kind"],
)
def test_it_meets_the_kubernetes_schema(resource):
    named = {"metadata": {"name": "ray"}} | resource
    kubernetes_validate.validate(named, "1.33", strict=True)


def test_the_writer_gets_options_that_exist_and_is_probed_where_it_listens():
    assert VARIABLES.keys() <= {option.envvar for option in serve.params}
    dockerfile = (MANIFESTS.parents[1] / "Dockerfile").read_text()
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert f"SEDEM_LISTEN=0.0.0.0:{CONTAINER[probe]['grpc']['port']}" in dockerfile


def test_the_replicas_follow_the_writer_on_the_ray_that_is_installed():
    assert APPLICATION.args["follow"] == VARIABLES["SEDEM_PUBLISH"]
    assert ray.__version__.rpartition(".")[0] == CLUSTER["rayVersion"].rpartition(".")[0]
    for pod in RAY_PODS:
        (container,) = pod["spec"]["containers"]
        assert {"name": "serve-grpc", "containerPort": SERVE.grpc_options.port} in container[
            "ports"
        ]
        (mount,) = container["volumeMounts"]
        assert Path(APPLICATION.args["token-file"]).parent == Path(mount["mountPath"])


def test_the_serve_config_builds_our_application(tmp_path):
    (tokens := tmp_path / "tokens").write_text("secret")
    assert APPLICATION.import_path == f"{application.__module__}:{application.__name__}"
    assert SERVE.grpc_options.grpc_servicer_functions == [f"{add_services.__module__}.add_services"]
    assert [each.name for each in APPLICATION.deployments] == [SedemReplica.__name__]
    assert isinstance(application(APPLICATION.args | {"token-file": str(tokens)}), Application)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs the argument 'follow'"),
        ({"follow": "here"}, "anyone who can reach the cluster"),
        ({"follow": "here", "allow-anonymous": "false"}, "anyone who can reach the cluster"),
        ({"follow": "here", "publish": "there"}, "no argument 'publish'"),
        ({"follow": "here", "max-checkpoints": 1}, "no argument 'max-checkpoints'"),
        ({"follow": "here", "allow-anonymous": True, "threads": 0}, "'threads' must be a whole"),
        ({"follow": "here", "allow-anonymous": True, "max-streams": "1k"}, "not '1k'"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        ReplicaConfig.of(arguments)
