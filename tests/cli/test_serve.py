"""From flags, variables and a file to a daemon's configuration. No daemon starts here."""

import gc
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from sedem_stream.cli import main
from sedem_stream.cli.commands.serve import serve
from sedem_stream.service import daemon, logs


@pytest.fixture
def configure(monkeypatch, tmp_path):
    """Returns the daemon's Config, or else the command's complaint."""
    configs = []

    async def record(config):
        config.catalogue.settings()
        if config.tls:
            config.tls.credentials()
        configs.append(config)

    monkeypatch.setattr(daemon, "serve", record)
    for module, name in ((logs, "configure_logging"), (signal, "signal"), (gc, "freeze")):
        monkeypatch.setattr(module, name, lambda *_, **__: None)
    monkeypatch.chdir(tmp_path)

    def run(*words, file=None, **variables):
        if file is not None:
            Path("file").write_text(file)
        result = CliRunner().invoke(main, ["serve", *words], env=variables, catch_exceptions=False)
        return configs.pop() if configs else result.stderr

    return run


def test_the_defaults_are_loopback_and_persistent(configure):
    config = configure()
    assert (str(config.listen), str(config.metrics_listen)) == ("127.0.0.1:50051", "127.0.0.1:9464")
    assert config.data_dir == Path("sedem-data")
    assert configure("--ephemeral").data_dir is None


def test_a_folder_to_publish_in_is_made_absolute_and_not_yet_touched(configure, tmp_path):
    config = configure(SEDEM_PUBLISH="out", SEDEM_PUBLISH_INTERVAL="2.5")
    assert (config.publish.url, config.publish_interval) == (str(tmp_path / "out"), 2.5)
    assert not (tmp_path / "out").exists()


def test_a_replica_may_share_its_writers_variables(configure):
    assert configure("--follow", "here", SEDEM_DATA_DIR="/data", SEDEM_PRESET="paper").follow


def test_every_option_is_a_variable():
    assert all(option.envvar == f"SEDEM_{option.name.upper()}" for option in serve.params)


def test_a_flag_beats_a_variable_which_beats_the_file(configure):
    file = """
        max_models = 1
        max-streams = 1
        max-checkpoints = 1
        ephemeral = true
        allow-stem = ["resnet18", "resnet50"]
        [settings]
        seed = 1
        ridge = 0.5
    """
    variables = {"SEDEM_CONFIG": "file", "SEDEM_MAX_MODELS": "2", "SEDEM_MAX_STREAMS": "2"}
    flags = "--max-models", "3", "--set", "seed=3", "--set", "selection=oldest"
    config = configure(*flags, file=file, **variables)
    limits, settings = config.limits, config.catalogue.settings()
    assert (limits.max_models, limits.max_streams, limits.max_checkpoints) == (3, 2, 1)
    assert (settings.seed, settings.ridge, settings.selection) == (3, 0.5, "oldest")
    assert (config.data_dir, config.catalogue.extra_stems) == (None, ("resnet18", "resnet50"))


@pytest.mark.parametrize("address", ["0.0.0.0:50051", "[::]:50051"])
def test_listening_beyond_loopback_needs_tokens_or_a_flag(configure, address):
    assert "--allow-anonymous" in configure("--listen", address)
    assert str(configure("--listen", address, "--allow-anonymous").listen) == address
    assert str(configure("--listen", address, "--token-file", "file", file="t").listen) == address


@pytest.mark.parametrize(
    ("words", "file", "cause"),
    [
        ("--listen 50051", None, "not HOST:PORT"),
        ("--ephemeral --data-dir here", None, "exclude each other"),
        ("--preset best", None, "unknown preset 'best'"),
        ("--set seed", None, "KEY=VALUE"),
        ("--set seed=many", None, "seed must be a whole number"),
        ("--set sed=1", None, "unknown setting 'sed'"),
        ("--config file", "lisen = 1", "'lisen'"),
        ("--config file", "listen: 1", "not valid TOML"),
        ("--config file", "max-models = 1.5", "not a valid integer"),
        ("--publish here --follow there", None, "give one"),
        ("--publish=", None, "is empty"),
        ("--publish s4://bucket", None, "Protocol not known: s4"),
        ("--follow s3://key:secret@bucket", None, "give credentials and options in the env"),
        ("--publish-interval 0", None, "not in the range"),
        ("--publish-interval nan", None, "must be a number"),
        ("--max-waiting-days nan", None, "must be a number"),
        ("--publish-interval 5", None, "--publish-interval does nothing without --publish"),
        ("--follow here --replicas 4", None, "--replicas does nothing without --ray"),
        ("--follow here --data-dir there", None, "--data-dir does nothing on a replica"),
        ("--ray", None, "--ray needs --follow"),
        ("--follow here --ray --replicas 3:2", None, "MIN or MIN:MAX"),
        ("--follow here --ray --replicas 0", None, "MIN or MIN:MAX"),
        ("--follow here --ray --tls-cert file --tls-key file", "", "has no TLS"),
        ("--follow here --ray 127.0.0.1:1", None, "reach the cluster could query every model"),
        ("--tls-cert file", "", "both --tls-cert and --tls-key"),
        ("--tls-cert file --tls-key file", "not PEM", "must be PEM"),
    ],
)
def test_a_mistake_is_named(configure, words, file, cause):
    assert cause in configure(*words.split(), file=file)
