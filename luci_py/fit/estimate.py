"""The memory and the cycles of an export, from its plan and its target's costs."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from luci_py.compiler import resolve
from luci_py.export import ExportJob
from luci_py.fit.boards import Chip
from luci_py.fit.runs import MOST_STEPS, Runs, invokes
from luci_py.fit.terms import StepWork, specialised, step_work
from luci_py.ops.node import Operands
from luci_py.ops.registry import traits_of
from luci_py.plan.steps import Source
from luci_py.targets import target_named
from luci_py.targets.common.costs import Costs, nearest

# The portable loops have no costs of their own. These are the nearest, being plain C too.
_LIKE_PORTABLE = "rv32imc"
_TABLE_ENTRY_BYTES = 4


class OperatorCost(NamedTuple):
    """One operator, or several fused. Time is None for a core whose cycles are not known."""

    operators: tuple[int, ...]
    kind: str
    macs: int
    ram_bytes: int
    """The part of the arena that is in use while it runs."""
    flash_bytes: int
    """Its constants and its own code, without the code that it shares."""
    cycles: int | None
    milliseconds: float | None


class Timed(NamedTuple):
    """The slowest invoke on some chip."""

    operators: tuple[OperatorCost, ...]
    cycles: int | None
    wait_cycles: int | None
    sequence_cycles: int | None


class Estimate:
    """What does not depend on the chip. `timed` adds that."""

    def __init__(self, job: ExportJob, export_ram: int | None) -> None:
        self.export_ram = export_ram
        self.job, self.plan = job, job.program.plan
        target = target_named(self.plan.target)
        costs = (target if target.core else target_named(_LIKE_PORTABLE)).costs()
        self.notes: list[str] = []
        if not target.core:
            self.notes.append(
                "There is no emulator for this core, so only memory is estimated, and the code and "
                f"the stack are those of {_LIKE_PORTABLE}."
            )
        self._work: dict[int, StepWork] = {}
        self._cycles: dict[int, float] = {}
        self._entries: dict[int, float] = {}
        """The cycles to call a stage, by its first step."""
        self._code: dict[int, int] = {}
        self._specialised = specialised(job.program)
        self._add_steps(costs)
        sizes = [nearest(costs.sizes, work.size_variant)[0] for work in self._work.values()]
        needed = {name for size in sizes for name in size.needs} | self._general_loops(costs)
        self.code_bytes = sum(self._code.values()) + sum(costs.symbol_bytes[n] for n in needed)
        self.stack_bytes = max((size.stack_bytes for size in sizes), default=0)
        self.ram_bytes = self.plan.arena_bytes + self.stack_bytes
        self.flash_bytes = self.plan.constants.size + self.code_bytes
        self.invokes = invokes(self.plan, job.calls, job.settings.limits)
        if self.invokes is None and target.core:
            self.notes.append(
                f"Its loops go on for more than {MOST_STEPS:,} steps on inputs of zeros, so there "
                "is no time; `luci emulate` measures it on your data."
            )

    def _add_steps(self, costs: Costs) -> None:
        target, own_copies = target_named(self.plan.target), self._specialised.steps
        unknown: set[str] = set()
        for stage in self.job.program.stages:
            first_like: dict[tuple[str, bytes], int] = {}
            for n in stage.steps:
                call = self.plan.steps[n]
                # A chain of rows runs few distinct steps many times, from a table.
                first = first_like.setdefault(call[:2], n) if stage.is_chain else n
                if first != n:
                    self._work[n], self._cycles[n] = self._work[first], self._cycles[first]
                    self._code[n] = 1
                    continue
                work = self._work[n] = step_work(call, target, n in own_copies)
                self._cycles[n], is_known = cycles_of(work, costs)
                own = nearest(costs.sizes, work.size_variant)[0].code_bytes
                is_in_table = stage.is_chain and n not in own_copies
                self._code[n] = len(call.params) + (_TABLE_ENTRY_BYTES if is_in_table else own)
                if not is_known:
                    unknown.add(call.source.kind)
            self._entries[stage.steps.start] = costs.stage_cycles
        if unknown:
            self.notes.append(
                f"There are no fitted costs for {', '.join(sorted(unknown))}, so that part of the "
                "time, the code and the stack is a guess; `luci emulate` measures it."
            )

    def _general_loops(self, costs: Costs) -> set[str]:
        """The functions that several kernels call. The compiler cannot specialise those, even if
        each kernel has only one step."""
        inlined = self._specialised.by_export
        kernels = {work.size_variant[0] for n, work in self._work.items() if n not in inlined}
        callers = Counter(
            name for kernel in kernels for name in nearest(costs.sizes, (kernel, "shared"))[0].needs
        )
        return {name for name, count in callers.items() if count > 1}

    def timed(self, chip: Chip | None, mhz: float | None) -> Timed:
        """Without a chip, memory has no wait states."""
        ratio = chip.processor.cycle_ratio if chip else 1.0
        is_timed = self.invokes and ratio and target_named(self.plan.target).core
        counts = self.invokes or Counter({tuple((n, 1) for n in self._work): 1})
        waits = {invoke: self._waits(invoke, chip, mhz) for invoke in counts}
        spent = {
            invoke: {
                n: (runs * self._cycles[n] + self._entries.get(n, 0)) * (ratio or 1)
                + waits[invoke][n]
                for n, runs in invoke
            }
            for invoke in counts
        }
        slowest = max(counts, key=lambda invoke: sum(spent[invoke].values()))
        operators = self._operators(dict(slowest), spent[slowest] if is_timed else None, mhz)
        if not is_timed:
            return Timed(operators, None, None, None)
        cycles = sum(cost.cycles or 0 for cost in operators)
        # The slowest invoke counts as it is shown, with each row rounded.
        totals = {invoke: sum(spent[invoke].values()) for invoke in counts} | {slowest: cycles}
        whole = sum(count * totals[invoke] for invoke, count in counts.items())
        return Timed(operators, cycles, round(sum(waits[slowest].values())), round(whole))

    def _waits(self, invoke: Runs, chip: Chip | None, mhz: float | None) -> dict[int, float]:
        """The cycles that each step waits for its constants. Code is taken to be in a cache."""
        if not (chip and chip.flash and mhz):
            return defaultdict(float)
        flash, waits = chip.flash, {}
        for n, runs in invoke:
            work = self._work[n]
            size = sum(size for _, size in work.constants)
            loaded = size if size <= flash.cache_bytes else work.constant_reads
            if self.plan.constants.size > flash.cache_bytes:
                loaded *= runs
            waits[n] = loaded / flash.line_bytes * chip.wait_cycles(mhz)
        return waits

    def _operators(
        self, runs: dict[int, int], cycles: dict[int, float] | None, mhz: float | None
    ) -> tuple[OperatorCost, ...]:
        """A row for each stage, as in `luci emulate`."""
        macs, in_use, found = self._macs_by_stage(runs), self._arena_in_use(), []
        counted: set[tuple[int, int]] = set()
        for stage in self.job.program.stages:
            constants = {span for n in stage.steps for span in self._work[n].constants} - counted
            counted |= constants
            own = None if cycles is None else round(sum(cycles.get(n, 0) for n in stage.steps))
            found.append(
                OperatorCost(
                    stage.operators,
                    stage.source.kind,
                    macs=macs[stage.steps],
                    ram_bytes=max(in_use[n] for n in stage.steps),
                    flash_bytes=sum(size for _, size in constants)
                    + sum(self._code[n] for n in stage.steps),
                    cycles=own,
                    milliseconds=milliseconds(own, mhz),
                )
            )
        return tuple(found)

    def _arena_in_use(self) -> list[int]:
        """By step. A buffer may lie over the one that it is computed from."""
        spans: list[list[tuple[int, int]]] = [[(0, self.plan.state_bytes)] for _ in self.plan.steps]
        for block in sorted(self.plan.blocks, key=lambda block: block.offset):
            life = range(max(block.first, 0), min(block.last + 1, len(spans)))
            for n in life if block.region == "scratch" else ():
                spans[n].append((block.offset, block.offset + block.size))
        return [*map(_covered, spans)]

    def _macs_by_stage(self, runs: dict[int, int]) -> dict[range, int]:
        """An operator may have several stages. Its products go to the one with its weights."""

        def weight(steps: range) -> tuple[int, int]:
            works = [self._work[n] for n in steps]
            return sum(w.constant_reads for w in works), sum(w.stated_work for w in works)

        macs, found = self._macs(runs), {}
        for steps in sorted((s.steps for s in self.job.program.stages), key=weight, reverse=True):
            sources = {self.plan.steps[n].source for n in steps if n in runs}
            found[steps] = sum(macs.pop((s.subgraph, n), 0) for s in sources for n in s.operators)
        return found

    def _macs(self, runs: dict[int, int]) -> dict[tuple[int, int], int]:
        """By subgraph and operator, as the model's file has them, before any channel is pruned."""
        program, turns = self.job.program, Counter[Source]()
        for n, count in runs.items():
            turns[self.plan.steps[n].source] = max(turns[self.plan.steps[n].source], count)
        times = {(s.subgraph, n): count for s, count in turns.items() for n in s.operators}
        macs: dict[tuple[int, int], int] = {}
        # A loop that the compiler has fused has its products only in the optimized graph.
        for graph in (resolve(program.source_graph, program.settings), program.graph):
            for index, subgraph in enumerate(graph.subgraphs):
                for op in subgraph.operators:
                    keys = [(index, number) for number in op.sources]
                    if keys and not any(map(macs.get, keys)):
                        each = traits_of(op).macs(Operands(op, subgraph))
                        macs[keys[0]] = each * times.get(keys[0], 0)
        return macs


def cycles_of(work: StepWork, costs: Costs) -> tuple[float, bool]:
    """The cycles of one run of a step, and whether all of its loops have fitted costs."""
    total = 0.0
    for variant, counts in work.terms:
        each, is_known = nearest(costs.cycles, variant)
        if not is_known:
            return each["calls"] + each["work"] * work.stated_work, False
        total += sum(count * each.get(name, 0) for name, count in counts.items())
    return total, True


def milliseconds(cycles: int | None, mhz: float | None) -> float | None:
    """The time of that many cycles, if both are known."""
    return None if cycles is None or mhz is None else cycles / (1000 * mhz)


def _covered(spans: list[tuple[int, int]]) -> int:
    """The bytes in the union of spans, which are sorted by their starts."""
    total = reach = 0
    for start, end in spans:
        total, reach = total + max(0, end - max(start, reach)), max(reach, end)
    return total
