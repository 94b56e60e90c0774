"""Runs a plan: owns its arena and drives the C executor."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from luci_py.errors import InvokeError
from luci_py.graph import Array
from luci_py.limits import Limits
from luci_py.plan.native import Struct, ffi, kernels, lib, platform_numbers
from luci_py.plan.plan import Plan, Slot
from luci_py.plan.steps import CONSTANT_BIT

MEMORY_ALIGNMENT = 64

# A call into C ends after about this much work, at worst half a second, so that Ctrl-C is seen.
_BUDGET = 1 << 27
_NOTICEABLE_SECONDS = 0.1
MAX_WORK = 1 << 62
"""The executor counts in 64 bits."""

_FAULTS = {
    lib.PAL_INDEX_OUT_OF_RANGE: "an index is out of range; check the input that it comes from",
    lib.PAL_DIVISION_BY_ZERO: "integer division by zero; check the input behind the divisor",
    lib.PAL_OUT_OF_DOMAIN: "a value is outside the function's domain; check the input",
    lib.PAL_CUSTOM_FAILED: "the custom operator reported a failure",
}


def aligned_zeros(nbytes: int) -> Array:
    """Zeroed bytes that start on a cache line."""
    spare = np.zeros(nbytes + MEMORY_ALIGNMENT, np.uint8)
    start = -spare.__array_interface__["data"][0] % MEMORY_ALIGNMENT
    return spare[start : start + nbytes]


class Machine:
    """One arena and one position in a plan.

    The range check finds each step's `work`, which is the same on every platform, and the
    `charges` that count against the limit.
    """

    def __init__(
        self,
        plan: Plan,
        work: Sequence[int],
        limits: Limits,
        charges: Sequence[int] | None = None,
    ) -> None:
        self.plan = plan
        self.work = work
        self.charges = work if charges is None else charges
        self.limits = limits
        self.arena = aligned_zeros(plan.arena_bytes)
        steps, params = [], bytearray()
        for call, charge in zip(plan.steps, self.charges, strict=True):
            number = kernels()[call.kernel].number
            steps.append((number, len(params), call.jump, charge > _BUDGET, charge))
            params += call.params + bytes(-len(call.params) % 8)
        # cffi frees each of these with its Python object, which the handle does not hold.
        self._steps = ffi.new("LuciStep[]", steps)
        self._params = ffi.from_buffer("uint8_t[]", np.frombuffer(params, np.int64).copy())
        self.handle = self._handle(self.arena, self._steps)
        self.run(plan.reset)

    def twin(self) -> Machine:
        """Another for the same plan, in its initial state."""
        return Machine(self.plan, self.work, self.limits, self.charges)

    def view(self, slot: Slot) -> Array:
        """A tensor in place. It keeps the memory alive, and is read-only if it is a constant."""
        return self._bytes(slot.ref, slot.nbytes).view(slot.dtype).reshape(slot.shape)

    def run(self, steps: range) -> None:
        """Run from the first of `steps` until control leaves them."""
        status = lib.luci_start(self.handle, steps.start, steps.stop)
        if status:
            self.finish(status)

    def finish(self, status: int) -> None:
        """Carry on after `luci_start` returned a status other than 0."""
        while status:
            self._attend(status)
            status = lib.luci_resume(self.handle)

    def run_samples(
        self,
        inputs: Sequence[Array],
        captures: Sequence[tuple[Slot, Array]],
        reset: bool,
        progress: Callable[[int], None],
    ) -> None:
        """Invoke once for each sample, copying inputs in and captured slots out, all in C.

        The arrays are contiguous. `progress` hears now and then how many samples are done.
        """
        entry, samples = self.plan.main, len(inputs[0])
        pairs = [*zip(entry.inputs, inputs, strict=True), *captures]
        for slot, array in pairs:
            if array.nbytes != samples * slot.nbytes:
                raise ValueError(f"{array.nbytes} bytes are not {samples} samples of {slot.name}")
        buffers = [ffi.from_buffer("uint8_t[]", array) for _, array in pairs]
        transfers = ffi.new(
            "LuciTransfer[]",
            [(buffer, s.ref, s.nbytes) for buffer, (s, _) in zip(buffers, pairs, strict=True)],
        )
        ranges = [(r.start, r.stop) for r in (self.plan.reset if reset else range(0), entry.steps)]
        lists = [transfers, transfers + len(inputs), len(inputs), len(captures)]
        batch = ffi.new("LuciBatch *", [*lists, *ranges, samples])
        while status := lib.luci_run_batch(self.handle, batch):
            self._attend(status, lambda: progress(batch.sample))
            progress(batch.sample)
        progress(samples)

    def _handle(self, arena: Array, steps: Struct) -> Struct:
        memory = [ffi.from_buffer("uint8_t[]", region) for region in (self.plan.constants, arena)]
        platform = platform_numbers()[self.plan.target]
        work_limit = int(min(self.limits.work, MAX_WORK))
        fields = [memory, steps, self._params, platform, _BUDGET, work_limit]
        return ffi.new("LuciMachine *", fields)

    def _attend(self, status: int, while_waiting: Callable[[], None] = lambda: None) -> None:
        """Do what the executor stopped for, or raise if it cannot go on."""
        position = self.handle.position
        if status == lib.LUCI_LONG_STEP:
            status = self._run_long_step(position, while_waiting)
        if status == lib.PAL_OK:
            self.handle.position += 1
        elif status == lib.LUCI_WORK_LIMIT:
            what = f"{self.plan.locate(position)}: this invoke, perhaps in an endless loop,"
            self.limits.check("work", self.handle.work_done + self.charges[position], what)
        elif status == lib.PAL_HOST_CALL:
            self._call_host(position)
            self.handle.position += 1
        elif status != lib.LUCI_BUDGET_SPENT:
            raise InvokeError(f"{self.plan.locate(position)}: {_FAULTS[status]}")

    def _run_long_step(self, position: int, while_waiting: Callable[[], None]) -> int:
        """Run it in a thread and on a copy of the arena, so that Ctrl-C can abandon both."""
        step, arena = self._steps[position], aligned_zeros(self.arena.size)
        arena[:] = self.arena
        statuses: list[int] = []

        def run() -> None:
            alone = ffi.new("LuciStep[]", [(step.kernel, step.params)])
            statuses.append(lib.luci_start(self._handle(arena, alone), 0, 1))

        thread, started = threading.Thread(target=run, daemon=True), time.monotonic()
        thread.start()
        while thread.is_alive():
            while_waiting()
            thread.join(_NOTICEABLE_SECONDS)
        # A step that proves quick is spared the copies from now on.
        step.is_long = time.monotonic() - started > _NOTICEABLE_SECONDS
        self.arena[:] = arena
        return statuses[0]

    def _call_host(self, position: int) -> None:
        call = self.plan.steps[position]
        if call.host_call is None:
            raise InvokeError(f"{self.plan.locate(position)}: nothing is registered to compute it")
        p = call.struct()
        inputs = [self._bytes(s.ref, s.bytes) for s in p.inputs[0 : p.input_count]]
        for view in inputs:
            view.flags.writeable = False
        call.host_call(inputs, [self._bytes(s.ref, s.bytes) for s in p.outputs[0 : p.output_count]])

    def _bytes(self, ref: int, nbytes: int) -> Array:
        memory = self.plan.constants if ref & CONSTANT_BIT else self.arena
        start = ref & ~CONSTANT_BIT
        return memory[start : start + nbytes]
