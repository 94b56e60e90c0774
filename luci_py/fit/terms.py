"""Counts what each step of a plan does. Its cycles are the sum of those counts times their costs.

The counts come from the structs that kernels share, wherever a step has them, and otherwise from
its footprint. So a new kernel is counted without a line here.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from luci_py.export import DeviceProgram, specialised_steps
from luci_py.ops.registry import footprint_of
from luci_py.plan.footprint import Footprint, checked_window
from luci_py.plan.matrix import PLAIN
from luci_py.plan.native import Struct, ffi
from luci_py.plan.plan import Call
from luci_py.plan.steps import ABSENT_REF, CONSTANT_BIT, align
from luci_py.plan.window import Window, WindowAxis
from luci_py.targets import Target
from luci_py.targets.common.costs import Variant
from luci_py.transforms.rows import ROW_MOVES

# A larger hint is a size, and not a choice between loops.
_MOST_CHOICE = 7
# For a longer run of bytes, a compiler calls memcpy.
_MOST_INLINED_BYTES = 16
# A layer with packed weights runs the usual loops, once for each group of channels. Moves of rows
# are never a stage of their own, so their costs cannot be fitted apart.
_SAME_LOOP = dict.fromkeys(ROW_MOVES, "copy") | {
    f"grouped_{name}_{dtype}": f"{kernel}_{dtype}"
    for name, kernel in (("dense", "fully_connected"), ("conv", "conv"), ("lstm", "lstm"))
    for dtype in ("s8", "s16", "f32")
}
_Parts = dict[str, list[Struct]]


class CountedLoop(NamedTuple):
    """One loop of a step, and how many times it does each thing."""

    variant: Variant
    counts: dict[str, int]


class StepWork(NamedTuple):
    """What one run of a step does."""

    terms: list[CountedLoop]
    """The kernel's own term comes first."""
    size_variant: Variant
    """What decides the size of its code."""
    stated_work: int
    """Its footprint's figure, which serves if the kernel has no fitted costs."""
    constants: frozenset[tuple[int, int]]
    """The start and the size of each constant that it reads."""
    constant_reads: int
    """The bytes of constants that it loads, since it may go through its weights many times."""


class Specialised(NamedTuple):
    """The steps whose kernel is compiled for their parameters."""

    by_export: set[int]
    """Those that the export gives a copy of their kernel, with all of its loops."""
    steps: set[int]
    """Those, and the ones that are the last to call a kernel, for which the compiler does so."""


def specialised(program: DeviceProgram) -> Specialised:
    """Which steps of an export are specialised."""
    plan, by_export = program.plan, specialised_steps(program)
    others = [n for n in plan.main.steps if n not in by_export]
    calls = Counter(plan.steps[n].kernel for n in others)
    alone = {n for n in others if calls[plan.steps[n].kernel] == 1}
    return Specialised(by_export, by_export | alone)


def step_work(call: Call, target: Target, is_specialised: bool) -> StepWork:
    """`is_specialised` says whether the step has its own copy of its kernel."""
    p = call.struct()
    f, parts = footprint_of(call.kernel, p, target), _parts(p)
    copy = "own" if is_specialised else "shared"
    work = f.work or sum(access.end - access.start for access in f.accesses)
    spans = {
        a.ref: a.end - a.start
        for a in sorted(f.accesses, key=lambda a: a.end)
        if a.ref >= CONSTANT_BIT
    }
    constants = sum(spans.values())
    matrices = [m for m in parts["PalMatrix"] if m.depth and m.channels]
    groups = parts["PalGroups"] or [None] * len(matrices)
    rows, passes = getattr(getattr(p, "dense", p), "rows", 1), 1
    calls = [1] * len(matrices)
    if parts["PalWindow"]:
        window = checked_window(f, parts["PalWindow"][0])
        rows = window.output_pixels
        if parts["PalConvParams"]:
            choices, counts = _gathering(parts["PalConvParams"][0], window, target)
            if parts["PalHybridConvParams"]:
                counts["float outputs"] = rows * matrices[0].channels
            counts = _times(counts, _group_count(groups[0], matrices[0]))
        else:
            depthwise = matrices.pop() if matrices else None
            choices, counts = _sliding(window, depthwise)
            passes = target.filter_passes(depthwise, window) if depthwise else 1
    elif parts["LstmSizeInfo"]:
        size = parts["LstmSizeInfo"][0]
        rows = size.batch_size * size.time_steps
        choices, counts = (), _updating(p, rows, size.state_dimension)
        if parts["PalGroups"]:
            calls = [-(-size.time_steps // p.lstm.layer.chunk), size.time_steps]
    elif matrices:
        choices, counts = (), {}
    elif call.kernel in ROW_MOVES:
        choices, counts = _moving_rows(p, f)
    else:
        choices, counts = _moving(p, f, parts) if "copy" in call.kernel else _mapping(p, f, parts)
        counts |= {"work": work, "loops": f.loop_starts}
    if getattr(p, "is_asymmetric", False):
        # A hybrid layer finds each row's zero point in double precision.
        choices = (*choices, "asymmetric")
    kernel = _SAME_LOOP.get(call.kernel, call.kernel)
    terms = [CountedLoop((kernel, copy, *choices), {"calls": 1, **counts})]
    reads = constants * passes
    for m, g, count in zip(matrices, groups, calls, strict=False):
        weight_bytes = max(a.end - a.start for a in f.accesses if a.ref == m.weights)
        each = _group_count(g, m)
        for variant, made in _product(m, f.item_bytes, rows, weight_bytes, target, copy):
            terms.append(CountedLoop(variant, _times(made, each)))
        loads = target.weight_passes(m, rows)
        if g and g.sections:
            terms.append(_unpacking(g, weight_bytes, each * count))
            loads = count
        elif m.weights < CONSTANT_BIT:
            loads = 1
        # The multipliers and biases are loaded as often as the weights.
        share = m.depth * m.channels / sum(other.depth * other.channels for other in matrices)
        reads += round(constants * share * (loads - 1))
    layouts = [f"layout {m.layout}" for m in matrices[:1]]
    size_variant = (call.kernel, copy, *layouts, *choices[:2])
    return StepWork(terms, size_variant, work, frozenset(spans.items()), reads)


def _times(counts: dict[str, int], factor: int) -> dict[str, int]:
    return {name: count * factor for name, count in counts.items()}


def _group_count(g: Struct | None, m: Struct) -> int:
    """The groups of channels in which a layer with packed weights is computed."""
    return int(g.sections * -(-g.section_channels // m.channels)) if g and g.sections else 1


def _unpacking(g: Struct, group_bytes: int, groups: int) -> CountedLoop:
    form = "nibbles" if g.nibbles.records else "look-ups"
    return CountedLoop((f"groups of {form}",), {"calls": groups, "weights": groups * group_bytes})


def _updating(p: Struct, rows: int, units: int) -> dict[str, int]:
    """A recurrent layer's work besides its products."""
    vectors = _count_present(getattr(getattr(p, "steps", p), "vectors", None))
    counts = {"rows": 1, "units": units, "eights": -(-units // 8), "vectors": units * vectors}
    return _times(counts, rows)


def _parts(p: Struct) -> _Parts:
    """The structs in a step's parameters, by the names of their types."""
    found: _Parts = defaultdict(list)

    def visit(struct: Struct) -> None:
        found[ffi.typeof(struct).cname].append(struct)
        for name, field in ffi.typeof(struct).fields:
            if field.type.kind == "struct":
                visit(getattr(struct, name))

    visit(p[0])
    return found


def _count_present(refs: Struct | None) -> int:
    """How many of an LSTM's optional vectors, such as peepholes, are there."""
    words = memoryview(ffi.buffer(ffi.addressof(refs))).cast("B").cast("I") if refs else ()
    return sum(CONSTANT_BIT <= word < ABSENT_REF for word in words)


def _packer_choices(m: Struct, tiled: int = 0) -> tuple[str, str]:
    """The first hint, which is a form of requantization, and the others, which choose the loop.

    The second may hold `tiled`, the channels that tiles cover, which is no choice.
    """
    form, *others = m.hints
    others[0] *= others[0] != tiled
    loop = "".join(str(hint) if 0 <= hint <= _MOST_CHOICE else "n" for hint in others)
    return f"form {form}", f"loop {loop}{' staged' * (m.scratch != ABSENT_REF)}"


def _product(
    m: Struct, item_bytes: int, rows: int, weight_bytes: int, target: Target, copy: str
) -> Iterator[CountedLoop]:
    """The sums of a matrix product, and what turns them into outputs."""
    tile_rows, tiled = target.tiling(m)
    rows, (form, loop) = align(rows, tile_rows), _packer_choices(m, tiled)
    # A hybrid layer has float operands, but multiplies bytes.
    is_float = weight_bytes >= 4 * m.depth * m.channels and item_bytes in (0, 4)
    inputs = "f32" if is_float else "s16" if item_bytes == 2 else "s8"
    layout = f"layout {m.layout}"
    if m.layout == PLAIN and not is_float and (m.input_zero_point or m.weights_zero_point):
        layout += " with zero points"
    spare = max(m.channels - tiled, 0) * m.depth
    sums = {"weights": rows * max(weight_bytes - spare, 0), "spare weights": rows * spare}
    sums["inputs"] = rows * m.depth
    yield CountedLoop((f"sums {inputs}", layout, loop, copy), sums)
    outputs = {"rows": rows, "outputs": rows * m.channels, "eights": rows * -(-m.channels // 8)}
    outputs["spare outputs"] = rows * max(m.channels - tiled, 0)
    outputs["fours"] = rows * -(-m.channels // 4)
    choices: Variant = (f"to {m.output_bits}", form, copy, _sharing(m), loop, _clamp(m))
    if is_float:
        choices = (copy, "clamped" if math.isfinite(m.real_min) else "unclamped")
    yield CountedLoop((f"outputs {inputs}", layout, *choices), outputs)


def _sharing(m: Struct) -> str:
    """Which channels share a multiplier. In an LSTM those of a gate do, and they are scaled faster
    if the gate fills whole vectors."""
    share = m.channels_per_multiplier
    if share == 1:
        return "per channel"
    return "per tensor" if share % 4 == 0 or share >= m.channels else "per odd run"


def _clamp(m: Struct) -> str:
    return "rectified" if m.output_min >= m.output_zero_point else "signed"


def _taps_inside(axis: WindowAxis) -> list[int]:
    """For each output, the number of its taps that fall on the input."""
    starts = (output * axis.stride - axis.pad for output in range(axis.output))
    return [
        max(
            0,
            min(axis.taps, -((start - axis.input) // axis.dilation))
            - max(0, -(start // axis.dilation)),
        )
        for start in starts
    ]


def _border_pixels(window: Window) -> int:
    """The outputs whose filter reaches into the padding."""
    inner = math.prod(_taps_inside(axis).count(axis.taps) for axis in (window.y, window.x))
    return window.output_pixels - window.batches * inner


def _gathering(p: Struct, window: Window, target: Target) -> tuple[Variant, dict[str, int]]:
    """A convolution's work besides its products."""
    pixels, border = window.output_pixels, _border_pixels(window)
    if p.patches == ABSENT_REF:
        return ("pointwise",), {"pixels": pixels}
    counts = {"pixels": pixels, "runs": pixels * window.y.taps, "items": pixels * p.matrix.depth}
    counts["border pixels"], counts["border runs"] = border, border * window.y.taps
    counts["border taps"] = border * window.y.taps * window.x.taps
    counts["border items"] = border * p.matrix.depth
    is_dense = window.x.dilation == 1 and window.channels == p.input_pixel_stride
    counts["scattered taps"] = 0 if is_dense else pixels * window.y.taps * window.x.taps
    words = "words" if window.channels % 4 == 0 else "bytes"
    _, loop = _packer_choices(p.matrix, target.tiling(p.matrix).channels)
    return (f"{words} tile {p.tile}", loop), counts


def _sliding(window: Window, m: Struct | None) -> tuple[Variant, dict[str, int]]:
    """A depthwise filter `m`, or a pool."""
    y, x, pixels = window.y, window.x, window.output_pixels
    channels = m.channels if m else window.channels
    taps = window.batches * sum(_taps_inside(y)) * sum(_taps_inside(x))
    counts = {"pixels": pixels, "taps": taps}
    for name, number in ("", channels), (" in eights", -(-channels // 8)), (" spare", channels % 4):
        counts |= {f"outputs{name}": pixels * number, f"products{name}": taps * number}
    counts["products in fours"] = taps * -(-channels // 4)
    counts["outputs in sixteens"] = pixels * -(-channels // 16)
    counts["lines"] = window.batches * y.output * channels
    counts["columns"] = window.batches * x.output * channels
    counts["border outputs"] = _border_pixels(window) * channels
    counts["runs"] = window.batches * sum(_taps_inside(y)) * x.output * channels * (x.taps > 1)
    if m is None:
        return (), counts
    is_usual = (y.taps, x.taps, y.dilation, x.dilation) == (3, 3, 1, 1)
    shape = "multiplied" if channels != window.channels else "3x3" if is_usual else "any"
    # A vector of sixteen lanes can hold several narrow pixels.
    width = "narrow" if channels <= 8 else "wide"
    choices = " ".join(_packer_choices(m)), f"stride {min(x.stride, 2)}", width
    return (f"layout {m.layout} {shape}", *choices), counts


def _moving(p: Struct, f: Footprint, parts: _Parts) -> tuple[Variant, dict[str, int]]:
    """A copy is fast if it can move whole words."""
    numbers = [access.ref for access in f.accesses]
    if not parts["PalStridedCopyParams"]:
        return ("words" if math.gcd(*numbers) % 4 == 0 else "bytes",), {}
    copy = parts["PalStridedCopyParams"][0]
    axes = list(copy.axes[0 : copy.rank])
    numbers += [stride for axis in axes for stride in (axis.input_stride, axis.output_stride)]
    runs = math.prod(axis.count for axis in axes)
    choice = "words" if math.gcd(*numbers) % 4 == 0 else "bytes"
    if copy.run_bytes in (1, 2, 4, 8):
        choice = f"runs of {copy.run_bytes}"
    counts = {"runs": runs, "bytes": runs * copy.run_bytes}
    counts["outer runs"] = runs // axes[0].count if axes else 0
    return ("long" if copy.run_bytes > _MOST_INLINED_BYTES else "short", choice), counts


def _moving_rows(p: Struct, f: Footprint) -> tuple[Variant, dict[str, int]]:
    """As a plain copy for each run, whose work is the bytes that it reads and writes."""
    is_shift = hasattr(p, "buffer")
    if is_shift:
        places = [p.buffer + p.source, p.buffer + p.destination]
    else:
        places = [p.input, p.output, *(p.input_stride, p.output_stride) * (p.count > 1)]
    choice = "words" if math.gcd(*places) % 4 == 0 else "bytes"
    return (choice,), {"calls": 1 if is_shift else p.count, "work": 2 * f.work}


def _mapping(p: Struct, f: Footprint, parts: _Parts) -> tuple[Variant, dict[str, int]]:
    """Any other kernel."""
    choices = [f"operation {p.operation}"] if hasattr(p, "operation") else []
    if multipliers := parts["PalMultiplier"]:
        choices.append("shifts" if all(m.significand == 1 << 30 for m in multipliers) else "scales")
    counts = {"written": sum(a.end - a.start for a in f.accesses if a.writes)}
    for layout in parts["PalBroadcast"]:
        counts["runs"] = math.prod(axis.count for axis in layout.axes[0 : layout.rank])
        counts["repeats"] = counts["runs"] * layout.count * (layout.repeated >= 0)
    if hasattr(p, "inner"):
        choices.append("rows" if p.inner == 1 else "columns")
    if isinstance(rows := getattr(p, "rows", None), int):
        counts["rows"] = rows
    return tuple(choices), counts
