"""Data frames and tensors, as people pass them, through a daemon and in process."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import torch
from open_inference.grpc import protocol as oip
from open_inference.grpc.service import GRPCInferenceServiceStub

from sedem_client import SedemError
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from tests.learner.teaching import clusters
from tests.streams import SMALL, accuracy, blobs

REFUSED = SedemError, InvalidInput


@pytest.fixture(params=["daemon", "in process"])
def model(request):
    return request.getfixturevalue("client") if request.param == "daemon" else Sedem(**SMALL)


def frame(width, seed=0):
    x, labels = clusters(["cat", "dog"], 200, seed, width=width)
    return pd.DataFrame(x, columns=[f"c{width - place}" for place in range(width)]), labels


@pytest.mark.parametrize(("width", "kind"), [(4, "table rows"), (130, "vectors")])
def test_a_frame_goes_by_name_and_an_array_in_the_first_frames_order(model, width, kind):
    model.learn(*frame(width))
    queries, labels = frame(width, seed=1)
    assert model.status().input.startswith(kind)
    assert accuracy(model, queries, labels) > 0.95
    expected = model.predict(queries).novelty
    for same in (queries.iloc[:, ::-1], queries.to_numpy(), pd.DataFrame(queries.to_numpy())):
        assert model.predict(same).novelty == pytest.approx(expected, abs=1e-4)
    with pytest.raises(REFUSED, match="unknown column 'other'"):
        model.predict(queries.rename(columns={"c1": "other"}))


def test_a_model_that_began_with_an_array_takes_a_frame_by_position(model):
    rows, labels = frame(4)
    model.learn(rows.to_numpy(), labels)
    model.learn(rows, labels)
    assert accuracy(model, *frame(4, seed=1)) > 0.95


def test_a_model_that_began_with_a_frame_takes_dicts_and_gaps(model):
    model.learn(*frame(4))
    queries, labels = frame(4, seed=1)
    assert accuracy(model, queries.to_dict("records"), labels) > 0.95
    with_gaps, without = queries.assign(c1=np.nan), queries.drop(columns="c1")
    assert model.predict(with_gaps).novelty == pytest.approx(model.predict(without).novelty)


def test_open_inference_sends_such_a_model_one_tensor(client, channel):
    rows, labels = frame(4)
    client.learn(rows, labels)
    request = oip.ModelInferRequest(
        model_name=client.model,
        inputs=[{"name": "input", "datatype": "FP64", "shape": [1, 4]}],
        raw_input_contents=[rows.to_numpy()[:1].tobytes()],
    )
    reply = GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert reply.raw_output_contents[0].endswith(labels[0].encode())


def test_a_frame_may_hold_dates_categories_and_pandas_gaps(model):
    days = [date(2024, 1, 1) + timedelta(int(n)) for n in np.random.default_rng(0).permutation(700)]
    rows = pd.DataFrame({"day": pd.to_datetime(days), "shop": pd.array(["a", pd.NA] * 350)})
    labels = ["weekend" if day.weekday() > 4 else "weekday" for day in days]
    model.learn(rows[:600], pd.DataFrame({"label": labels[:600]}))
    assert accuracy(model, rows[600:], labels[600:]) > 0.9
    assert model.predict([{"day": days[0]}]).labels == labels[:1]
    assert len(model.predict([{"day": None, "shop": "a"}]).labels) == 1


def test_labels_in_several_columns_are_refused(model):
    with pytest.raises(REFUSED, match=r"labels have shape \[2, 2\]"):
        model.learn(np.zeros((2, 3)), pd.DataFrame({"a": [1, 2], "b": [3, 4]}))


@pytest.mark.parametrize("shape", [(8, 1, 1), (1, 8), (1, 1, 8)])
def test_pooled_features_are_vectors(model, shape):
    x, labels = blobs(["cat", "dog"], 100)
    model.learn(x.reshape(-1, *shape), labels)
    assert model.status().input == "vectors of width 8"
    assert accuracy(model, *blobs(["cat", "dog"], 20, seed=1)) == 1


def test_tensors_may_need_gradients_or_be_bfloat16(model):
    x, labels = blobs(["cat", "dog"], 100)
    tensor = torch.tensor(x, requires_grad=True)
    model.learn(tensor, labels)
    assert accuracy(model, tensor.bfloat16(), labels) == accuracy(model, list(tensor), labels) == 1
