"""Tickets whose subject shows in their words."""

import numpy as np
import pandas as pd

SUBJECTS = {
    "billing": ["my invoice is wrong", "I was charged twice", "refund my payment"],
    "login": ["my password is refused", "I cannot sign in", "unlock my account"],
    "shipping": ["my parcel is late", "the courier never came", "track my delivery"],
}
GERMAN = {
    "billing": ["meine Rechnung für diesen Monat ist falsch", "die Gebühr wurde doppelt abgebucht"],
    "login": ["mein Passwort wird nicht mehr angenommen", "ich kann mich nicht mehr anmelden"],
    "shipping": [
        "mein Paket ist noch nicht angekommen",
        "die Lieferung verspätet sich schon wieder",
    ],
}
OPENINGS = ["Hello,", "Hi there,", "Good morning;", "Sorry, but", "Once more:"]


def tickets(count, seed=0, labels=tuple(SUBJECTS), subjects=SUBJECTS):
    """A frame of `text` and `label`. No two texts are the same."""
    rng, chosen = np.random.default_rng(seed), [labels[n % len(labels)] for n in range(count)]
    texts = [
        f"{rng.choice(OPENINGS)} {rng.choice(subjects[label])}, says customer {seed}{number:04}"
        for number, label in enumerate(chosen)
    ]
    return pd.DataFrame({"text": texts, "label": chosen})


def write_texts(folder, frame):
    """One folder for each label."""
    for number, row in frame.iterrows():
        (folder / row.label).mkdir(parents=True, exist_ok=True)
        (folder / row.label / f"{number}.txt").write_text(row.text + "\n")
    return folder
