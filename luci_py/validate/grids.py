"""The values that a quantized tensor, or a vector inside an LSTM, can hold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from luci_py.graph import Operator, Subgraph, Tensor
from luci_py.ops import lstm_operands as operand
from luci_py.validate.results import Range
from luci_py.validate.shadow import is_quantized


class Grid(NamedTuple):
    """Multiples of `step` from `low` to `high`; any value between them if `step` is 0."""

    step: float
    low: float
    high: float

    @property
    def range(self) -> Range:
        """Its two ends."""
        return self.low, self.high


GATE_GRID = Grid(operand.GATE_SCALE, -8.0, 8.0 - operand.GATE_SCALE)


def grid_of(tensor: Tensor) -> Grid | None:
    """None unless the tensor is quantized with one scale."""
    if not is_quantized(tensor) or (tensor.quantization and tensor.quantization.scales.size > 1):
        return None
    bounds = np.iinfo(tensor.dtype)
    low, high = (tensor.scale * (raw - tensor.zero_point) for raw in (bounds.min, bounds.max))
    return Grid(tensor.scale, low, high)


def cell_grid(subgraph: Subgraph, lstm: Operator, float_clip: float = 0.0) -> Grid | None:
    """The cell's type, narrowed by a `cell_clip` that the float model does not share."""
    grid = grid_of(subgraph.tensors[lstm.inputs[operand.CELL_STATE]])
    clip = lstm.options.get("cell_clip", 0.0)
    if clip <= 0 or clip == float_clip:
        return grid
    grid = grid or Grid(0.0, -clip, clip)
    return Grid(grid.step, max(grid.low, -clip), min(grid.high, clip))
