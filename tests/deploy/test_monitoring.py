"""The files in deploy/, against a real Prometheus that scrapes a writer, replica and consumer."""

import json
import math
import re
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from sedem_client import Client
from sedem_stream.bench.scraping import read_local
from tests.cascading import ask
from tests.reliability.fleet import eventually
from tests.reliability.mock_kafka import Follower, MockKafka
from tests.streams import blobs, refused

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus/alerts.yml"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/sedem.json").read_text())

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")


def promtool(*words, input=None):
    result = subprocess.run(["promtool", *words], input=input, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


@pytest.fixture
def busy(pair):
    """Each call makes traffic of every kind that a panel shows."""
    client, reading = pair

    def busy():
        client.learn(*blobs(["cat", "dog"], 100))
        client.predict(blobs(["cat", "dog"], 10, seed=1)[0])
        eventually(lambda: reading.predict(blobs(["cat"], 10)[0]))
        with refused("INVALID_ARGUMENT"):
            client.predict([[1.0]])

    client.learn(*blobs(["cat", "dog"], 1500))
    for seed in (2, 3):
        ask(client, *blobs(["cat", "dog"], 200, seed))
    busy()
    return busy


@pytest.fixture
def consumer(pair):
    client, _ = pair
    with MockKafka() as kafka:
        words = "learn", kafka.create("rows"), "--address", client.address, "--model", client.model
        with Follower(*words, "--metrics-listen", "127.0.0.1:0") as follower:
            eventually(lambda: follower.events("following"))
            yield follower


@pytest.fixture
def prometheus(writer, replica, consumer, tmp_path):
    """With the shipped configuration, but for the targets' addresses and a quicker pace."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(RULES)]
    for job, daemon in zip(config["scrape_configs"], (writer, replica, consumer), strict=True):
        job["static_configs"] = [{"targets": [daemon.metrics_address]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    flags = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    with subprocess.Popen(["prometheus", *flags, f"--web.listen-address={address}"]) as process:
        yield f"http://{address}/api/v1"
        process.kill()


def has_data(prometheus, query):
    with suppress(OSError):
        reply = read_local(f"{prometheus}/query?{urlencode({'query': query})}")
        series = json.loads(reply)["data"]["result"]
        return any(math.isfinite(float(each["value"][1])) for each in series)
    return False


def test_the_configuration_and_the_rules_pass_promtool():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/alerts_test.yml")
    tested = re.findall(r"alertname: (\w+)", (DEPLOY / "prometheus/alerts_test.yml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_the_metrics_pass_promtool_and_include_those_of_the_rules(writer, replica, busy, consumer):
    with Client(writer.address, "misfit") as client:
        x, labels = blobs(["a", "b"], 400)
        client.learn_stream([(x, labels), (1000 * x, labels)])
    served = set()
    for process in (writer, replica, consumer):
        page = read_local(process.metrics_url)
        promtool("check", "metrics", input=page.encode())
        served.update(re.findall(r"^\w+", page, re.MULTILINE))
    assert set(re.findall(r"sedem_\w+", RULES.read_text())) <= served


def test_a_rollback_is_no_burst_of_learning_on_the_dashboard(tmp_path):
    (panel,) = (each for each in DASHBOARD["panels"] if each["title"] == "Throughput")
    query = panel["targets"][0]["expr"].replace("$model", "a").replace("$__rate_interval", "2m")
    labels = '{job="sedem", model="a"}'
    history = "9000+600x4 6000+600x4"
    case = {
        "interval": "1m",
        "input_series": [{"series": f"sedem_samples_learned_total{labels}", "values": history}],
        "promql_expr_test": [
            {"expr": query, "eval_time": at, "exp_samples": [{"labels": labels, "value": rate}]}
            for at, rate in (("4m", 10), ("5m", 0), ("9m", 10))
        ],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [case]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_every_panels_query_returns_data(prometheus, pair, busy):
    client, _ = pair
    empty = [
        target["expr"].replace("$model", client.model).replace("$__rate_interval", "1m")
        for panel in DASHBOARD["panels"]
        for target in panel["targets"]
    ]
    (variable,) = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    empty.append(f'{metric}{{{label}="{client.model}"}}')
    deadline = time.monotonic() + 90
    while empty and time.monotonic() < deadline:
        busy()
        time.sleep(0.5)
        empty = [query for query in empty if not has_data(prometheus, query)]
    assert not empty
