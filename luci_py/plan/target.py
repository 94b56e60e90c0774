"""What the compiler knows of a platform: how it wants weights packed and what scratch it needs.

None of it runs the platform's code, so any machine can compile for any target.
"""

from __future__ import annotations

import functools
import importlib

from luci_py.errors import InputError
from luci_py.plan.footprint import Footprint
from luci_py.plan.matrix import Matrix, plain_footprint
from luci_py.plan.native import Struct
from luci_py.plan.steps import ABSENT_REF, Params, scratch
from luci_py.plan.window import Window

_NAMES = (
    *("portable", "avx2", "avx512vnni", "neon", "neon-dot"),
    *("cortex-m0plus", "cortex-m4", "cortex-m55", "rv32imc"),
)


class Target:
    """The portable platform. Another overrides what its inner loops do differently.

    Each packing method has a footprint method beside it, which states what the loops then touch
    besides the input and the output.
    """

    name = "portable"
    header: str | None = None
    """The file in pal/ that puts the platform's inner loops in place."""
    alignment = 4
    """Of every buffer, at least; a power of two."""
    overread = 0
    """Bytes that a kernel may read, and ignore, past the end of anything."""
    recurrent_chunk_bytes = 0
    """Scratch that an LSTM may use to take the input half of many steps at once."""
    prefers_conv = False
    """Whether an integer depthwise filter over one input channel is faster as a convolution."""

    def matrix(self, m: Matrix, rows: int) -> Params:
        """The `PalMatrix` for products of up to `rows` rows at a time."""
        return m.plain()

    def matrix_footprint(self, f: Footprint, m: Struct, rows: int, item_bytes: int) -> None:
        """Of one `PalMatrix`, whose input has items of that size."""
        plain_footprint(f, m, item_bytes)

    def conv(self, m: Matrix, window: Window, pixel_stride: int) -> Params:
        """The `matrix`, `patches` and `tile` of a `PalConvParams`."""
        if window.is_pointwise:
            return {"matrix": self.matrix(m, window.output_pixels), "patches": None, "tile": 0}
        return {"matrix": self.matrix(m, 1), "patches": scratch(), "tile": 1}

    def conv_footprint(self, f: Footprint, p: Struct, window: Window) -> int | None:
        """Also returns by how many bytes the output must lead the input to overwrite it, or None
        if it may not."""
        if p.patches == ABSENT_REF:
            f.require(window.is_pointwise)
            self.matrix_footprint(f, p.matrix, window.output_pixels, f.item_bytes)
        else:
            f.require(p.tile > 0)
            f.write(p.patches, p.tile * p.matrix.depth, f.item_bytes)
            self.matrix_footprint(f, p.matrix, p.tile, f.item_bytes)
        return None

    def depthwise(self, m: Matrix, window: Window) -> Params:
        """The `filter` of a `PalDepthwiseParams`; the weights are [taps, channels]."""
        return m.plain()

    def depthwise_footprint(self, f: Footprint, p: Struct, window: Window) -> int | None:
        """Returns what `conv_footprint` does."""
        plain_footprint(f, p.filter, f.item_bytes)
        return None

    def recurrent(self, from_input: Matrix, from_hidden: Matrix, rows: int, steps: int) -> Params:
        """The two matrices of a recurrent layer that takes `rows` rows a step, and the `chunk` of
        steps whose input half it computes at once."""
        step_bytes = rows * from_input.channels * from_input.output_bits // 8
        chunk = max(1, min(steps, self.recurrent_chunk_bytes // step_bytes))
        return {
            "from_input": self.matrix(from_input, rows * chunk),
            "from_hidden": self.matrix(from_hidden, rows),
            "chunk": chunk,
        }


@functools.cache
def target_named(name: str) -> Target:
    """Each is the `TARGET` of the module of its name in `luci_py.plan.targets`."""
    if name not in _NAMES:
        raise InputError(f"there is no target {name!r}; choose from {', '.join(_NAMES)}")
    module = importlib.import_module(f"luci_py.plan.targets.{name.replace('-', '_')}")
    target: Target = module.TARGET
    return target
