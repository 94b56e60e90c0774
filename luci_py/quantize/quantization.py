"""From a float model to an integer one."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from luci_py.check import require_runtime
from luci_py.compiler import Settings
from luci_py.errors import InputError
from luci_py.evaluation.opening import open_model, read_with_content
from luci_py.evaluation.progress import Progress
from luci_py.evaluation.runner import Routine
from luci_py.evaluation.samples import load_samples, routine_for
from luci_py.evaluation.tasks import find_task, gives_probabilities
from luci_py.evaluation.thresholds import Thresholds
from luci_py.formats import ModelSource
from luci_py.formats.data.options import Column, DataOptions, Names
from luci_py.formats.model.source import InputConstants, InputShapes, made_static
from luci_py.graph import Graph
from luci_py.limits import DEFAULT_LIMITS, Limits
from luci_py.quantize.auto_types.describing import describe_types
from luci_py.quantize.auto_types.margin import Margin
from luci_py.quantize.auto_types.search import TypeSearch
from luci_py.quantize.calibration.samples import (
    LEAST_SAMPLES,
    constant_input_notes,
    require_usable,
    split,
    uneven_feature_notes,
)
from luci_py.quantize.finetuning.training import FineTuning, fine_tune
from luci_py.quantize.float_model import FloatModel
from luci_py.quantize.integer.retyping import Types
from luci_py.quantize.job import Validator, require_labels, require_new_file, training_for
from luci_py.quantize.joined import JoinedJob
from luci_py.quantize.output.file import file_content
from luci_py.quantize.output.indices import narrow_indices
from luci_py.quantize.results import Result, change_between
from luci_py.quantize.tuning.evaluator import Evaluator
from luci_py.transforms.joined_parts import joined_parts

TYPES = {"int8": "int8", "int16x8": "int16", "auto": "int16"}
"""By name, the type of the activations. With "auto" that is only where the search starts."""
_TRY_AUTO = "It fails in int8. With --types auto, the layers that need it get int16."
_NOT_HELD_OUT = (
    "This verdict was measured on the calibration samples. Other data may reach past their ranges, "
    "so run `luci validate` on samples that were not among them."
)


def quantize(
    model: ModelSource | Graph,
    data: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    types: str = "int8",
    fused_gru: bool = False,
    finetune: bool | FineTuning = False,
    stream: bool = False,
    steps: int = 1,
    feedback: Mapping[Any, Any] | None = None,
    max_accuracy_drop: float | None = None,
    min_sqnr: float | None = None,
    seed: int = 0,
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
    keep_loops: bool = False,
) -> Result:
    """Calibrate the float `model` on `data`, make it integer, and validate that.

    `types` is "int8", "int16x8", or "auto" for int8 where that is enough and int16 elsewhere.
    The file is written to `output`, if given, whatever the verdict. `stream`, `steps`, `feedback`,
    the thresholds and `progress` are as for `validate`, and so is `runtime`. Without it, a TFLite
    file fails if TFLite Micro refuses it or computes it wrongly, unless `fused_gru`.

    With `keep_loops`, an LSTM that has no state is not fused, and so gains none. Of a joined model,
    only the second part is quantized, and always in that way.
    """
    model = made_static(model, shapes, constants, limits)
    if types not in TYPES:
        raise InputError(f"expected types to be one of {', '.join(TYPES)}, but got {types!r}")
    thresholds = {
        "max_accuracy_drop": max_accuracy_drop,
        "min_sqnr": min_sqnr,
        "max_error_growth": max_error_growth,
    }
    Thresholds(**thresholds)
    if runtime is not None:
        require_runtime(runtime)
    require_new_file(output, model, data)
    original, old_content = read_with_content(model, limits)
    options = DataOptions(hop, columns, label_column, classes)
    if not feedback and (parts := joined_parts(original, Settings(limits=limits))):
        own: dict[str, Any] = {"types": types, "fused_gru": fused_gru, "finetune": finetune}
        own |= {"seed": seed, "limits": limits, "progress": progress, "runtime": runtime}
        own |= thresholds
        job = JoinedJob(data, options, stream, steps, limits, progress, runtime, thresholds)
        result = job.run(
            parts,
            original,
            original,
            lambda windows, run: quantize(parts.second, windows, steps=run, keep_loops=True, **own),
            output,
        )
        return replace(result, bytes_before=len(old_content) if old_content else None)
    resolved = open_model(original, Routine(limits=limits))
    source = FloatModel.of(resolved, limits, fused_gru, types != "int8", keep_loops)
    routine = routine_for(source.graph, stream, steps, feedback, limits)
    training = training_for(finetune, routine)
    fitted = held_out = load_samples(data, source.graph, routine, "auto", options)
    least = math.ceil(LEAST_SAMPLES / routine.steps) * (4 if training else 1)
    require_usable(fitted, original.origin, least)
    task = find_task(source.graph, fitted.labels, routine)
    require_labels(fitted, task, training, thresholds)
    if training:
        fitted, held_out = split(fitted, seed, in_order=False)

    calibrated = source.calibrate(fitted, task, routine)
    search = calibrated.search(Types(TYPES[types]))
    plain, tuned = search.measure, search.tune(progress=progress)
    message = "chose ranges and rounding by their error, in place of minimum and maximum"
    changes = [change_between("tuning", message, plain, search.measure)]
    if types == "auto":
        margin = Margin(Thresholds(**thresholds), gives_probabilities(source.graph, routine))
        chooser = TypeSearch(calibrated, search, margin, progress)
        _, chosen_types, chosen = chooser.run(Evaluator(resolved, fitted, task, routine))
        message = describe_types(resolved.main, chooser.parts, chosen_types)
        changes.append(change_between("types", message, search.measure, chosen.measure))
        tuned = chosen.model
    notes = [*constant_input_notes(fitted), *source.notes(tuned)]
    if training:
        trained, message = fine_tune(
            tuned, source.graph, fitted, task, routine, training, seed, progress
        )
        evaluator = Evaluator(source.graph, held_out, task, routine)
        before, after = evaluator.measure(tuned.graph), evaluator.measure(trained.graph)
        if after.improves_on(before):
            tuned = trained
            changes.append(change_between("finetuning", message, before, after))
        else:
            notes.append("Fine-tuning gained nothing on the held-out samples, so it was left out.")

    finished = source.finish(tuned)
    if runtime in (None, "tflm", "cmsis-nn"):
        notes += narrow_indices(finished)
    content = file_content(finished, output)
    report = Validator(original, held_out, routine, thresholds, progress).validate_and_write(
        content, output, runtime, fused_gru
    )
    if not training:
        report = replace(report, notes=[_NOT_HELD_OUT, *report.notes])
    if report.misses_threshold and any(f.kind == "input_resolution" for f in report.findings):
        notes += uneven_feature_notes(fitted)
    if types == "int8" and report.misses_threshold:
        notes.append(_TRY_AUTO)
    return Result(
        content, report, changes, notes, bytes_before=len(old_content) if old_content else None
    )
