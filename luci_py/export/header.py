"""NAME.h: all that firmware sees of a model."""

from __future__ import annotations

import math
from collections.abc import Iterator

from luci_py.errors import ModelError
from luci_py.export.c_text import c_type, comment, integer, lines, real
from luci_py.export.job import ExportJob
from luci_py.export.packages.cores import for_each_core
from luci_py.export.real_values import real_value_functions
from luci_py.formats.data.sound import recorded_rate
from luci_py.plan.plan import Slot


def header(*jobs: ExportJob) -> str:
    """The text of NAME.h, given the model's job for each target that it serves."""
    job = jobs[0]
    name, prefix, plan = job.name, job.prefix, job.program.plan
    tensors = [
        lines(_describe(f"{prefix}_{role}{index}", slot))
        for role, slots in (("INPUT", plan.main.inputs), ("OUTPUT", plan.main.outputs))
        for index, slot in enumerate(slots)
    ]
    described = "\n\n".join(tensors)
    return f"""\
/* The model {name}, exported by luci-py for {", ".join(each.target for each in jobs)}. */
#ifndef LUCI_{name}_H
#define LUCI_{name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* ARENA_BYTES holds state, scratch, inputs and outputs. Align the arena to 16 bytes.
 * STATE_BYTES is its start, which must be kept between invokes. The rest may be lent out. */
{for_each_core({each.target: _sizes(each) for each in jobs}).rstrip()}
#define {prefix}_INPUTS {len(plan.main.inputs)}
#define {prefix}_OUTPUTS {len(plan.main.outputs)}{_sample_rate(job)}{_streaming(job)}

/* real = SCALE * (raw - ZERO_POINT) */

{described}

/* Call it before the first invoke, and again to reset the state.{_resets(job)} */
void {name}_init(void *arena);

/* Where to write an input, or NULL if there is none of that index. Write every input before
 * every invoke, and read the outputs before that: they share their memory. */
void *{name}_input(void *arena, int index);

/* 0 on success. 3: an index out of range, 4: an integer division by zero, 5: a value outside a
 * function's domain, 6: a custom operator failed. */
int {name}_invoke(void *arena);

/* Where to read an output, or NULL if there is none of that index. */
const void *{name}_output(void *arena, int index);

/* 0 if this build gives the desktop's results. 1: the constants are damaged, 2: a result differs,
 * or else an invoke's error. It overwrites the arena and resets the state. */
int {name}_self_test(void *arena);

/* Copy the {prefix}_STATE_BYTES that carry on from one invoke to the next. */
void {name}_save_state(const void *arena, void *saved);
void {name}_restore_state(void *arena, const void *saved);

/* Stages 0 to {prefix}_STAGES - 1, in order, make one invoke: for timing each operator, or for
 * yielding between them. Returns what an invoke does, or 1 if the invoke is over before its last
 * stage, or -1 if there is no such stage. */
int {name}_invoke_stage(void *arena, int stage);
{_trace(job)}
{real_value_functions(job)}

#ifdef __cplusplus
}}
#endif

#endif
"""


def _sizes(job: ExportJob) -> str:
    return f"""\
#define {job.prefix}_ARENA_BYTES {job.arena_bytes}
#define {job.prefix}_STATE_BYTES {job.program.plan.state_bytes}
#define {job.prefix}_STAGES {len(job.program.stages)}"""


def _sample_rate(job: ExportJob) -> str:
    try:
        rate = recorded_rate(job.graph.metadata)
    except ModelError:
        return ""  # Another tool may use the entry's name, and an export needs no rate.
    if not rate:
        return ""
    return f"""

/* The model takes one channel of sound at this rate, in hertz. */
#define {job.prefix}_SAMPLE_RATE {rate}"""


def _streaming(job: ExportJob) -> str:
    if job.timeline is None:
        return ""
    note = "This many, after an init, give the whole model's results."
    if job.timeline.slides and not job.program.reset_period:
        note += "\n * Each invoke after that gives them for the last window of this many steps."
    return f"""

/* An invoke takes one time step. {note} */
#define {job.prefix}_TIME_STEPS {job.timeline.steps}"""


def _resets(job: ExportJob) -> str:
    if not job.program.reset_period:
        return ""
    return f"\n * Each {'sequence' if job.calls > 1 else 'invoke'} also starts from fresh state."


def _trace(job: ExportJob) -> str:
    if not job.has_trace:
        return ""
    return f"""
/* An invoke that hands `write` every operator's results, a line at a time, for `luci compare`. */
int {job.name}_invoke_traced(void *arena, void (*write)(void *context, const char *line),
    void *context);
"""


def _describe(prefix: str, slot: Slot) -> Iterator[str]:
    yield comment(slot.name)
    yield f"#define {prefix}_TYPE {c_type(slot)}"
    yield f"#define {prefix}_RANK {len(slot.shape)}"
    if slot.shape:
        yield f"#define {prefix}_SHAPE {{{', '.join(map(str, slot.shape))}}}"
    yield f"#define {prefix}_COUNT {math.prod(slot.shape)}"
    yield f"#define {prefix}_BYTES {slot.nbytes}"
    if (quantization := slot.quantization) is None:
        return
    scales = [real(scale) for scale in quantization.scales.tolist()]
    zero_points = [integer(zero) for zero in quantization.zero_points.tolist()]
    if len(scales) == 1:
        yield f"#define {prefix}_SCALE {scales[0]}"
        yield f"#define {prefix}_ZERO_POINT ({zero_points[0]})"
    else:
        yield f"#define {prefix}_QUANTIZED_AXIS {slot.quantized_axis}"
        yield f"#define {prefix}_SCALES {{{', '.join(scales)}}}"
        yield f"#define {prefix}_ZERO_POINTS {{{', '.join(zero_points)}}}"
