"""Texts, photos in tables and mixed rows, through the command and a real daemon."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.photos import write_photos
from tests.texts import tickets, write_texts


@pytest.fixture(autouse=True)
def model(client):
    client.create_model(text_stem="ngrams", stem="pixels")


def accuracy(run, path, **options):
    return json.loads(run("evaluate", path, "--json", **options).stdout)["accuracy"]


def test_tickets_are_learned_as_texts_from_a_table_or_a_folder(run, client, tmp_path):
    first = tickets(40, labels=("billing", "login")).to_csv(index=False)
    assert "'text' is read as text" in run("learn", "-", input=first).stderr
    run("learn", write_texts(tmp_path / "more", tickets(12, seed=1, labels=("shipping",))))
    assert client.status().inputs == {"input": "text"}
    assert client.predict(["where is my parcel? it is late"]).labels == ["shipping"]
    assert accuracy(run, "-", input=tickets(30, seed=2).assign(plan="pro").to_csv()) > 0.9


def test_a_table_of_paths_teaches_photos(run, client, tmp_path):
    files = sorted(write_photos(tmp_path / "img", ["bolt", "nut"], 4).glob("*/*"))
    rows = [(file.relative_to(tmp_path), file.parent.name) for file in files]
    pd.DataFrame(rows, columns=["image", "label"]).to_csv(tmp_path / "a.csv", index=False)
    assert "'image' is read as photos" in run("learn", tmp_path / "a.csv").stderr
    assert accuracy(run, write_photos(tmp_path / "new", ["bolt", "nut"], 3, seed=1)) == 1


def test_rows_mix_every_kind_and_any_may_be_missing(run, client, tmp_path):
    def table(name, seed):
        frame, rng = tickets(60, seed), np.random.default_rng(seed)
        folder = write_photos(tmp_path / name, set(frame.label), 1, seed)
        inputs = frame[["text"]].assign(
            picture=[str(next((folder / label).iterdir())) for label in frame.label],
            vector=(rng.normal(size=(60, 6)) + 3 * np.eye(6)[np.arange(60) % 3]).tolist(),
            opened=pd.date_range("2024-01-01", periods=60),
            price=rng.normal(size=60),
            plan=rng.choice(["free", "pro"], 60),
        )
        gappy = inputs.mask(rng.random(inputs.shape) < 0.2).assign(label=frame.label)
        gappy.to_csv(tmp_path / f"{name}.csv", index=False)
        return tmp_path / f"{name}.csv"

    run("learn", table("train", 0))
    assert client.status().inputs == {
        "text": "text",
        "picture": "photo",
        "vector": "embedding",
        "opened": "date",
        "price": "number",
        "plan": "category",
    }
    assert accuracy(run, table("test", 1)) > 0.8


def test_learn_says_when_the_model_finds_a_text_column_by_itself(run):
    table = tickets(40).assign(plan="pro").to_csv(index=False)
    assert (
        "chosen to read 'text' as text" in run("learn", "-", "--mixed", "text", input=table).stderr
    )
