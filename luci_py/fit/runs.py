"""How often each step of a plan runs, which loops, branches and streams decide."""

from __future__ import annotations

import contextlib
from collections import Counter

from luci_py.errors import InvokeError, UnsupportedError
from luci_py.limits import Limits
from luci_py.ops.registry import footprint_of
from luci_py.plan.machine import Machine
from luci_py.plan.plan import Call, Plan
from luci_py.targets import target_named

MOST_STEPS = 2_000_000
"""The steps that are followed before giving up. This takes a few seconds."""
# Counters and flags take less work than this, and layers more.
_MOST_CONTROL_WORK = 10_000

Runs = tuple[tuple[int, int], ...]
"""Each step that ran in one invoke, and how many times."""


def invokes(plan: Plan, count: int, limits: Limits) -> Counter[Runs] | None:
    """What `count` invokes run from the initial state, on inputs of zeros. None if they take more
    than `MOST_STEPS`.

    Only small steps are run, on the desktop. That is enough to follow a loop's counter.
    """
    steps = plan.main.steps
    if not any(plan.steps[n].kernel == "jump" or plan.steps[n].jump for n in steps):
        return Counter({tuple((n, 1) for n in steps): count})
    machine = Machine(plan._replace(target="portable"), [0] * len(plan.steps), limits)
    runnable = {n for n in steps if _is_control(plan.steps[n])}
    found, left = Counter[Runs](), MOST_STEPS
    for _ in range(count):
        runs, at = Counter[int](), steps.start
        while at in steps:
            if (left := left - 1) < 0:
                return None
            runs[at] += 1
            step, at = at, at + 1
            # An index may be out of range, since the step that computes it may have been skipped.
            with contextlib.suppress(InvokeError):
                if step in runnable:
                    machine.run(range(step, step + 1))
                    at = machine.handle.position
        found[tuple(runs.items())] += 1
    return found


def never_run(plan: Plan, found: Counter[Runs] | None) -> list[str]:
    """The kinds of operator in the branches and loops that those `invokes` did not enter."""
    ran = {n for runs in found or () for n, _ in runs}
    missed = (plan.steps[n] for n in plan.main.steps if found and n not in ran)
    return sorted({call.source.kind for call in missed if call.kernel != "jump"})


def _is_control(call: Call) -> bool:
    """Whether the desktop can run this step of a device's plan, and at little cost."""
    try:
        f = footprint_of(call.kernel, call.struct(), target_named("portable"))
    except UnsupportedError:
        return False  # Its weights are packed for the device.
    return call.kernel != "host_call" and (
        bool(call.jump) or (not f.tuned_weights and f.work <= _MOST_CONTROL_WORK)
    )
