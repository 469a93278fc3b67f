import pytest
import torch
import torch.nn.functional as F

from sedem_stream.features.stems.filters import FilterBank, FilterPlan
from sedem_stream.features.stems.patches import RECIPES
from sedem_stream.features.stems.pooling import Pooling
from sedem_stream.store.format.codec import Packed

every_recipe = pytest.mark.parametrize("name", RECIPES)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(rows, channels=3, size=(16, 20), seed=0):
    return 255 * torch.rand(rows, channels, *size, generator=seeded(seed))


def stripes(angles, seed):
    """With a random phase, so that the mean image of an angle says nothing."""
    generator, angles = seeded(seed), angles.view(-1, 1, 1, 1)
    along = angles.cos() * torch.arange(16)[:, None] + angles.sin() * torch.arange(16)
    phases = 2 * torch.pi * torch.rand(angles.shape, generator=generator)
    waves = (1.3 * along + phases).sin()
    return 128 + 60 * waves + 15 * torch.randn(waves.shape, generator=generator)


@pytest.mark.parametrize("centred", [True, False])
def test_a_filter_bank_convolves_patches_of_unit_contrast(centred):
    images = noise(40, size=(24, 30))
    bank = FilterBank.fit(images, FilterPlan(48, 3, centred, 0.05, 0.1, 0.5), seeded())

    patches = F.unfold(images, 3).mT
    if centred:
        patches = patches - patches.mean(2, keepdim=True)
    patches = patches / (patches.square().sum(2, keepdim=True) + bank.energy_floor).sqrt()
    expected = (patches @ bank.weights.permute(2, 0, 1, 3).flatten(0, 2) + bank.bias).relu()
    unpooled = bank(images, Pooling(torch.eye(22), torch.eye(28)))
    torch.testing.assert_close(unpooled.flatten(1, 2), expected, atol=1e-4, rtol=0)


@every_recipe
def test_a_rows_features_do_not_depend_on_its_batch(name):
    images = noise(30)
    stem = RECIPES[name].fit(images[:4], seeded())
    alone = torch.cat([stem(image) for image in images.split(1)])
    torch.testing.assert_close(alone, stem(images), atol=1e-5, rtol=0)
    assert images.equal(noise(30))


@every_recipe
def test_a_seed_fixes_the_stem_and_storing_keeps_it(name):
    images = noise(4)
    first, again, other = (RECIPES[name].fit(images, seeded(seed)) for seed in (0, 0, 1))
    assert Packed.of(again).unpack()(images).equal(first(images))
    assert not other(images).allclose(first(images))


@every_recipe
@pytest.mark.parametrize(
    "first",
    [
        torch.zeros(1, 1, 16, 16),
        torch.full((256, 1, 16, 16), 255.0),
        F.pad(torch.ones(1, 1, 1, 1), (0, 15, 0, 15)),
        stripes(torch.zeros(1), seed=0),
    ],
    ids=["one black", "all white", "one faint pixel", "one picture"],
)
def test_a_stem_fitted_on_next_to_nothing_still_tells_shapes_apart(name, first):
    stem = RECIPES[name].fit(first, seeded())
    labels = torch.arange(60) % 6
    known, queries = (stem(stripes(labels * torch.pi / 6, seed)) for seed in (1, 2))
    means = known.view(10, 6, -1).mean(0)
    assert torch.cdist(queries, means).argmin(1).equal(labels)


@every_recipe
def test_plain_images_are_told_apart_by_brightness(name):
    plain = torch.tensor([0.0, 4.0, 250.0]).view(3, 1, 1, 1).expand(3, 3, 16, 20)
    black, dark, light = RECIPES[name].fit(noise(4), seeded())(plain)
    assert 0 < 20 * black.dist(dark) < black.dist(light)


def test_the_mirrored_stem_brings_mirror_images_closer_but_keeps_them_apart():
    images = noise(8)
    mirrored = RECIPES["mirrored"].fit(images, seeded())

    def gap(stem):
        """The distance to an image's mirror image, over that to another image."""
        return stem(images).dist(stem(images.flip(3))) / stem(images).dist(stem(images.roll(1, 0)))

    assert 0.2 < gap(mirrored) / gap(mirrored.stem) < 0.7


@pytest.mark.parametrize(
    ("native", "working"),
    [(None, (32, 32)), ((28, 28), (28, 28)), ((1, 1), (16, 16)), ((8, 4000), (16, 32))],
)
def test_the_working_size_stays_in_range(native, working):
    assert RECIPES["patches"].working_size(native) == working
