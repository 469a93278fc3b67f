"""Texts, photos and rows that are easy to tell apart, and how a person gives and sees each."""

import io

import numpy as np
from PIL import Image, ImageDraw

LABELS = ["cat", "dog", "owl"]


def _source(label):
    return np.random.default_rng(list(str(label).encode()))


class Texts:
    @staticmethod
    def make(label, rng):
        words = ["".join(_source(f"{label}{n}").choice(list("abcdeilmnorst"), 5)) for n in range(8)]
        return " ".join(rng.choice(words, 7))

    @staticmethod
    def give(page, text):
        page.get_by_label("Text", exact=True).fill(text)

    @staticmethod
    def shows(element, text):
        return text in element.inner_text()


class Photos:
    @staticmethod
    def make(label, rng):
        image = Image.fromarray(rng.integers(100, 130, (40, 48, 3), np.uint8))
        colour = tuple(_source(label).integers(0, 256, 3).tolist())
        ImageDraw.Draw(image).ellipse((4, 4, 44, 36), colour)
        image.save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    @staticmethod
    def give(page, photo):
        file = {"name": "photo.png", "mimeType": "image/png", "buffer": photo}
        page.get_by_label("Photo", exact=True).set_input_files(file)

    @staticmethod
    def shows(element, photo):
        """Whether the browser has decoded an image with that colour at its centre."""
        centre = element.locator("img").evaluate(
            """async (image) => {
                await image.decode();
                const pen = new OffscreenCanvas(9, 9).getContext("2d");
                pen.drawImage(image, 0, 0, 9, 9);
                return [...pen.getImageData(4, 4, 1, 1).data.slice(0, 3)];
            }"""
        )
        return np.allclose(centre, Image.open(io.BytesIO(photo)).getpixel((24, 20)), atol=16)


class Rows:
    @staticmethod
    def make(label, rng):
        weight, height = (_source(label).uniform(10, 90, 2) + rng.normal(size=2)).round(2).tolist()
        return {"weight": weight, "height": height, "home": str(rng.choice(["farm", "town"]))}

    @staticmethod
    def give(page, row):
        for column, cell in row.items():
            page.get_by_label(column, exact=True).fill(str(cell))

    @staticmethod
    def shows(element, row):
        names, cells = (element.locator(tag).all_inner_texts() for tag in ("dt", "dd"))
        expected = {name: f"{x:g}" if isinstance(x, float) else x for name, x in row.items()}
        return dict(zip(names, cells, strict=True)) == expected


KINDS = {"text": Texts, "photo": Photos, "table": Rows}


def inputs(kind, labels, seed):
    rng = np.random.default_rng(seed)
    return [kind.make(label, rng) for label in labels]


def teach(client, kind, labels=LABELS, each=20):
    """Returns the inputs by id. An id, such as `cat-4`, starts with its label."""
    labels = labels * each
    ids = [f"{label}-{number}" for number, label in enumerate(labels)]
    client.learn(x := inputs(kind, labels, 0), labels, ids=ids)
    return dict(zip(ids, x, strict=True))


def leave_waiting(client, kind, labels):
    ids = [f"{label}-waiting-{number}" for number, label in enumerate(labels)]
    client.predict(x := inputs(kind, labels, 1), ids=ids)
    return dict(zip(ids, x, strict=True))


def labels_of(client, ids):
    return {sample.id: sample.label for sample in client.samples(1000, ids=list(ids))}
