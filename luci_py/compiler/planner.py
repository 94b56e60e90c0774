"""Places the scratch buffers in as few bytes as it can."""

from __future__ import annotations

import heapq

from luci_py.compiler.liveness import Usage
from luci_py.plan.steps import Buffer


def align(offset: int, alignment: int) -> int:
    """The next multiple of `alignment`."""
    return offset + -offset % alignment


class _Group:
    """Buffers that follow one another at the same address."""

    def __init__(self, buffer: Buffer, usage: Usage) -> None:
        self.buffers = [buffer]
        self.size = buffer.size
        self.alignment = usage.alignments[buffer]
        self.first, self.last = usage.lives[buffer]
        self.offset: int | None = None
        self.rivals: list[_Group] = []


def _groups(usage: Usage) -> list[_Group]:
    group_of = {b: _Group(b, usage) for b in usage.lives if b.region == "scratch"}
    for step, output, source, lead in usage.overlaps:
        born, dying = group_of.get(output.buffer), group_of.get(source.buffer)
        if not born or not dying or born is dying or lead or output.offset or source.offset:
            continue
        if born.first == step == dying.last and len(born.buffers) == 1:
            dying.buffers.append(output.buffer)
            dying.size = max(dying.size, born.size)
            dying.alignment = max(dying.alignment, born.alignment)
            dying.last = born.last
            group_of[output.buffer] = dying
    return list(dict.fromkeys(group_of.values()))


def place_scratch(usage: Usage, start: int) -> int:
    """Give each scratch buffer an offset from `start` on, largest first; returns the end."""
    groups = _groups(usage)
    alive: list[tuple[int, int, _Group]] = []
    for number, group in enumerate(sorted(groups, key=lambda g: g.first)):
        while alive and alive[0][0] < group.first:
            heapq.heappop(alive)
        for _, _, other in alive:
            other.rivals.append(group)
            group.rivals.append(other)
        heapq.heappush(alive, (group.last, number, group))
    end = start
    for group in sorted(groups, key=lambda g: -g.size):
        offset = align(start, group.alignment)
        taken = sorted((g.offset, g.offset + g.size) for g in group.rivals if g.offset is not None)
        for low, high in taken:
            if offset + group.size <= low:
                break
            offset = max(offset, align(high, group.alignment))
        group.offset = offset
        for buffer in group.buffers:
            buffer.offset = offset
        end = max(end, offset + group.size)
    return end
