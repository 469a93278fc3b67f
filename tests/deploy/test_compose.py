"""What can be known of the compose file without a Docker engine."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from sedem_stream.cli.commands.kafka import learn
from sedem_stream.cli.commands.serve import serve

DEPLOY = Path(__file__).parents[2] / "deploy"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def on_the_host(service, path):
    """The file that a container sees at `path`."""
    mounts = (volume.split(":") for volume in read("compose.yaml")["services"][service]["volumes"])
    (found,) = (
        DEPLOY / host / Path(path).relative_to(inside)
        for host, inside, *_ in mounts
        if Path(path).is_relative_to(inside)
    )
    return found


def test_it_meets_the_compose_specification():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    result = subprocess.run([*check, DEPLOY / "compose.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_daemons_get_options_that_exist_and_a_token():
    services = read("compose.yaml")["services"]
    for daemon in (services["sedem"], services["sedem-gpu"]):
        assert daemon["environment"].keys() <= {option.envvar for option in serve.params}
        assert daemon["environment"]["SEDEM_TOKEN_FILE"] == f"/run/secrets/{daemon['secrets'][0]}"
    assert serve.make_context("serve", services["sedem-gpu"]["command"][1:]).params["device"]


def test_prometheus_is_pointed_at_either_daemon():
    services = read("compose.yaml")["services"]
    config = yaml.safe_load(on_the_host("prometheus", "/etc/prometheus/prometheus.yml").read_text())
    host, port = config["scrape_configs"][0]["static_configs"][0]["targets"][0].split(":")
    assert host in services
    assert host in services["sedem-gpu"]["networks"]["default"]["aliases"]
    assert f"SEDEM_METRICS_LISTEN=0.0.0.0:{port}" in (DEPLOY.parent / "Dockerfile").read_text()


def test_the_consumer_is_pointed_at_the_broker_and_is_scraped():
    services = read("compose.yaml")["services"]
    consumer = services["sedem-kafka"]
    assert consumer["environment"].keys() <= {option.envvar for option in learn.params}
    given = learn.make_context("learn", consumer["command"][1:]).params
    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"INSIDE://{given['url'].split('/')[2]}" in listeners
    (target,) = read("prometheus/prometheus.yml")["scrape_configs"][2]["static_configs"]
    assert target["targets"] == [given["metrics_listen"].replace("0.0.0.0", "sedem-kafka")]


def test_grafana_finds_the_dashboard_and_its_data_source():
    (provider,) = read("grafana/provisioning/dashboards/sedem.yaml")["providers"]
    (source,) = read("grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    (file,) = on_the_host("grafana", provider["options"]["path"]).iterdir()
    panels = json.loads(file.read_text())["panels"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}
