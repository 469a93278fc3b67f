"""Photos of coloured shapes, of mixed sizes and formats, and too small to need a download."""

import numpy as np
from PIL import Image, ImageDraw


def write_photos(folder, labels, count, seed=0):
    """One folder for each label, whose colour depends on its text alone."""
    rng = np.random.default_rng(seed)
    for label in labels:
        (folder / label).mkdir(parents=True, exist_ok=True)
        colour = tuple(np.random.default_rng(list(label.encode())).integers(0, 256, 3).tolist())
        for number in range(count):
            width, height = rng.integers(40, 65, 2).tolist()
            image = Image.fromarray(rng.integers(100, 130, (height, width, 3), np.uint8))
            ImageDraw.Draw(image).ellipse((8, 8, width - 8, height - 8), colour)
            image.save(folder / label / f"{seed}-{number}{['.JPG', '.png', '.bmp'][number % 3]}")
    return folder
