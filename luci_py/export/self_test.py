"""NAME_self_test: runs noise through the build and compares it with the desktop.

An integer model's check is a CRC of every stage's results, since outputs alone often saturate. A
float model's is a sample of its outputs.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator

import numpy as np

from luci_py.export.c_text import lines, real
from luci_py.export.header import c_type
from luci_py.export.job import Job
from luci_py.export.noise import C_NOISE, Trial, trial
from luci_py.export.program import Program
from luci_py.export.tolerance import is_integer, tolerance
from luci_py.export.unit import address
from luci_py.plan.plan import Slot
from luci_py.plan.steps import Source

# The second starts from the state that the first has left.
_SAMPLES = 2
_PROBES = 32

_CRC = """\
static uint32_t luci_crc(uint32_t crc, const void *data, uint32_t bytes) {
  const uint8_t *byte = (const uint8_t *)data;
  for (crc = ~crc; bytes; --bytes) {
    crc ^= *byte++;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
  }
  return ~crc;
}"""

_WITHIN = """\
static int luci_within(float value, float low, float high) {
  return value >= low && value <= high;
}"""


def self_test(job: Job) -> str:
    """The end of NAME.c."""
    name, program = job.name, job.program
    constants = program.plan.constants
    desktop = program.on_desktop()
    found = trial(desktop, _SAMPLES * job.calls)
    if found is None:
        run = "/* The model accepts none of the inputs that were tried, so it is not run. */\n"
        run += "static int luci_try(void *arena) {\n  (void)arena;\n  return 0;\n}"
    else:
        helpers = [C_NOISE] if is_integer(program) else [C_NOISE, _WITHIN]
        run = "\n\n".join([*helpers, _run(job, desktop, found)])
    return f"""\
{_CRC}

{run}

int {name}_self_test(void *arena) {{
  /* Volatile, so that it is the flash that is read. */
  const uint8_t *volatile constants = luci_constants;
  int status = luci_crc(0, constants, {constants.size}) != {zlib.crc32(constants.data):#x}u;
  {name}_init(arena);
  if (status == 0) status = luci_try(arena);
  {name}_init(arena);
  return status;
}}"""


def _run(job: Job, desktop: Program, found: Trial) -> str:
    name, program = job.name, job.program
    watched = _watched(program, desktop) if is_integer(program) else {}
    cases = [
        f"        case {number}:\n{lines(_digest(watched[stage.source], 10))}\n          break;"
        for number, stage in enumerate(program.stages)
        if watched.get(stage.source)
    ]
    if is_integer(program):
        arrays = [a for source, group in found.results if source in watched for a in group]
        crc = zlib.crc32(b"".join(array.tobytes() for array in (*arrays, *found.outputs)))
        ending = [*_digest(program.plan.main.outputs, 2), f"  return crc == {crc:#x}u ? 0 : 2;"]
    else:
        ending = [*_probes(program, found), "  return 0;"]
    switch = ["      switch (stage) {", *cases, "        default: break;", "      }"]
    return f"""\
static int luci_try(void *arena) {{
{"  uint32_t crc = 0;" if is_integer(program) else ""}
  for (uint32_t turn = 0; turn < {len(found.inputs)}; ++turn) {{
{lines(_fill(program, found))}
    for (int stage = 0; stage < {job.prefix}_STAGES; ++stage) {{
      const int status = {name}_invoke_stage(arena, stage);
      if (status == PAL_JUMP) break;
      if (status != PAL_OK) return status;
{lines(switch) if cases else ""}
    }}
  }}
{lines(ending)}
}}"""


def _watched(program: Program, desktop: Program) -> dict[Source, list[Slot]]:
    """The results that both plans have at the same point."""
    if [s.source for s in program.stages] != [s.source for s in desktop.stages]:
        return {}
    theirs = desktop.stage_results()
    return {
        source: slots
        for source, slots in program.stage_results().items()
        if [(s.tensor_index, s.shape) for s in slots]
        == [(s.tensor_index, s.shape) for s in theirs.get(source, ())]
    }


def _fill(program: Program, found: Trial) -> Iterator[str]:
    inputs = program.plan.main.inputs
    for n, (slot, noise) in enumerate(zip(inputs, found.noises, strict=True)):
        if slot.nbytes:
            value = noise.c_element(slot, f"turn * {len(inputs)} + {n}")
            yield f"    for (uint32_t i = 0; i < {math.prod(slot.shape)}; ++i) {{"
            yield f"      (({c_type(slot)} *)(void *)({address(slot)}))[i] = {value};"
            yield "    }"


def _digest(slots: list[Slot], indent: int) -> Iterator[str]:
    for slot in slots:
        yield f"{' ' * indent}crc = luci_crc(crc, {address(slot)}, {slot.nbytes});"


def _probes(program: Program, found: Trial) -> Iterator[str]:
    for slot, output in zip(program.plan.main.outputs, found.outputs, strict=True):
        values, allowed = output.reshape(-1), tolerance(program, slot, output)
        finite = np.flatnonzero(np.isfinite(values))
        for at in finite[:: max(1, -(-finite.size // _PROBES))]:
            got = f"(float)((const {c_type(slot)} *)(const void *)({address(slot)}))[{at}]"
            with np.errstate(over="ignore"):
                low, high = (np.float32(float(values[at]) + side * allowed) for side in (-1, 1))
            yield f"  if (!luci_within({got}, {real(float(low))}, {real(float(high))})) return 2;"
