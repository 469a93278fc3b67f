"""Run in the clients' own environment: teach with `sedem_client`, and ask with it and Triton's."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton

from sedem_client import Client

address, photo_folder, *models = sys.argv[1:]
server = triton.InferenceServerClient(address)


def compare(model, x, labels, inputs):
    with Client(address, model) as client:
        client.learn(x, labels)
        ours = client.predict(x)
    tensors = [
        triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array)
        for name, datatype, array in inputs
    ]
    theirs = server.infer(model, tensors)
    return {
        "ready": server.is_server_ready() and server.is_model_ready(model),
        "ours": [list(map(str, ours.labels)), ours.confidences.tolist()],
        "theirs": [
            [label.decode() for label in theirs.as_numpy("label")],
            theirs.as_numpy("confidence").tolist(),
        ],
    }


labels = ["naïve", 7, "007"] * 30
vectors = (np.random.default_rng(0).normal(size=(90, 3)) + np.tile(np.eye(3), (30, 1))).astype("f4")
sizes, colours = vectors[:, 0].astype(float), np.array(["red", "green"] * 45, object)
rows = [{"size": size, "colour": colour} for size, colour in zip(sizes, colours, strict=True)]
paths = sorted(Path(photo_folder).glob("*/*"))
photos = [path.read_bytes() for path in paths]
cases = [
    (vectors, labels, [("input", "FP32", vectors)]),
    (rows, labels, [("size", "FP64", sizes[:, None]), ("colour", "BYTES", colours)]),
    (photos, [path.parent.name for path in paths], [("x", "BYTES", np.array(photos, object))]),
]
results = [compare(model, *case) for model, case in zip(models, cases, strict=True)]
print(json.dumps({"has_torch": bool(find_spec("torch")), "results": results}))
