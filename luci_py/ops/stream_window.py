"""The footprint of the kernel that a streaming export gathers time steps with."""

from __future__ import annotations

from luci_py.ops.registry import footprint
from luci_py.plan.footprint import Footprint
from luci_py.plan.native import Struct


@footprint("stream_window")
def _footprint(f: Footprint, p: Struct) -> None:
    f.require(min(p.rows, p.step_bytes, p.length, p.stride, p.period) > 0)
    f.read(p.input, p.rows * p.step_bytes)
    f.update(p.window, p.rows * p.length * p.step_bytes)
    f.update(p.count, 1, 4)
    f.write(p.is_due, 1)
