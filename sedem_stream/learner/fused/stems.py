"""The built-in stems of `learner/stems`. Any other runs as it does on the plain path."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from sedem_stream.learner.device import CPU, Floats, Ids
from sedem_stream.learner.fused.arrays import (
    cached_by_identity,
    require,
    shaped,
)
from sedem_stream.learner.fused.compiler import entry_point, kernel
from sedem_stream.learner.fused.linalg import ZERO, add_product, dot, zero_matrix, zeros
from sedem_stream.learner.stems import fourier
from sedem_stream.learner.stems.cells import BUCKETS
from sedem_stream.learner.stems.encoder import Encoder, FieldEncoder
from sedem_stream.learner.stems.filters import FilterBank
from sedem_stream.learner.stems.images import Resized, resize
from sedem_stream.learner.stems.patches import COLOUR_WEIGHT, PARTS_WEIGHT, ROOT_OFFSET, PatchStem
from sedem_stream.learner.stems.pooling import Pooling
from sedem_stream.learner.stems.scaling import CATEGORY, LARGEST, LINEAR_RANGE, NUMBER
from sedem_stream.learner.stems.wide import LONGEST_ROW, WideStem

# A wider table is left to the plain stem, which bounds the memory for its categories' frequencies.
WIDEST_TABLE = 256


def encode(encoder: Encoder, inputs: dict[str, Tensor]) -> Floats:
    """As `encoder(inputs)`, for an encoder of one field."""
    ((name, field),) = encoder.fields.items()
    stem = _compiled(field)
    return stem(inputs[name], encoder.columns) if stem else encoder(inputs).contiguous().numpy()


class _Standard(NamedTuple):
    centre: Floats
    spread: float


class _Grid(NamedTuple):
    down: Floats
    across: Floats


class _Filters(NamedTuple):
    weights: Floats
    """`[side * side * channels, count]`."""
    bias: Floats
    side: int
    centred: bool
    energy_floor: float


class _Patches(NamedTuple):
    edges: _Filters
    to_map: _Grid
    edge_grid: _Grid
    axes: Floats
    offset: Floats
    parts: _Filters
    part_grid: _Grid
    colour_grid: _Grid


class _Columns(NamedTuple):
    centres: Floats
    scales: Floats
    draws: Floats
    bandwidths: Floats


@cached_by_identity
def _compiled(field: FieldEncoder) -> Callable[[Tensor, int], Floats] | None:
    scaler, width = field.scaler, len(field.centre)
    standard = _Standard(shaped(field.centre, width), float(field.spread))
    match field.stem:
        case _ if field.may_be_missing:
            return None
        case Resized(PatchStem() as stem, size):
            return partial(_encode_images, _patches_of(stem, size, width), standard, size)
        case WideStem(centres, scales):
            centre, scale = (shaped(each, width, dtype=float) for each in (centres, scales))
            return partial(_encode_vectors, centre, scale, standard)
        case fourier.FourierStem() as stem if scaler and len(scaler.columns) <= WIDEST_TABLE:
            count, half = len(scaler.columns), width // 2
            draws, bandwidths = fourier.constants(stem, scaler.columns, CPU)
            columns = _Columns(
                shaped(scaler.centres, count, dtype=float),
                shaped(scaler.scales, count, dtype=float),
                shaped(draws, count, half),
                shaped(bandwidths, width - half),
            )
            return partial(_encode_rows, stem, columns, standard)
    return None


def _patches_of(stem: PatchStem, size: tuple[int, int], width: int) -> _Patches:
    def filters(bank: FilterBank, channels: int) -> _Filters:
        side, count = len(bank.weights), len(bank.bias)
        weights = shaped(bank.weights, side, side, channels, count).reshape(-1, count)
        floor = float(bank.energy_floor)
        return _Filters(weights, shaped(bank.bias, count), side, bool(bank.centred), floor)

    def grid(pooling: Pooling, over: tuple[int, int], side: int = 1) -> _Grid:
        """Over the responses of filters of that `side`."""
        require(min(over) >= side > 0)
        cells, (down, across) = len(pooling.down), (length - side + 1 for length in over)
        return _Grid(shaped(pooling.down, cells, down), shaped(pooling.across, cells, across))

    channels, cells = stem.edges.weights.shape[2], (len(stem.to_map.down),) * 2
    edges, projected = filters(stem.edges, channels), len(stem.to_parts.offset)
    parts = filters(stem.parts, projected)
    grids = stem.edge_grid, stem.part_grid, stem.colour_grid
    depths = len(edges.bias), len(parts.bias), channels
    require(width == sum(len(g.down) ** 2 * depth for g, depth in zip(grids, depths, strict=True)))
    return _Patches(
        edges,
        grid(stem.to_map, size, edges.side),
        grid(stem.edge_grid, cells),
        shaped(stem.to_parts.axes, len(edges.bias), projected),
        shaped(stem.to_parts.offset, projected),
        parts,
        grid(stem.part_grid, cells, parts.side),
        grid(stem.colour_grid, size),
    )


def _encode_images(
    stem: _Patches, standard: _Standard, size: tuple[int, int], pixels: Tensor, _: int
) -> Floats:
    array = (pixels if pixels.shape[2:] == size else resize(pixels.float(), size)).numpy()
    channels = len(stem.edges.weights) // stem.edges.side**2
    images = shaped(array.transpose(0, 2, 3, 1), len(array), *size, channels)
    return _images(stem, standard, images.reshape(len(array), size[0], -1))


def _encode_vectors(
    centres: Floats, scales: Floats, standard: _Standard, vectors: Tensor, _: int
) -> Floats:
    array = shaped(vectors, len(vectors), len(centres), dtype=float)
    return _vectors(centres, scales, standard, array)


def _encode_rows(
    stem: fourier.FourierStem, columns: _Columns, standard: _Standard, values: Tensor, room: int
) -> Floats:
    if (cells := values.numpy()).ndim == 2:
        cells = np.stack([cells, np.full_like(cells, np.nan)], 2)
    cells = shaped(cells, len(cells), len(columns.centres), 2, dtype=float)
    require(room >= 0)
    keys = [key for key in cells[..., CATEGORY].ravel().tolist() if key == key]
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    draws = stem.draws(list(places)).numpy() if places else columns.draws
    return _rows(columns, standard, cells, draws, np.array([places[k] for k in keys], int), room)


@entry_point
def _vectors(centres: Floats, scales: Floats, standard: _Standard, vectors: Floats) -> Floats:
    features, scaled = zero_matrix(len(vectors), len(centres)), np.zeros(len(centres))
    for row in range(len(vectors)):
        squares = 0.0
        for at in range(len(scaled)):
            scaled[at] = min(max((vectors[row, at] - centres[at]) / scales[at], -1e100), 1e100)
            squares += scaled[at] ** 2
        excess = max(np.sqrt(squares / len(scaled)) / LONGEST_ROW, 1.0)
        for at in range(len(scaled)):
            features[row, at] = scaled[at] / excess
        _standardise(standard, features[row])
    return features


@entry_point
def _rows(
    columns: _Columns, standard: _Standard, cells: Floats, draws: Floats, which: Ids, room: int
) -> Floats:
    """`which` has the place in `draws` of each category, cell after cell."""
    half, categories = len(columns.bandwidths), 0
    features = zero_matrix(len(cells), 2 * half + 2 * room)
    for row in range(len(cells)):
        out, numbers, phases = features[row], zeros(cells.shape[1]), zeros(half)
        for column in range(len(numbers)):
            scaled = (cells[row, column, NUMBER] - columns.centres[column]) / columns.scales[column]
            scaled = 0.0 if np.isnan(scaled) else min(max(scaled, -LARGEST), LARGEST)
            numbers[column] = LINEAR_RANGE * np.arcsinh(scaled / LINEAR_RANGE)
            key, bucket = cells[row, column, CATEGORY], 0.0
            if not np.isnan(key):
                own, categories = draws[which[categories]], categories + 1
                for at in range(half):
                    phases[at] += own[at]
                bucket = key % (BUCKETS - 1) + 1
            if column < room:
                out[2 * half + column], out[2 * half + room + column] = numbers[column], bucket
        add_product(phases, numbers, columns.draws)
        for at in range(half):
            phase = phases[at] * columns.bandwidths[at]
            out[at], out[half + at] = np.cos(phase), np.sin(phase)
        _standardise(standard, out)
    return features


@entry_point
def _images(stem: _Patches, standard: _Standard, images: Floats) -> Floats:
    """Here a map is `[height, width * channels]`."""
    features, width = zero_matrix(len(images), len(standard.centre)), len(stem.offset)
    for row in range(len(images)):
        edges = _pooled(stem.to_map, _filtered(stem.edges, images[row]))
        cells = _roots(edges, 1.0).reshape(-1, len(stem.axes))
        projected = zero_matrix(len(cells), width)
        for cell in range(len(cells)):
            for at in range(width):
                projected[cell, at] = -stem.offset[at]
            add_product(projected[cell], cells[cell], stem.axes)
        parts = _pooled(stem.part_grid, _filtered(stem.parts, projected.reshape(len(edges), -1)))

        out, end = features[row], 0
        for block in _roots(_pooled(stem.edge_grid, edges), 1.0), _roots(parts, PARTS_WEIGHT):
            for at in range(len(block)):
                out[end + at] = block[at]
            end += len(block)
        colours = _pooled(stem.colour_grid, images[row]).ravel()
        places = len(stem.colour_grid.down) * len(stem.colour_grid.across)
        channels = len(colours) // places
        for at in range(len(colours)):
            out[end + at % channels * places + at // channels] = colours[at] * COLOUR_WEIGHT
        _standardise(standard, out)
    return features


@kernel
def _filtered(filters: _Filters, image: Floats) -> Floats:
    side, (size, count) = filters.side, filters.weights.shape
    channels, run = size // side**2, size // side
    height, width = len(image) - side + 1, image.shape[1] // channels - side + 1
    responses, patch = zero_matrix(height * width, count), zeros(size)
    for down in range(height):
        for across in range(width):
            total = ZERO
            for line in range(side):
                for at in range(run):
                    patch[line * run + at] = value = image[down + line, across * channels + at]
                    total += value
            if filters.centred:
                mean = total / np.float32(size)
                for at in range(size):
                    patch[at] -= mean
            out, energy = responses[down * width + across], dot(patch, patch)
            if energy:
                add_product(out, patch, filters.weights)
            gain = np.float32(1 / np.sqrt(energy + filters.energy_floor))
            for at in range(count):
                out[at] = max(filters.bias[at] + gain * out[at], ZERO)
    return responses.reshape(height, width * count)


@kernel
def _pooled(grid: _Grid, image: Floats) -> Floats:
    channels = image.shape[1] // grid.across.shape[1]
    cells = zero_matrix(len(grid.down) * len(grid.across), channels)
    for down in range(len(grid.down)):
        line = zeros(image.shape[1])
        add_product(line, grid.down[down], image)
        for across in range(len(grid.across)):
            cell = cells[down * len(grid.across) + across]
            add_product(cell, grid.across[across], line.reshape(-1, channels))
    return cells.reshape(len(grid.down), -1)


@kernel
def _roots(energies: Floats, weight: float) -> Floats:
    flat, roots = energies.ravel(), zeros(energies.size)
    for at in range(len(flat)):
        roots[at] = np.float32(weight) * np.sqrt(flat[at] + np.float32(ROOT_OFFSET))
    return roots


@kernel
def _standardise(standard: _Standard, features: Floats) -> None:
    for at in range(len(standard.centre)):
        features[at] = (features[at] - standard.centre[at]) / np.float32(standard.spread)
