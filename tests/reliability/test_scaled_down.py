"""Short runs of the long checks that no other test runs."""

import pytest
from click.testing import CliRunner

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from tests.reliability import kafka, restart, served_histories, soak
from tests.streams import SMALL_OPTIONS, blobs

STEADY = soak.Usage(900, 40, 3, 3, 12, 6)


def test_the_soak_and_then_a_restart(tmp_path):
    with DaemonProcess("--data-dir", tmp_path, *SMALL_OPTIONS, *soak.OPTIONS) as daemon:
        report, usage = soak.run(daemon, tmp_path, seconds=1, rate=2, measurements=4)
        assert report.passed, report
        assert report.predicted and report.rebuilds and usage

        with Client(daemon.address, "soak") as soaked:
            soaked.delete_model()
        with Client(daemon.address) as client:
            queries, _ = blobs([0, 1], 20, seed=9)
            stream = (blobs([0, 1], 10, seed) for seed in range(3))
            restart.time_learning(client, stream, queries[:1])
            assert restart.time_restart(daemon, daemon.kill, client, queries).agreement == 1


@pytest.mark.parametrize("growing", soak.Usage._fields)
def test_the_soak_notices_whatever_grows(growing):
    assert soak.is_flat([STEADY] * 40)
    values = (getattr(STEADY, growing) * (1 + step / 200) for step in range(40))
    assert not soak.is_flat([STEADY._replace(**{growing: value}) for value in values])


def test_a_soak_that_would_end_while_the_model_grows_is_refused():
    result = CliRunner().invoke(soak.main, ["--minutes", "6", "--rate", "2"])
    assert result.exit_code == 2 and "--minutes 12.5" in result.output


def test_served_histories_outlive_a_kill_and_a_restore():
    group = served_histories.run(range(2), steps=3, kills=1)
    assert not group.failures
    assert group.events["kills"] == group.events["restores"] == 1


def test_a_topic_is_timed_beside_a_file(daemon):
    ((from_file, from_topic),) = kafka.rates(daemon, rows=40, rounds=1)
    assert min(*from_file, *from_topic) > 0
