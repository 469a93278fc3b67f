"""Nothing that a release offered may disappear."""

from pathlib import Path

import pytest
import yaml

from tests.released.surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.yaml"))


def missing(released, current):
    for section, names in released.items():
        for name, parts in names.items():
            if name not in current[section]:
                yield f"{section}: {name}"
                continue
            # A flag may gain a variable, and a keyword argument a position.
            kept = {form for each in current[section][name] for form in (each, each.split()[0])}
            yield from (f"{section}: {name}: {each}" for each in parts if each not in kept)


def test_every_released_name_is_still_there():
    assert RELEASES
    current = surface()
    lost = [
        each for file in RELEASES for each in missing(yaml.safe_load(file.read_text()), current)
    ]
    assert not lost, "\n".join(lost)


@pytest.mark.parametrize(
    ("current", "lost"),
    [
        ({"f": ["x 0", "y 1", "z"], "g": []}, []),
        ({"f": ["x 0"]}, ["python: f: y"]),
        ({"f": ["new 0", "x 1", "y"]}, ["python: f: x 0"]),
        ({"g": ["x 0", "y"]}, ["python: f"]),
    ],
    ids=["added", "removed", "moved", "renamed"],
)
def test_only_an_addition_passes(current, lost):
    assert list(missing({"python": {"f": ["x 0", "y"]}}, {"python": current})) == lost
