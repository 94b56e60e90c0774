"""Runs an export on an emulated core, against the desktop."""

from __future__ import annotations

import contextlib
import io
import os
import struct
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from luci_py.compiler import Settings
from luci_py.errors import InputError, ToolError
from luci_py.export.folder import files_of, prepare
from luci_py.export.program import Program
from luci_py.export.toolchain import Toolchain
from luci_py.formats import ModelSource
from luci_py.formats.atomic import write_folder_atomically
from luci_py.graph import Array, Graph
from luci_py.runtime.arrays import fit_input

_API = ("model_invoke", "model_init", "model_input", "model_output")
_CALIBRATION_INSTRUCTIONS = 1_000_000
"""As in harness.c."""


class OperatorCount(NamedTuple):
    """The instructions of one operator, or of several fused."""

    operators: tuple[int, ...]
    kind: str
    instructions: int


@dataclass(frozen=True)
class Emulation:
    """What `emulate_model` found. Instructions are those of the first sample's invoke."""

    target: str
    core: str
    compiler: str
    samples: int
    matches: bool
    bit_exact: bool
    instructions: int
    operators: tuple[OperatorCount, ...]
    arena_bytes: int
    static_bytes: int
    stack_bytes: int
    flash_bytes: int
    constant_bytes: int
    """The part of the flash that is weights and tables."""
    warnings: str
    outputs: tuple[Array, ...] = field(repr=False)
    """From the core, with a leading sample axis."""

    def to_dict(self) -> dict[str, Any]:
        """What `luci emulate --json` prints."""
        plain = {key: value for key, value in vars(self).items() if key != "outputs"}
        return {**plain, "operators": [count._asdict() for count in self.operators]}


def emulate_model(
    model: ModelSource | Graph,
    inputs: Sequence[Any] | None = None,
    *,
    target: str = "cortex-m4",
    core: str | None = None,
    compiler: str | None = None,
    cflags: Sequence[str] = (),
    reset: bool = True,
    arithmetic: str = "tflm",
    timeout: float = 300,
    keep: str | os.PathLike[str] | None = None,
) -> Emulation:
    """Export, cross-compile, run under QEMU and compare with the desktop.

    `inputs` has an array for each input, with a leading sample axis; without it, noise is used.
    `core` is the target's own, or a Cortex-M4 for "portable". `compiler` is "gcc" or "clang", and
    `cflags` follow -O2. `timeout` is in seconds for each tool. The build is left in `keep`.
    """
    program = prepare(model, "model", Settings(target=target, arithmetic=arithmetic))
    plan = program.plan
    core = core or ("cortex-m4" if target == "portable" else target)
    if target not in ("portable", core):
        raise InputError(f"an export for {target} runs on that core alone, not on {core}")
    if inputs is None:
        random = np.random.default_rng(0)
        inputs = [
            random.integers(-128, 128, (1, *s.shape)).astype(s.dtype) for s in plan.main.inputs
        ]
    wanted = program.desktop().run_many(inputs, reset=reset)
    pairs = zip(inputs, plan.main.inputs, strict=True)
    arrays = [fit_input(value, slot, plan.origin, many=True) for value, slot in pairs]
    samples = len(arrays[0])
    if not samples:
        raise InputError("there are no samples to emulate")
    with contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        request = _request(program, arrays, samples, reset)
        write_folder_atomically(folder, {**files_of(program), "request.bin": request})
        tools = Toolchain(core, compiler, folder, timeout)
        warnings = tools.compile("model.c", cflags)
        size = tools.measure("model.o", _API)
        tools.run("model.o")
        reply = _Reply((folder / "reply.bin").read_bytes(), program, samples)
        version = tools.version()
    is_exact = all(a.tobytes() == b.tobytes() for a, b in zip(reply.outputs, wanted, strict=True))
    return Emulation(
        target=target,
        core=core,
        compiler=version,
        samples=samples,
        matches=is_exact,
        bit_exact=is_exact,
        instructions=reply.instructions,
        operators=tuple(reply.operators),
        arena_bytes=plan.arena_bytes,
        static_bytes=size.statics,
        stack_bytes=reply.stack_bytes,
        flash_bytes=size.flash,
        constant_bytes=plan.constants.size,
        warnings=warnings,
        outputs=tuple(reply.outputs),
    )


def _request(program: Program, arrays: Sequence[Array], samples: int, reset: bool) -> bytes:
    """See harness.c for this and the reply."""
    main = program.plan.main
    words = [samples, reset, *(slot.nbytes for slot in (*main.inputs, *main.outputs))]
    data = [array[n : n + 1].tobytes() for n in (0, *range(samples)) for array in arrays]
    return b"".join([struct.pack(f"<{len(words)}I", *words), *data])


class _Reply:
    def __init__(self, data: bytes, program: Program, samples: int) -> None:
        self._file = io.BytesIO(data)
        self._idle = self._number()
        # The board's ticks per instruction are a round number, which the loop has to show.
        rate = (self._number() - self._idle) / _CALIBRATION_INSTRUCTIONS
        self._rate = round(rate, 3)
        if self._rate < 1 or abs(rate - self._rate) > 1e-4:
            raise ToolError(f"this QEMU does not count instructions ({rate} ticks for each)")
        self.operators = [
            OperatorCount(stage.source.operators, stage.source.kind, self._instructions())
            for stage in program.stages
        ]
        slots = program.plan.main.outputs
        self.outputs = [np.empty((samples, *slot.shape), slot.dtype) for slot in slots]
        counts, stacks = [], []
        for sample in range(samples):
            counts.append(self._instructions())
            stacks.append(self._number())
            for slot, output in zip(slots, self.outputs, strict=True):
                raw = np.frombuffer(self._file.read(slot.nbytes), slot.dtype)
                output[sample] = raw.reshape(slot.shape)
        self.instructions, self.stack_bytes = counts[0], max(stacks)

    def _number(self) -> int:
        return int.from_bytes(self._file.read(8), "little")

    def _instructions(self) -> int:
        return round((self._number() - self._idle) / self._rate)
