"""Shuffled batches for training, and a validation split."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from luci_py.graph import Array

_VALIDATION_SHARE = 0.2


class Loader:
    """Hands out sample numbers. One seed gives the same split and the same batches each time."""

    def __init__(self, count: int, batch_size: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        cut = max(1, round(_VALIDATION_SHARE * count))
        self.validation, self.training = map(np.sort, np.split(self._rng.permutation(count), [cut]))
        self._batch_size = batch_size

    def __len__(self) -> int:
        return -(-len(self.training) // self._batch_size)

    def __iter__(self) -> Iterator[Array]:
        """One epoch: every training sample once, in a new order."""
        rows = self._rng.permutation(self.training)
        return (rows[n : n + self._batch_size] for n in range(0, len(rows), self._batch_size))
