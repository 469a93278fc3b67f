"""A table with no ids is taught again after its columns and its rows have both changed."""

import numpy as np
import pandas as pd
import pytest

from sedem_stream.ingest import ReadOptions, open_source
from sedem_stream.ingest.destination import status_if_any
from sedem_stream.ingest.remembered import for_model
from sedem_stream.ingest.upload import Upload, UploadFailed

PARTS = pd.DataFrame({"size": np.arange(24) * 1.5, "label": ["bolt"] * 12 + ["nut"] * 12})
WIDER = PARTS.assign(grams=np.arange(24) % 5, made="2024-01-31")


@pytest.fixture
def learn(client, tmp_path):
    """Teaches a frame as one file, and returns the number of samples that the model then holds."""

    def learn(frame, *, again=False):
        path = tmp_path / "parts.csv"
        frame.to_csv(path, index=False)
        with open_source(path, for_model(ReadOptions("learn"), status_if_any(client))) as source:
            Upload(client, source, path.name, again=again, note=print).run(lambda rows: None)
        return len(client.samples(100))

    return learn


def test_new_columns_and_appended_rows_replace_the_earlier_samples(learn):
    learn(PARTS[:20])
    assert learn(WIDER) == 24


def test_new_columns_and_a_removed_row_are_refused_with_advice_that_works(learn, client):
    learn(PARTS)
    with pytest.raises(UploadFailed, match=r"taught as 'parts.csv', but both its columns and"):
        learn(WIDER.drop(3))
    assert client.status().columns == ("size",)

    client.delete([client.samples(1)[0].id])
    client.undo("parts.csv")
    assert learn(WIDER.drop([3, 23])) == 22
