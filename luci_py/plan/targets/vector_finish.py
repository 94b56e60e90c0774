"""The bias and multipliers of a packed matrix, as pal/vector/finish.h reads them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from luci_py.graph import Array
from luci_py.plan.matrix import Matrix

TO_S8, TO_RECTIFIED_S8, TO_S16, WIDE_TO_S16, TO_S32, TO_F32 = range(6)
OUTPUT_BITS = {
    TO_S8: 8,
    TO_RECTIFIED_S8: 8,
    TO_S16: 16,
    WIDE_TO_S16: 16,
    TO_S32: 32,
    TO_F32: 32,
}
FACTOR_WORDS = 4
"""For each channel."""


class Finish(NamedTuple):
    """How sums start, and how they become outputs. The arrays have one row for each channel."""

    kind: int
    bias: Array
    factors: Array | None = None
    """int32 [channels, FACTOR_WORDS]"""

    def blocked_factors(self, lanes: int) -> tuple[Array | None, int]:
        """The factors as vectors, and how many neighbouring blocks share the same ones."""
        if self.factors is None:
            return None, 1
        block = 2 * lanes
        blocks = -(-len(self.factors) // block)
        last = len(self.factors) - 1
        rows = self.factors[np.minimum(np.arange(blocks * block), last)].reshape(blocks, -1)
        changes = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1
        sharing = int(np.gcd.reduce(changes)) if changes.size else blocks
        vectors = rows[::sharing].reshape(-1, lanes, FACTOR_WORDS).transpose(0, 2, 1).copy()
        if self.kind in (TO_RECTIFIED_S8, WIDE_TO_S16):
            # The 64-bit terms of the even lanes fill one vector, and those of the odd the next.
            terms = vectors[:, 2:].reshape(-1, 2, lanes // 2, 2).transpose(0, 3, 2, 1)
            vectors[:, 2:] = terms.reshape(-1, 2, lanes)
        return vectors, sharing


def finish_of(m: Matrix, weights: Array, may_rectify: bool) -> Finish | None:
    """For `weights` [channels, depth] with no zero point; None if only the plain loops can."""
    assert m.bias is None or isinstance(m.bias, np.ndarray)
    bias = np.zeros(m.channels, np.int32) if m.bias is None else m.bias.reshape(-1)
    if m.dtype == "float32":
        return Finish(TO_F32, bias.astype(np.float32))
    bias = bias - m.input_zero_point * weights.sum(axis=1, dtype=np.int64)
    if m.output_bits == 32:
        return Finish(TO_S32, bias.astype(np.int32))
    significands, exponents = m.channel_multipliers().astype(np.int64).T
    if m.sum_bits == 64:
        largest = int(np.abs(weights, dtype=np.int16).sum(axis=1, dtype=np.int64).max())
        if m.output_bits != 16 or largest >= 1 << 16:  # The sums might not fit 32 bits.
            return None
        reduced, bits = np.minimum((significands + 0x8000) >> 16, 0x7FFF), 15 - exponents
        factors = _affine(reduced, bits, bias * reduced + (1 << (bits - 1)))
        return Finish(WIDE_TO_S16, np.zeros(m.channels, np.int32), factors)
    right = np.where(significands == 0, 1, np.maximum(-exponents, 0))
    is_rectified = m.output_bits == 8 and m.output_min >= m.output_zero_point and right.min() > 0
    if may_rectify and is_rectified:
        factors = _affine(significands, right - 1, (1 << 30) + (1 << (30 + right)))
        return Finish(TO_RECTIFIED_S8, bias.astype(np.int32), factors)
    factors = _columns(significands, np.maximum(exponents, 0), right, (1 << right) >> 1)
    return Finish(TO_S8 if m.output_bits == 8 else TO_S16, bias.astype(np.int32), factors)


def _affine(significands: Array, bits: Array, terms: Array) -> Array:
    return _columns(significands, bits, terms, terms >> 32)


def _columns(*columns: Array) -> Array:
    return np.array(columns).T.astype(np.int32)
