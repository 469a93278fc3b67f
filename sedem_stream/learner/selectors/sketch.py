"""Incremental PCA: compressing each component's residuals into a sketch of a few rows.

Let R be a component's sketch followed by its pending residuals, and W the same rows whitened. The
top eigenvectors U of the Gram matrix WW' give the new sketch U'R. The rows of U'W are the principal
directions, each as long as its singular value. The sketch itself is not whitened, so it stays
valid when the pooled covariance changes.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ints, to_device, to_host_later
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.selectors.covariance import whiten
from sedem_stream.learner.selectors.sums import RunningSums, unbind_copy

# Once R is this many times as tall as a sketch, a full eigendecomposition finds too many vectors
# that are then thrown away, and subspace iteration takes over. The value is a judgement.
SUBSPACE_HEIGHT_RATIO = 1.25


class PrincipalDirections(NamedTuple):
    """The principal directions of some components' whitened residuals, strongest first.

    Attributes:
        indices: `[components]`. Where each one stands in the list given to `update_sketches`.
        singular_values: `[components, at most the sketch's size]`.
        vectors: `[components, at most half of the sketch's size, width]`. The weaker half of a
            sketch only gives directions room to rise, and is not reported.
    """

    indices: Ints
    singular_values: Floats
    vectors: Tensor


def update_sketches(
    sums: list[RunningSums], factor: Tensor | None, size: int
) -> list[PrincipalDirections]:
    """Compress each component's rows, in place, into a sketch of at most `size` rows.

    Components of one height are done as one batch, and each batch gives one result. The host
    synchronises with the device once in all.
    """
    by_height = Groups.by(np.array([each.height for each in sums]))
    ordered = [sums[index] for index in by_height.members.tolist()]
    rows = torch.cat([part for each in ordered for part in (each.sketch, *each.pending)])
    batches = _batches(rows, by_height)
    whitened_batches = _batches(_whitened_rows(ordered, factor), by_height)
    grams = [to_host_later(whitened @ whitened.mT) for whitened in whitened_batches]

    results = []
    for number, (height, indices) in enumerate(by_height):
        eigenvalues, eigenvectors = _top_eigenpairs(torch.from_numpy(grams[number]()), size)
        eigenvectors = to_device(eigenvectors, rows.device)
        sketches = eigenvectors @ batches[number] if height > size else batches[number]
        for index, sketch in zip(indices.tolist(), unbind_copy(sketches), strict=True):
            _replace_sketch(sums[index], sketch)
        singular_values = eigenvalues.clamp(min=0).sqrt().numpy()
        vectors = eigenvectors[:, : size // 2] @ whitened_batches[number]
        results.append(PrincipalDirections(indices, singular_values, vectors))
    return results


def _replace_sketch(sums: RunningSums, sketch: Tensor) -> None:
    sums.sketch = sketch
    sums.sketched = sums.count
    sums.pending = []
    sums.whitened = []


def _batches(rows: Tensor, by_height: Groups) -> list[Tensor]:
    """Cut the components' rows into one `[components, height, width]` view for each height."""
    parts = rows.split((by_height.keys * by_height.sizes).tolist())
    return [
        part.unflatten(0, (components, -1))
        for part, components in zip(parts, by_height.sizes, strict=True)
    ]


def _whitened_rows(sums: list[RunningSums], factor: Tensor | None) -> Tensor:
    """Join the components' W. One solve whitens all the rows that are not whitened yet."""
    raw_parts = []
    raw_heights = []
    for each in sums:
        raw_pending = each.pending[: len(each.pending) - len(each.whitened)]
        own_parts = [each.sketch, *raw_pending]
        raw_parts += own_parts
        raw_heights.append(sum(part.shape[0] for part in own_parts))
    newly_whitened = whiten(torch.cat(raw_parts), factor).split(raw_heights)

    parts = []
    for each, first_rows in zip(sums, newly_whitened, strict=True):
        parts += [first_rows, *each.whitened]
    return torch.cat(parts)


def _top_eigenpairs(grams: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Find at most `count` of the largest eigenvalues of each matrix, with their eigenvectors.

    Args:
        grams: `[components, height, height]`, on the host.
        count: The most eigenvalues to find.

    Returns:
        The eigenvalues in descending order, `[components, count]`, and the eigenvectors as rows,
        `[components, count, height]`.
    """
    basis = None
    if grams.shape[1] > SUBSPACE_HEIGHT_RATIO * count:
        basis = _dominant_subspace(grams, count)
        grams = basis.mT @ grams @ basis
    # float32 eigensolvers can fail to converge on the repeated rows that real streams hold.
    values, vectors = torch.linalg.eigh(grams.double())
    values = values[..., -count:].flip(-1).float()
    vectors = vectors[..., -count:].flip(-1).float()
    if basis is not None:
        vectors = basis @ vectors
    # A rounding error can flip the solver's signs, and the next update's start depends on them.
    is_positive = vectors.pow(3).sum(1, keepdim=True) >= 0
    return values, vectors.where(is_positive, -vectors).mT


def _dominant_subspace(grams: Tensor, size: int) -> Tensor:
    """Find an orthonormal basis, `[components, height, size]`, near the top eigenvectors.

    This is subspace iteration (Halko et al., 2011), from a fixed start that sums blocks of `size`
    columns. The blocks have unequal weights, since a batch's residuals may add up to zero.
    """
    padding = -grams.shape[1] % size
    blocks = F.pad(grams, (0, padding)).unflatten(2, (-1, size))
    start = torch.linspace(1, 0.5, blocks.shape[2]) @ blocks
    return torch.linalg.qr(grams @ start).Q
