"""The samples and settings from which commit d61498e wrote `data`, `published` and the stem.

That commit's version of this file has the steps. The fixture stands for users' folders, so it is
never made again, and a change that cannot open it needs an upgrade.
"""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
MODELS = {"vectors": "default", "table": "default", "images": "paper"}
SETTINGS = {
    "fourier_features": 32,
    "hidden_units": 8,
    "latents": 2,
    "buffer_capacity": 32,
    "warmup": 32,
    "first_expert_samples": 100,
}


def samples(model, labels, seed):
    """From RandomState, whose streams NumPy promises to keep."""
    x = np.random.RandomState(seed).uniform(0, 0.3, (len(labels), 16))
    x[np.arange(len(labels)), [len(str(label)) for label in labels]] = 1
    if model == "table":
        return [{"peak": f"at {row.argmax()}", "mass": row @ np.arange(16)} for row in x]
    return x.reshape(-1, 4, 4).astype("f") if model == "images" else x[:, :8].astype("f")


QUERY_LABELS = [1, "bb", "ccc", "naïve"] * 3


def photos():
    return np.random.RandomState(0).randint(0, 256, (8, 32, 32, 3)).astype(np.uint8)
