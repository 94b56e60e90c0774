"""Does a quantized model still do its job, and if not, why?"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from luci_py.errors import InputError
from luci_py.formats import ModelSource
from luci_py.graph import Graph
from luci_py.limits import DEFAULT_LIMITS, Limits
from luci_py.validate import state_faults
from luci_py.validate.bench import Bench
from luci_py.validate.diagnosis import MOST_EXPERIMENTS, choose_sites, diagnose
from luci_py.validate.layers import measure_layers
from luci_py.validate.looped_twin import match_looped_twin
from luci_py.validate.results import Check, Finding, Report
from luci_py.validate.runner import Routine, Runner
from luci_py.validate.samples import Samples, load_samples, resolve_feedback
from luci_py.validate.scoring import Score, Task, find_task, gives_probabilities
from luci_py.validate.shadow import is_quantized, make_shadow
from luci_py.validate.sites import find_sites
from luci_py.validate.tracing import open_model
from luci_py.validate.twin import Match
from luci_py.validate.verdict import PROBABILITY_ERROR, Thresholds
from luci_py.validate.weight_faults import suspect_weights

Progress: TypeAlias = Callable[[int, int, str], None]

_DIAGNOSIS_SAMPLES = 512
_LEAST_SAMPLES = 16
_EXPERIMENT_WORK = 8e9
"""Multiply-accumulates for all the experiments together, by default."""

_NO_TWIN = (
    "There is no float twin, so the reference is the model's own weights, dequantized. That shows "
    "clipping and rounding of activations, but not what quantizing the weights has lost."
)
_INEXACT_TWIN = (
    "The twin's layers could not all be matched to the model's. The verdict is against the twin, "
    "but layers and experiments use the model's own weights, so they cannot show weight faults."
)
_FLOATS_MISS = (
    "The float model is below --min-accuracy too, so better ranges will not reach it. Look at "
    "the weights, the data and the labels."
)
_RAW_DATA = "The data is already quantized, so clipping of the input cannot be seen."


def validate(
    model: ModelSource | Graph,
    data: Any,
    twin: ModelSource | Graph | None = None,
    *,
    stream: bool = False,
    steps: int = 1,
    feedback: Mapping[Any, Any] | None = None,
    max_accuracy_drop: float | None = None,
    min_accuracy: float | None = None,
    min_agreement: float | None = None,
    min_sqnr: float | None = None,
    max_error: float | None = None,
    diagnosis_samples: int | None = None,
    arithmetic: str = "tflm",
    values: str = "auto",
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress | None = None,
) -> Report:
    """Run a quantized `model` and its float `twin` over `data`, judge it and find the causes.

    A sample is `steps` invokes, from fresh state unless `stream`. `feedback` maps outputs to the
    inputs that they become, by number or name. The verdict uses every sample; layers and
    experiments use up to `diagnosis_samples`. `progress` hears (done, total, stage).
    """
    thresholds = Thresholds(max_accuracy_drop, min_accuracy, min_agreement, min_sqnr, max_error)
    for name, count in (("steps", steps), ("diagnosis_samples", diagnosis_samples)):
        if count is not None and not (isinstance(count, int) and count > 0):
            raise InputError(f"expected {name} to be a whole number above 0, but got {count!r}")
    if feedback and steps == 1 and not stream:
        raise InputError(
            "feedback needs more than one invoke: give --steps with the length of a sample's "
            "sequence, or --stream if the samples follow each other"
        )
    routine = Routine(stream=stream, steps=steps, arithmetic=arithmetic, limits=limits)
    graph = open_model(model, routine)
    routine = replace(routine, feedback=resolve_feedback(graph, feedback or {}))
    runner = Runner(graph, routine)
    samples = load_samples(data, graph, routine, values)
    task = find_task(graph, samples.labels, routine)
    match = _reference(graph, twin, samples, routine)

    def stage(name: str, total: int) -> Callable[[int], None]:
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done, total, name)

        return advance

    score = _score(runner, match.twin, samples, task, stage("Running", len(samples)))
    is_negligible = gives_probabilities(graph, routine) and score.largest_error < PROBABILITY_ERROR
    checks = thresholds.check(score, is_negligible)
    missed = [check.name for check in checks if not check.passed]
    floats_miss = bool(score.accuracy and score.accuracy["float"] < (min_accuracy or 0))
    # A floor that the float model misses too is no fault of any quantization.
    failed = bool(missed) and not (floats_miss and missed == ["min_accuracy"])

    layer_count = min(len(samples), diagnosis_samples or _DIAGNOSIS_SAMPLES)
    rows = samples.pick(layer_count, stream)
    layers = measure_layers(
        graph, match.shadow, samples, rows, routine, stage("Layers", layer_count)
    )
    sites = find_sites(graph, match.shadow)
    count = layer_count if diagnosis_samples else min(layer_count, _affordable(runner, len(sites)))
    bench = Bench(graph, match.shadow, samples.take(samples.pick(count, stream)), task, routine)
    sites = choose_sites(sites, layers, bench, failed)
    # With an inexact twin, a failure may lie wholly in weights that the shadow shares.
    is_hidden = failed and not match.is_exact and bench.observed.damage < score.damage / 8
    diagnosis = diagnose(
        sites, layers, bench, failed and not is_hidden, stage("Experiments", len(sites))
    )

    findings = [] if is_negligible and not failed else [*diagnosis.findings]
    if is_hidden:
        findings.insert(0, _twin_differs(score))
    if not match.is_exact:
        findings += itertools.islice(suspect_weights(graph), 4)
    findings += filter(None, [state_faults.feedback_finding(bench)])
    notes = [] if match.is_exact else [_NO_TWIN if twin is None else _INEXACT_TWIN]
    notes += match.notes
    notes += [_FLOATS_MISS] * (floats_miss and "min_accuracy" in missed)
    notes += [_RAW_DATA] * samples.are_raw
    if runner.plan.states or routine.feedback:
        if not stream:
            notes += filter(None, [state_faults.carryover_note(bench)])
        elif samples.labels is not None:
            fresh_runner = Runner(graph, replace(routine, stream=False))
            fresh = _score(fresh_runner, match.twin, samples, task, stage("Resets", len(samples)))
            allowed = thresholds.accuracy_drop
            if found := state_faults.carryover_finding(graph, score, fresh, allowed):
                _add_carryover(found, fresh, findings, checks, allowed)

    return Report(
        verdict="pass" if all(check.passed for check in checks) else "fail",
        model=graph.origin,
        twin=None if twin is None else match.twin.origin,
        samples=len(samples),
        accuracy=score.accuracy,
        rmse=score.rmse,
        agreement=score.agreement,
        sqnr_db=score.sqnr_db,
        largest_error=score.largest_error,
        checks=checks,
        findings=findings,
        notes=notes,
        subsamples={"layers": layer_count, "experiments": count},
        operators=[*layers.tensors.values()],
        lstms=[*layers.lstms.values()],
        output_sqnr_db_by_step=score.sqnr_db_by_step,
        experiments=diagnosis.experiments,
        worst_samples=score.worst_samples,
        twin_operators=match.operators,
    )


def _reference(
    model: Graph, twin: ModelSource | Graph | None, samples: Samples, routine: Routine
) -> Match:
    shadow = make_shadow(model)
    if twin is not None:
        return match_looped_twin(model, shadow, open_model(twin, routine), samples, routine)
    if not any(is_quantized(t) for subgraph in model.subgraphs for t in subgraph.tensors):
        raise InputError(
            f"{model.origin}: expected a quantized model, but all of it is float; name the "
            "quantized model first, and this one after --float"
        )
    return Match(shadow, shadow, False, {})


def _score(
    runner: Runner, twin: Graph, samples: Samples, task: Task, advance: Callable[[int], None]
) -> Score:
    reference, score = Runner(twin, runner.routine), Score(task, keeps_worst=True)
    for chunk in samples.chunks(4 * sum(slot.nbytes for slot in runner.plan.main.outputs)):
        inputs = chunk.real()
        wanted = reference.outputs(inputs)
        for output in wanted:
            if not (finite := np.isfinite(output).reshape(len(output), -1).all(axis=1)).all():
                raise InputError(
                    f"{twin.origin}: expected finite outputs, but sample "
                    f"{score.samples + int(finite.argmin())} gives NaN or infinity"
                )
        score.add(wanted, runner.outputs(inputs), chunk.labels)
        advance(len(chunk))
    return score


def _affordable(runner: Runner, sites: int) -> int:
    """How many samples the experiments run on by default."""
    work = sum(runner.session.machine.work) * runner.routine.steps
    return max(_LEAST_SAMPLES, int(_EXPERIMENT_WORK / max(1, work * min(sites, MOST_EXPERIMENTS))))


def _twin_differs(score: Score) -> Finding:
    return Finding(
        "weight_mismatch",
        f"The model follows its own dequantized weights closely, yet its output SQNR against the "
        f"twin is {score.sqnr_db:.1f} dB, so the difference lies in the weights or the layers.",
        "Check that the twin is the float model that this one was quantized from.",
        damage=score.damage,
    )


def _add_carryover(
    found: Finding,
    fresh: Score,
    findings: list[Finding],
    checks: list[Check],
    allowed: float,
) -> None:
    """It comes first unless quantization costs more, even with resets, than the lack of them."""
    loss = fresh.accuracy["float"] - fresh.accuracy["quantized"] if fresh.accuracy else fresh.damage
    findings.insert(0 if (found.damage or 0) >= loss else min(1, len(findings)), found)
    message = "carrying the state on must not do worse than a reset before each sample"
    checks.append(Check("state_carryover", found.damage or 0, allowed, False, message))
