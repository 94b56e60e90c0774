"""Does a quantized model still do its job, and if not, why?"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from luci_py.check import check
from luci_py.compiler import Settings
from luci_py.errors import InputError
from luci_py.evaluation.cells import find_cells
from luci_py.evaluation.dequantizing import dequantized
from luci_py.evaluation.examined import examine
from luci_py.evaluation.looped_twin import match_looped_twin
from luci_py.evaluation.opening import open_model, read_with_content
from luci_py.evaluation.progress import Progress
from luci_py.evaluation.recordings import Recordings
from luci_py.evaluation.runner import Routine, Runner
from luci_py.evaluation.samples import Samples, load_samples, routine_for
from luci_py.evaluation.scoring import Score
from luci_py.evaluation.tasks import find_task, gives_probabilities
from luci_py.evaluation.thresholds import PROBABILITY_ERROR, Check, Thresholds, check_against
from luci_py.evaluation.twin import Match
from luci_py.formats import ModelSource
from luci_py.formats.data.options import Column, DataOptions, Names
from luci_py.formats.model.source import InputConstants, InputShapes, made_static
from luci_py.graph import Graph
from luci_py.graph.resolved import ResolvedGraph
from luci_py.graph.values import is_quantized
from luci_py.limits import DEFAULT_LIMITS, Limits, whole_number
from luci_py.transforms.joined_parts import joined_parts
from luci_py.validate.confusion import Confusion, ConfusionCounter
from luci_py.validate.curves import Curve, CurveRecorder
from luci_py.validate.detections import Detections
from luci_py.validate.diagnosis.cell_parts import find_parts
from luci_py.validate.diagnosis.state_faults import keeps_state
from luci_py.validate.facts import ModelFacts, model_facts
from luci_py.validate.job import SubsampleResults, ValidationJob
from luci_py.validate.joined import JoinedValidation
from luci_py.validate.metrics import Metric, MetricMeter, meters_for
from luci_py.validate.report import Report
from luci_py.validate.results import LstmErrors
from luci_py.validate.runtime_check import add_runtime_check, arithmetic_notes, likely_runtime
from luci_py.validate.verdict import Verdict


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
    hop: int | None = None,
    columns: Names | None = None,
    label_column: Column | None = None,
    classes: Names | None = None,
    shapes: InputShapes = None,
    constants: InputConstants = None,
    runtime: str | None = None,
    max_error_growth: float | None = None,
    metrics: Sequence[Metric] = (),
    threshold: float | None = None,
    max_changed_detections: int | None = None,
) -> Report:
    """Run a quantized `model` and its float `twin` over `data`, judge it and find the causes.

    A sample is `steps` invokes, from fresh state unless `stream`. `feedback` maps outputs to the
    inputs that they become, by number or name. The verdict uses every sample; layers and
    experiments use up to `diagnosis_samples`. `progress` gets (done, total, stage).

    The model fails if `runtime` refuses it or computes it wrongly, or if it misses a bound of one
    of `metrics`. Without `runtime`, such a mismatch is a warning.

    A joined model takes each sound file as a clip. A score at `threshold` is a detection, and the
    model fails if quantization adds or loses more than `max_changed_detections`.
    """
    if twin is None:
        model = made_static(model, shapes, constants, limits)
    else:
        twin = made_static(twin, shapes, constants, limits)
    thresholds = Thresholds(
        max_accuracy_drop, min_accuracy, min_agreement, min_sqnr, max_error, max_error_growth
    )
    meters = meters_for(metrics, limits)
    count = diagnosis_samples
    if count is not None:
        whole_number(count, "diagnosis_samples")
    _check_detection_options(threshold, max_changed_detections)
    read, content = read_with_content(model, limits)
    graph = open_model(read, Routine(arithmetic=arithmetic, limits=limits))
    checked = check(content or read, runtime or likely_runtime(read, arithmetic), limits=limits)
    routine = routine_for(graph, stream, steps, feedback, limits, arithmetic)
    runner = whole = Runner(graph, routine)
    options, joined = DataOptions(hop, columns, label_column, classes), None
    if halves := joined_parts(read, Settings(limits=limits)):
        recordings = Recordings(data, graph, halves, routine, values, options)
        joined = JoinedValidation(read, halves, twin, recordings, count)
        graph, twin, samples = recordings.second, joined.twin, joined.windows
        runner = Runner(graph, recordings.window_routine)
    else:
        samples = load_samples(data, graph, routine, values, options)
    has_sound = joined is not None and joined.recordings.sound is not None
    if (threshold, max_changed_detections) != (None, None) and not has_sound:
        raise InputError("detections need a model from `luci join`, and sound files as its data")
    job = _job(graph, runner, twin, samples, progress)

    counter, recorder = ConfusionCounter(job.task, samples.class_names), CurveRecorder(job.task)
    observers = [counter.add, recorder.add, *(meter.add for meter in meters)]
    if joined:
        score = joined.score(job, observers, threshold)
    else:
        score = job.score(routine, "Running", observers=observers)
    verdict = Verdict(notes=[*job.notes(score), *(joined.notes if joined else ())])
    confusion = counter.result()
    if confusion and (other_order := confusion.order_note()):
        verdict.notes.append(other_order)
    measured = _judge(
        verdict, job, joined, score, thresholds, meters, max_changed_detections, count
    )
    add_runtime_check(checked, runtime is not None, verdict.findings, verdict.checks)
    verdict.notes += arithmetic_notes(runtime, arithmetic)
    facts = model_facts(content, whole, checked)
    return _report(job, joined, score, verdict, measured, facts, confusion, recorder.curves)


def _job(
    graph: ResolvedGraph,
    runner: Runner,
    twin: ModelSource | Graph | None,
    samples: Samples,
    progress: Progress | None,
) -> ValidationJob:
    """Open the model's loops, match it to its twin and find its recurrent cells."""
    routine = runner.routine
    task = find_task(graph, samples.labels, routine)
    examined = examine(graph, samples, routine)
    match = _reference(examined.graph, twin, samples, routine)
    cells = find_cells(examined)
    fed_back = [graph.main.inputs[n] for n in routine.feedback.values()]
    parts = find_parts(examined.graph.main, cells, fed_back)
    return ValidationJob(
        runner, examined, cells, parts, match, twin is not None, samples, task, progress
    )


def _judge(
    verdict: Verdict,
    job: ValidationJob,
    joined: JoinedValidation | None,
    score: Score,
    thresholds: Thresholds,
    meters: Sequence[MetricMeter],
    max_changed_detections: int | None,
    count: int | None,
) -> SubsampleResults:
    """Add the checks of the score, and the causes that up to `count` samples show."""
    are_probabilities = gives_probabilities(job.model.file, job.runner.routine)
    is_negligible = are_probabilities and score.largest_error < PROBABILITY_ERROR
    checks = thresholds.check(score, is_negligible)
    if joined and max_changed_detections is not None:
        checks.append(_detection_check(joined.detections, max_changed_detections))
    verdict.add_checks(checks, score)
    for meter in meters:
        verdict.add_metric(meter)

    missed = verdict.missed
    measured = joined.diagnose(job, missed, count) if joined else job.diagnose(score, missed, count)
    verdict.add_causes(job, measured, is_negligible)
    if keeps_state(job.runner):
        verdict.add_reset_advice(job, measured.experimenter, joined is not None)
        verdict.add_carryover(job, score, thresholds.accuracy_drop)
    return measured


def _report(
    job: ValidationJob,
    joined: JoinedValidation | None,
    score: Score,
    verdict: Verdict,
    measured: SubsampleResults,
    facts: ModelFacts,
    confusion: Confusion | None,
    curves: list[Curve],
) -> Report:
    rows, layers = measured.layers.tensors.values(), measured.layers.cells.values()
    return Report(
        verdict="pass" if all(c.passed for c in verdict.checks) else "fail",
        model=job.model.file.origin,
        twin=job.match.twin.origin if job.has_twin else None,
        samples=score.samples,
        accuracy=score.accuracy,
        rmse=score.rmse,
        agreement=score.agreement,
        sqnr_db=score.sqnr_db,
        largest_error=score.largest_error,
        checks=verdict.checks,
        findings=verdict.findings,
        notes=verdict.notes,
        subsamples={
            "layers": len(measured.rows.layers),
            "experiments": len(measured.rows.experiments),
        },
        operators=[row for row in rows if not row.in_loop],
        lstms=[layer for layer in layers if isinstance(layer, LstmErrors)],
        output_sqnr_db_by_step=score.sqnr_db_by_step,
        experiments=measured.diagnosis.experiments,
        worst_samples=[joined.located(s) if joined else s for s in score.worst_samples],
        twin_operators=job.match.operators,
        reset_warning=verdict.reset_warning,
        class_names=[*job.samples.class_names] if job.samples.class_names else None,
        confusion=confusion,
        curves=curves,
        metrics=verdict.metrics,
        facts=facts,
        cells=[layer for layer in layers if not isinstance(layer, LstmErrors)],
        loop_operators=[row for row in rows if row.in_loop],
        detections=joined.detections if joined else None,
    )


def _check_detection_options(threshold: float | None, most: int | None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(f"expected threshold to be a number, but got {threshold!r}")
    if most is not None:
        whole_number(most, "max_changed_detections", least=0)


def _detection_check(found: Detections | None, most: int) -> Check:
    if found is None:
        raise InputError("the outputs are no probabilities, so detections need a --threshold")
    what, changed = "the number of detections added or lost", found.added + found.lost
    return check_against("max_changed_detections", what, changed, most, "{:,}")


def _reference(
    model: Graph, twin: ModelSource | Graph | None, samples: Samples, routine: Routine
) -> Match:
    float_graph = dequantized(model)
    if twin is not None:
        return match_looped_twin(model, float_graph, open_model(twin, routine), samples, routine)
    if not any(is_quantized(t) for subgraph in model.subgraphs for t in subgraph.tensors):
        raise InputError(
            f"{model.origin}: expected a quantized model, but all of it is float; name the "
            "quantized model first, and this one after --float"
        )
    return Match(float_graph, float_graph, False, {})
