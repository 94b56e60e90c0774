"""Arm Cortex-M0 and M0+."""

from __future__ import annotations

import numpy as np

from luci_py.graph import Array
from luci_py.plan.matrix import Matrix
from luci_py.plan.steps import Params
from luci_py.plan.targets.device import Device, Tile


class CortexM0Plus(Device):
    """The tiles of pal/cortex_m/thumb1_tiles.h."""

    name = "cortex-m0plus"
    header = "cortex_m/m0plus.h"

    def pack(self, m: Matrix, weights: Array, tile: Tile) -> tuple[Array, Params]:
        """Each weight plus 128."""
        return super().pack(m, weights ^ np.int8(-128), tile)


TARGET = CortexM0Plus()
