"""Quantizes or repairs the second model of a joined one, and joins it again."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from luci_py.compiler import Settings
from luci_py.convert import convert
from luci_py.evaluation.opening import open_model
from luci_py.evaluation.progress import Progress
from luci_py.evaluation.recordings import Recordings
from luci_py.evaluation.recurrent import has_fused_gru
from luci_py.evaluation.runner import Routine
from luci_py.evaluation.samples import routine_for
from luci_py.formats import read_model
from luci_py.formats.data.loading import Dataset
from luci_py.formats.data.options import DataOptions
from luci_py.graph import Graph
from luci_py.limits import Limits
from luci_py.quantize.job import binding_runtime, written
from luci_py.quantize.output.file import file_content
from luci_py.quantize.results import Result
from luci_py.transforms.joined_parts import JoinedParts
from luci_py.transforms.variables import has_state
from luci_py.validate import validate

_INVOKES = 2048
_LEAST_WINDOWS = 128
_ONLY_SECOND = (
    "The first model is as it was. The second was fitted on {:,} of the windows that it gets, and "
    "the changes were measured on those."
)
_SAME_DATA = (
    "This verdict was measured on the recordings that gave those windows, so run `luci validate` "
    "on others too."
)
_NO_LONGER_SLIDES = (
    "The integer layers keep state, so the window no longer slides: an invoke takes {} hops, and "
    "each frame is seen once."
)


def rejoined(parts: JoinedParts, second: Graph, limits: Limits) -> tuple[bytes, int]:
    """The joined file with a new `second` model, and its hop. One with state sees a frame once."""
    hop = parts.frames if has_state(open_model(second, Routine(limits=limits))) else parts.hop
    joined = parts.joined_with(second, hop, Settings(limits=limits))
    return convert(joined.graph, limits=limits).content, hop


@dataclass(frozen=True)
class JoinedJob:
    """The options that concern the joined model, and not only its second part."""

    data: Any
    options: DataOptions
    stream: bool
    steps: int
    limits: Limits
    progress: Progress | None
    runtime: str | None
    thresholds: Mapping[str, Any]
    values: str = "auto"

    def run(
        self,
        parts: JoinedParts,
        twin: Graph,
        model: Graph,
        tool: Callable[[Dataset, int], Result],
        output: str | os.PathLike[str] | None,
    ) -> Result:
        """`tool` makes the new second model from windows, of which a sample has that many steps."""
        limits, settings = self.limits, Settings(limits=self.limits)
        resolved = open_model(model, Routine(limits=limits))
        routine = routine_for(resolved, self.stream, self.steps, None, limits)
        recordings = Recordings(self.data, resolved, parts, routine, self.values, self.options)
        steps = recordings.window_routine.steps
        rows = recordings.pick(max(_LEAST_WINDOWS, _INVOKES // steps))
        # The twin's windows are those that no input scale has clipped.
        windows = recordings.windows(recordings.front(parts.retimed(twin, settings)), rows)
        del recordings  # The validation loads the sound again.
        inputs = [array[:, 0] if steps == 1 else array for array in windows.arrays]
        made = tool(Dataset(inputs, windows.labels, windows.class_names), steps)

        second = read_model(made.content, limits, origin="the quantized second model")
        content, hop = rejoined(parts, second, limits)
        content = file_content(read_model(content, limits), output)
        notes = [_ONLY_SECOND.format(len(rows)), *made.notes]
        if hop != parts.hop:
            notes.append(_NO_LONGER_SLIDES.format(hop))
        repaired = None if model is twin else model
        runtime = binding_runtime(content, self.runtime, has_fused_gru(second), limits, repaired)
        options = replace(self, runtime=runtime).validation_options()
        report = written(content, output, validate(content, self.data, twin, **options))
        report = replace(report, notes=[_SAME_DATA, *report.notes])
        return Result(content, report, made.changes, notes)

    def validation_options(self) -> dict[str, Any]:
        """The keywords for `validate`."""
        own = {k: v for k, v in vars(self).items() if k not in ("data", "options", "thresholds")}
        return own | vars(self.options) | dict(self.thresholds)
