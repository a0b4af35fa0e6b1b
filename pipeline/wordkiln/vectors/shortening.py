"""Gives vectors fewer dimensions."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from wordkiln.arrays import Doubles, Floats
from wordkiln.errors import InputError
from wordkiln.vectors.formats.content import FileContent
from wordkiln.vectors.pooling import compute_weights, token_shares

_ROWS_AT_ONCE = 1 << 14


def shortened(content: FileContent, dim: int) -> FileContent:
    """Project the vectors on the directions that carry the most of them."""
    if isinstance(dim, bool) or not isinstance(dim, Integral) or not 1 <= dim <= content.dim:
        raise InputError(f"dim should be from 1 to the vectors' {content.dim}, not {dim!r:.40}")
    if dim == content.dim:
        return content
    starts = range(0, len(content), _ROWS_AT_ONCE)
    blocks = [slice(start, start + _ROWS_AT_ONCE) for start in starts]
    axes = _axes(_moments(content, blocks), dim)
    vectors = np.concatenate([content.vectors[rows] @ axes for rows in blocks])
    composer = content.composer and content.composer.transformed(lambda rows: rows @ axes)
    return replace(content, vectors=vectors, composer=composer, asked_precision=content.precision)


def _moments(content: FileContent, blocks: list[slice]) -> Doubles:
    """Weigh each row as a text does. Do not centre them, which would change the cosines."""
    weights = compute_weights(content.lexicon, content.vectors, None).of_rows
    importance = weights * np.sqrt(token_shares(content.lexicon), dtype=np.float32)
    moments = np.zeros((content.dim, content.dim))
    for rows in blocks:
        weighted = content.vectors[rows] * importance[rows, None]
        moments += weighted.T @ weighted
    return moments


def _axes(moments: Doubles, dim: int) -> Floats:
    """Return the principal axes, or the first columns if training has put those in order.

    The columns of a distilled table follow the PCA of whole texts. That beats a PCA of its rows,
    which cannot know which tokens occur together.
    """
    spreads, principal = np.linalg.eigh(moments)
    by_chance = spreads.mean() * dim
    is_ordered = moments.diagonal()[:dim].sum() > (by_chance + spreads[-dim:].sum()) / 2
    axes = np.eye(len(moments)) if is_ordered else principal[:, ::-1]
    return np.asarray(axes[:, :dim], np.float32)
