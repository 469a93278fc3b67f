"""The built-in stems of `learner/stems`. Any other runs as it does on the plain path."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from sedem_stream.caching import cached_by_identity
from sedem_stream.device import Floats
from sedem_stream.features.stems import fourier
from sedem_stream.features.stems.encoder import Encoder, FieldEncoder
from sedem_stream.features.stems.filters import FilterBank
from sedem_stream.features.stems.images import Resized, resize
from sedem_stream.features.stems.patches import COLOUR_WEIGHT, PARTS_WEIGHT, ROOT_OFFSET, PatchStem
from sedem_stream.features.stems.pooling import Pooling
from sedem_stream.features.stems.wide import LONGEST_ROW, WideStem
from sedem_stream.learner.fused.arrays import (
    require,
    shaped,
)
from sedem_stream.learner.fused.compiler import entry_point, kernel
from sedem_stream.learner.fused.linalg import (
    ZERO,
    Standard,
    add_product,
    dot,
    standardise,
    zero_matrix,
    zeros,
)
from sedem_stream.learner.fused.tables import MOST_CELLS, TableStem


def encode(encoder: Encoder, inputs: dict[str, Tensor]) -> Floats:
    """As `encoder(inputs)`, for an encoder of one field."""
    ((name, field),) = encoder.fields.items()
    stem, values = _compiled(field), inputs[name]
    if not stem or (field.scaler and len(values) * len(field.scaler.columns) > MOST_CELLS):
        return encoder(inputs).contiguous().numpy()
    return stem(values, encoder.columns)


def cells(encoder: Encoder, inputs: dict[str, Tensor]) -> Floats:
    """As `encoder.cells(inputs)`."""
    ((name, field),) = encoder.fields.items()
    if isinstance(stem := _compiled(field), TableStem):
        return stem.cells(inputs[name], encoder.columns)
    return encoder.cells(inputs).numpy()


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


@cached_by_identity
def _compiled(field: FieldEncoder) -> Callable[[Tensor, int], Floats] | None:
    scaler, width = field.scaler, len(field.centre)
    standard = Standard(shaped(field.centre, width), float(field.spread))
    match field.stem:
        case _ if field.may_be_missing:
            return None
        case Resized(PatchStem() as stem, size):
            return partial(_encode_images, _patches_of(stem, size, width), standard, size)
        case WideStem(centres, scales):
            centre, scale = (shaped(each, width, dtype=float) for each in (centres, scales))
            return partial(_encode_vectors, centre, scale, standard)
        case fourier.FourierStem() as stem if scaler:
            return TableStem(stem, scaler, standard)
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
    stem: _Patches, standard: Standard, size: tuple[int, int], pixels: Tensor, _: int
) -> Floats:
    array = (pixels if pixels.shape[2:] == size else resize(pixels.float(), size)).numpy()
    channels = len(stem.edges.weights) // stem.edges.side**2
    images = shaped(array.transpose(0, 2, 3, 1), len(array), *size, channels)
    return _images(stem, standard, images.reshape(len(array), size[0], -1))


def _encode_vectors(
    centres: Floats, scales: Floats, standard: Standard, vectors: Tensor, _: int
) -> Floats:
    array = shaped(vectors, len(vectors), len(centres), dtype=float)
    return _vectors(centres, scales, standard, array)


@entry_point
def _vectors(centres: Floats, scales: Floats, standard: Standard, vectors: Floats) -> Floats:
    features, scaled = zero_matrix(len(vectors), len(centres)), np.zeros(len(centres))
    for row in range(len(vectors)):
        squares = 0.0
        for at in range(len(scaled)):
            scaled[at] = min(max((vectors[row, at] - centres[at]) / scales[at], -1e100), 1e100)
            squares += scaled[at] ** 2
        excess = max(np.sqrt(squares / len(scaled)) / LONGEST_ROW, 1.0)
        for at in range(len(scaled)):
            features[row, at] = scaled[at] / excess
        standardise(standard, features[row])
    return features


@entry_point
def _images(stem: _Patches, standard: Standard, images: Floats) -> Floats:
    """Here a map is `[height, width * channels]`."""
    features, width = zero_matrix(len(images), len(standard.centre)), len(stem.offset)
    for row in range(len(images)):
        edges = _filtered(stem.edges, images[row], stem.to_map)
        cells = _roots(edges, 1.0).reshape(-1, len(stem.axes))
        projected = zero_matrix(len(cells), width)
        for cell in range(len(cells)):
            for at in range(width):
                projected[cell, at] = -stem.offset[at]
            add_product(projected[cell], cells[cell], stem.axes)
        parts = _filtered(stem.parts, projected.reshape(len(edges), -1), stem.part_grid)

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
        standardise(standard, out)
    return features


@kernel
def _filtered(filters: _Filters, image: Floats, grid: _Grid) -> Floats:
    """Each response is pooled as it is made, so that a map of them never fills the cache."""
    side, (size, count) = filters.side, filters.weights.shape
    channels, run, cells = size // side**2, size // side, len(grid.across)
    pooled, line = zero_matrix(len(grid.down), cells * count), zero_matrix(cells, count)
    responses, patch = zeros(count), zeros(size)
    for down in range(grid.down.shape[1]):
        for across in range(grid.across.shape[1]):
            total = ZERO
            for row in range(side):
                for at in range(run):
                    patch[row * run + at] = value = image[down + row, across * channels + at]
                    total += value
            _respond(filters, patch, total, responses)
            _spread(responses, grid.across, across, line)
        _spread(line.ravel(), grid.down, down, pooled)
        line.fill(0)
    return pooled


@kernel
def _respond(filters: _Filters, patch: Floats, total: float, out: Floats) -> None:
    if filters.centred:
        mean = total / np.float32(len(patch))
        for at in range(len(patch)):
            patch[at] -= mean
    energy = dot(patch, patch)
    out.fill(0)
    if energy:
        add_product(out, patch, filters.weights)
    gain = np.float32(1 / np.sqrt(energy + filters.energy_floor))
    for at in range(len(out)):
        out[at] = max(filters.bias[at] + gain * out[at], ZERO)


@kernel
def _spread(values: Floats, shares: Floats, place: int, cells: Floats) -> None:
    """Add what lies at `place` to the few cells that have a share of it."""
    for cell in range(len(cells)):
        share = shares[cell, place]
        if share:
            for at in range(len(values)):
                cells[cell, at] += share * values[at]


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
