"""The footprints of the steps that steer the executor."""

from __future__ import annotations

from luci_py.ops.registry import footprint
from luci_py.plan.footprint import Footprint
from luci_py.plan.native import Struct, lib


@footprint("jump")
def _jump_footprint(f: Footprint, p: Struct) -> None:
    f.read_optional(p.unless, 1)


@footprint("host_call")
def _host_call_footprint(f: Footprint, p: Struct) -> None:
    f.require(all(0 <= n <= lib.PAL_MAX_HOST_OPERANDS for n in (p.input_count, p.output_count)))
    for span in p.inputs[0 : p.input_count]:
        f.read(span.ref, span.bytes)
    for span in p.outputs[0 : p.output_count]:
        f.write(span.ref, span.bytes)


@footprint("count_period")
def _count_period_footprint(f: Footprint, p: Struct) -> None:
    f.update(p.count, 1, 4)
    f.write(p.is_due, 1)
