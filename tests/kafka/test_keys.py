"""Keys group samples, and name them only where the topic or the user says so."""

import pytest

from sedem_client import SedemError
from sedem_stream.ingest.kafka.cluster import Cluster
from tests.reliability.kafka import table
from tests.reliability.ledger import found_in
from tests.streams import blobs

COMPACTED = {"cleanup.policy": "compact,delete", "delete.retention.ms": "86400000"}


def held(client):
    return {each.id: each.label for each in client.samples(1000)}


@pytest.mark.parametrize("has_ids", [True, False])
def test_customers_keep_all_their_samples_until_their_tombstones(
    kafka, client, learn_here, data_dir, has_ids
):
    rows = [row | {"id": f"event-{n}x"} if has_ids else row for n, row in enumerate(table(120))]
    kafka.produce("rows", [(f"customer-{n % 4}", row) for n, row in enumerate(rows)])
    kafka.produce("rows", [("customer-2", {"label": "latest"})])
    learn_here()
    assert len(held(client)) == 120
    (corrected,) = client.samples(label="latest", inputs=True)
    assert (corrected.input["serial"], corrected.source) == (rows[118]["serial"], "rows")

    kafka.produce("rows", [("customer-3", None)])
    learn_here()
    client.rebuild()
    kept = {each.input["serial"] for each in client.samples(1000, inputs=True)}
    assert kept == {row["serial"] for n, row in enumerate(rows) if n % 4 != 3}
    assert not found_in(data_dir / "models" / client.model, ["customer-3", "event-7x"])


@pytest.mark.parametrize("who", ["topic", "user"])
def test_a_key_that_is_said_to_name_a_sample_replaces_it(
    kafka, client, learn_here, monkeypatch, who
):
    if who == "topic":
        # The mock cluster cannot describe a topic's settings.
        monkeypatch.setattr(Cluster, "_settings", lambda _: COMPACTED)
    kafka.produce("rows", [(f"k{n % 4}", row | {"label": n}) for n, row in enumerate(table(8))])
    learn_here(key_is_id=who == "user")
    assert held(client) == {"k0": 4, "k1": 5, "k2": 6, "k3": 7}


def test_a_key_is_not_taken_for_another_samples_id(client):
    client.learn(*blobs(["a", "b"], 4), ids=["1", "2", "3", "4"], keys=["2", "1", "1", ""])
    assert client.delete(["1", "4", "9"], False, by_key=True).unknown_ids == ("9",)
    assert held(client).keys() == {"1"}
    with pytest.raises(SedemError, match="2 rows but 1 keys"):
        client.learn(*blobs(["a"], 2), keys=["1"])


def test_deleting_an_id_that_was_a_key_erases_all_under_it(client):
    client.learn(*blobs(["a", "b"], 4), keys=["ann", "ann", "bob", "ann"])
    client.rebuild()
    client.delete(["ann"], wait=False)
    assert held(client).keys() == {"bob"}
