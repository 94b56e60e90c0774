"""An int8 model that has the right layers and sizes, but scales that come from noise."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from luci_py.compiler import Settings
from luci_py.evaluation.opening import open_model
from luci_py.evaluation.runner import Routine
from luci_py.evaluation.samples import load_samples, routine_for
from luci_py.evaluation.tasks import find_task
from luci_py.formats import read_model
from luci_py.formats.data.options import DataOptions
from luci_py.graph import Graph
from luci_py.limits import Limits
from luci_py.quantize.float_model import FloatModel
from luci_py.quantize.integer.retyping import Types
from luci_py.quantize.joined import rejoined
from luci_py.quantize.output.file import file_content
from luci_py.transforms.joined_parts import joined_parts

_SAMPLES = 2


def draft(original: Graph, limits: Limits, feedback: Mapping[Any, Any] | None = None) -> bytes:
    """What `quantize` would make, as far as its memory and its time go. Its outputs are useless."""
    if not feedback and (parts := joined_parts(original, Settings(limits=limits))):
        second = _calibrated_on_noise(parts.second, limits, None, keep_loops=True)
        return rejoined(parts, read_model(second, limits), limits)[0]
    return _calibrated_on_noise(original, limits, feedback, keep_loops=False)


def _calibrated_on_noise(
    original: Graph, limits: Limits, feedback: Mapping[Any, Any] | None, keep_loops: bool
) -> bytes:
    resolved = open_model(original, Routine(limits=limits))
    source = FloatModel.of(resolved, limits, fused_gru=False, precise=False, keep_loops=keep_loops)
    routine = routine_for(source.graph, bool(feedback), 1, feedback, limits)
    main, rng = source.graph.main, np.random.default_rng(0)
    fed = routine.feedback.values()
    inputs = (main.tensors[index] for n, index in enumerate(main.inputs) if n not in fed)
    noise = [rng.uniform(-1, 1, (_SAMPLES, *t.shape)).astype(t.dtype) for t in inputs]
    samples = load_samples(tuple(noise), source.graph, routine, "auto", DataOptions())
    calibrated = source.calibrate(samples, find_task(source.graph, None, routine), routine)
    return file_content(source.finish(calibrated.search(Types("int8")).model), None)
