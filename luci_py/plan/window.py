"""A filter's geometry, as in `PalWindow` (pal/kernels/window.h)."""

from __future__ import annotations

from typing import NamedTuple

from luci_py.plan.footprint import Footprint
from luci_py.plan.native import Struct

_MAX_REACH = 1 << 28


class WindowAxis(NamedTuple):
    """Tap t of output o reads input o * stride - pad + t * dilation."""

    input: int
    output: int
    taps: int
    stride: int
    dilation: int
    pad: int


class Window(NamedTuple):
    """In the C struct's order, so it can stand in a step's parameters as it is."""

    batches: int
    channels: int
    y: WindowAxis
    x: WindowAxis

    @property
    def output_pixels(self) -> int:
        """Over all batches."""
        return self.batches * self.y.output * self.x.output

    @property
    def is_pointwise(self) -> bool:
        """Whether each output pixel reads just the input pixel in the same place."""
        return all(
            (a.taps, a.pad, a.output) == (1, 0, a.input) and (a.stride == 1 or a.input == 1)
            for a in (self.y, self.x)
        )


def checked_window(f: Footprint, window: Struct) -> Window:
    """A `PalWindow` as a `Window`, once it is clear that its index arithmetic fits 32 bits."""
    axes = [
        WindowAxis(a.input, a.output, a.taps, a.stride, a.dilation, a.pad)
        for a in (window.y, window.x)
    ]
    for axis in axes:
        f.require(min(axis[:5]) > 0 and axis.pad >= 0)
        reach = axis.output * axis.stride + axis.taps * axis.dilation + axis.pad
        f.require(reach < _MAX_REACH, "its stride, dilation or padding is too large")
    f.require(window.batches > 0 and window.channels > 0)
    return Window(window.batches, window.channels, axes[0], axes[1])
