"""Fits the costs behind `luci fit`, and writes luci_py/targets/costs/TARGET.json.

    python -m benchmarks.fit_costs [-t cortex-m4] [--cache FOLDER]

It emulates the generated layers of `benchmarks.fit_layers`, and no real model. Run it after any
change to a device's loops, and then `benchmarks.fit_accuracy`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import statistics
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from benchmarks.fit_layers import Generated, generated, inputs_for
from benchmarks.fit_measuring import Measured, measure
from luci_py.export import stages
from luci_py.export.job import prepare
from luci_py.fit import terms
from luci_py.fit.estimate import cycles_of
from luci_py.fit.runs import invokes
from luci_py.fit.terms import StepWork, specialised, step_work
from luci_py.targets import device_names, target_named
from luci_py.targets.common.costs import FOLDER
from luci_py.transforms.rows import OverBudgetError

# How strongly a variant's costs are drawn to those of the variant that it refines. At 1, that
# counts as much as one measured layer for each cost.
PULL = 0.25
# To double a cost, plus these cycles, counts as much as this error in one stage.
RESTRAINT, USUAL_CYCLES = 0.06, 10
# A variant is kept if it changes some stage's cycles by this share, or its sizes by these bytes.
LEAST_CHANGE, LEAST_BYTES = 0.03, 48


class Sample(NamedTuple):
    """One stage: its steps with their runs, and what it measured."""

    steps: list[tuple[StepWork, int]]
    measured: Measured
    """Its code is without the steps' parameters, whose size a plan tells."""
    is_chain: bool


def samples_of(case: Generated, target: str, cache: Path | None, symbols: dict) -> list[Sample]:
    def forced(program):
        return set(program.plan.main.steps if case.is_specialised else ())

    with contextlib.ExitStack() as patches:
        for module in (stages, terms) if case.is_specialised is not None else ():
            patches.enter_context(mock.patch.object(module, "specialised_steps", forced))
        ram, job_within = None, partial(prepare, case.model, target, streaming=case.streaming)
        try:
            job = job_within(ram=1 if case.in_rows else None)
        except OverBudgetError as error:
            job = job_within(ram=(ram := error.least_bytes))
        plan, own_copies = job.program.plan, specialised(job.program).steps
        main = job.graph.main
        inputs = [*inputs_for(np.random.default_rng(0), [main.tensors[i] for i in main.inputs])]
        build = measure(case.model, job, inputs, cache, ram=ram, streaming=case.streaming)
    for name, size in build.symbol_bytes.items():
        symbols[name].append(size)
    runs = Counter()
    for invoke, count in invokes(plan, job.calls, job.settings.limits).items():
        runs.update({step: times * count for step, times in invoke})
    found = []
    for stage, measured in zip(job.program.stages, build.stages, strict=True):
        ran = [n for n in stage.steps if runs[n]]
        steps = [
            (step_work(plan.steps[n], target_named(target), n in own_copies), runs[n]) for n in ran
        ]
        structs = sum(len(plan.steps[n].params) for n in stage.steps)
        measured = measured._replace(code_bytes=measured.code_bytes - structs)
        found += [Sample(steps, measured, stage.is_chain)] if steps else []
    return found


def fit_level(samples: list[Sample], stage_cycles: int, depth: int, table: dict) -> None:
    """Add the variants of that many words to `table`."""
    columns, entries = {}, Counter()
    for row, sample in enumerate(samples):
        for work, runs in sample.steps:
            for variant, counts in work.terms:
                for name, count in counts.items():
                    if count:
                        column = columns.setdefault((variant[:depth], name), len(columns))
                        entries[row, column] += runs * count / sample.measured.cycles
    matrix = csr_matrix((list(entries.values()), tuple(zip(*entries, strict=True))))
    parents = np.array(
        [table.get(variant[: depth - 1], {}).get(name, 0) for variant, name in columns]
    )
    costs = np.zeros(len(columns))
    shares = np.array([1 - stage_cycles / sample.measured.cycles for sample in samples])
    # Most kernels share no stage, so each group is solved alone.
    groups, group_of = connected_components(matrix.T @ matrix)
    for group in range(groups):
        chosen = np.flatnonzero(group_of == group)
        block = matrix[:, chosen]
        rows = block.getnnz(axis=1) > 0
        block = block[rows].toarray()
        scales = np.sqrt((block**2).sum(axis=0) / (block != 0).sum(axis=0))
        pull = PULL if depth > 1 else PULL / 20
        # A count that is small in every stage could otherwise get an absurd cost.
        restraint = RESTRAINT / (parents[chosen] + USUAL_CYCLES) / (1 if depth > 1 else 30)
        pulls = np.hypot(pull, restraint / scales)
        system = np.vstack([block / scales, np.diag(pulls)])
        goal = np.concatenate([shares[rows], pulls * parents[chosen] * scales])
        costs[chosen] = nnls(system, goal, maxiter=50 * len(chosen))[0] / scales
    refined = {}
    for (variant, name), cost in zip(columns, costs, strict=True):
        refined.setdefault(variant, dict(table.get(variant[: depth - 1], {})))[name] = cost
    table.update(refined)


def fit_cycles(samples: list[Sample], stage_cycles: int) -> dict:
    """Least squares on relative errors, with no cost below zero, from coarse variants to fine."""
    table = {}
    deepest = max(len(t.variant) for s in samples for work, _ in s.steps for t in work.terms)
    for depth in range(1, deepest + 1):
        fit_level(samples, stage_cycles, depth, table)
    single = [(s.steps[0][0].stated_work, s.measured.cycles) for s in samples if len(s.steps) == 1]
    table[()] = {
        "calls": statistics.median(cycles for work, cycles in single if work <= 16),
        "work": statistics.median(cycles / work for work, cycles in single if work >= 200),
    }
    prune(table, samples)
    return {
        variant: {name: _rounded(cost) for name, cost in costs.items() if cost > 1e-6}
        for variant, costs in table.items()
    }


def prune(table: dict, samples: list[Sample]) -> None:
    """Drop the variants that hardly differ from the ones that they refine, and the costs that
    hardly count, which keeps the files small."""
    uses = defaultdict(list)
    for sample in samples:
        for work, runs in sample.steps:
            for variant, counts in work.terms:
                shares = {name: runs * n / sample.measured.cycles for name, n in counts.items()}
                for depth in range(1, len(variant) + 1):
                    uses[variant[:depth]].append(shares)
    kept = {}
    for variant in sorted(uses, key=len):
        costs = table.pop(variant)
        for name in {name for shares in uses[variant] for name, n in shares.items() if n}:
            if all(
                shares.get(name, 0) * costs[name] < LEAST_CHANGE / 10 for shares in uses[variant]
            ):
                costs[name] = 0
        before = kept.get(variant[:-1], {})
        changes = (
            sum(n * (costs.get(name, 0) - before.get(name, 0)) for name, n in shares.items())
            for shares in uses[variant]
        )
        is_needed = len(variant) == 1 or max(map(abs, changes)) > LEAST_CHANGE
        kept[variant] = costs if is_needed else before
        if is_needed:
            table[variant] = costs


def _rounded(cost: float) -> float:
    return round(cost) if cost >= 100 else float(f"{cost:.3g}")


def fit_sizes(samples: list[Sample]) -> dict:
    """A variant gets the mean code of its stages, their greatest stack, and what half of them need.

    The stages of one step tell most, so those of several count only where there are no others.
    """
    alone, mixed = defaultdict(list), defaultdict(list)
    for steps, measured, _ in (sample for sample in samples if not sample.is_chain):
        variants = {work.size_variant for work, _ in steps}
        for key in {variant[:depth] for variant in variants for depth in range(len(variant) + 1)}:
            share = measured._replace(code_bytes=measured.code_bytes / len(steps))
            (alone if len(variants) == 1 else mixed)[key].append(share)
    table = {}
    for key, found in (mixed | alone).items():
        needs = Counter(name for measured in found for name in measured.needs)
        stacks = [measured.stack_bytes for measured in found]
        table[key] = [
            round(statistics.mean(measured.code_bytes for measured in found)),
            max(stacks) if key else round(statistics.quantiles(stacks, n=10)[-1]),
            sorted(name for name, count in needs.items() if 2 * count >= len(found)),
        ]
    kept = {}
    for key in sorted(table, key=len):
        code, stack, needs = table[key]
        old = next((kept[key[:n]] for n in range(len(key) - 1, 0, -1) if key[:n] in kept), None)
        if not old or needs != old[2] or max(abs(code - old[0]), abs(stack - old[1])) > LEAST_BYTES:
            kept[key] = table[key]
    return kept


def as_json(tables: dict[str, dict]) -> str:
    """With a line for each entry, so that a refit gives a readable diff."""

    def compact(value):
        return json.dumps(value, separators=(",", ":"))

    def lines(table):
        named = {key if isinstance(key, str) else "/".join(key): v for key, v in table.items()}
        return ",\n".join(f"{compact(key)}:{compact(named[key])}" for key in sorted(named))

    return "{" + ",\n".join(f'"{name}": {{\n{lines(t)}\n}}' for name, t in tables.items()) + "}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-t", "--target", action="append", choices=device_names())
    parser.add_argument("--cache", type=Path, help="keep measurements of unchanged code here")
    options, cases = parser.parse_args(), list(generated())
    for target in options.target or device_names():
        symbols = defaultdict(list)
        samples = [s for case in cases for s in samples_of(case, target, options.cache, symbols)]
        # The cheapest stage does next to nothing.
        stage_cycles = min(sample.measured.cycles for sample in samples) * 3 // 4
        cycles = fit_cycles(samples, stage_cycles)
        sizes = fit_sizes(samples)
        used = {name for *_, needs in sizes.values() for name in needs}
        symbol_bytes = {name: round(statistics.median(symbols[name])) for name in used}
        tables = {"cycles": cycles, "sizes": sizes, "symbol_bytes": symbol_bytes}
        tables["stage"] = {"cycles": stage_cycles}
        (FOLDER / f"{target}.json").write_text(as_json(tables))
        costs = target_named(target).costs()
        errors = [
            (stage_cycles + sum(runs * cycles_of(work, costs)[0] for work, runs in steps))
            / measured.cycles
            - 1
            for steps, measured, _ in samples
        ]
        half, most = np.percentile(np.abs(errors), [50, 90])
        print(
            f"{target}: {len(samples)} stages; half are within {half:.1%}, nine in ten {most:.1%}"
        )


if __name__ == "__main__":
    main()
