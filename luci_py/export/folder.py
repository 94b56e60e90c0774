"""The files of an export."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from luci_py.compiler import Settings
from luci_py.export.header import header
from luci_py.export.program import Program
from luci_py.export.unit import unit
from luci_py.formats import ModelSource, read_model
from luci_py.formats.atomic import write_folder_atomically
from luci_py.graph import Graph


@dataclass(frozen=True)
class Export:
    """What `export_model` made."""

    name: str
    target: str
    arena_bytes: int
    state_bytes: int
    constant_bytes: int
    kernels: tuple[str, ...]
    files: Mapping[str, str] = field(repr=False)
    """The text of each file, by its path in the folder."""

    def to_dict(self) -> dict[str, Any]:
        """What `luci export --json` prints."""
        return {**vars(self), "kernels": [*self.kernels], "files": [*self.files]}


def export_model(
    model: ModelSource | Graph,
    folder: str | os.PathLike[str] | None = None,
    *,
    target: str = "portable",
    name: str = "model",
    arithmetic: str = "tflm",
) -> Export:
    """Make the C sources of a model for `target`, and write them into `folder` if one is given."""
    program = prepare(model, name, Settings(target=target, arithmetic=arithmetic))
    plan, files = program.plan, files_of(program)
    if folder is not None:
        write_folder_atomically(folder, files)
    used = tuple(sorted({call.kernel for call in plan.steps}))
    return Export(
        name, target, plan.arena_bytes, plan.state_bytes, plan.constants.size, used, files
    )


def prepare(model: ModelSource | Graph, name: str, settings: Settings) -> Program:
    """Read and compile."""
    return Program(model if isinstance(model, Graph) else read_model(model), name, settings)


def files_of(program: Program) -> dict[str, str]:
    """By path in the folder."""
    return {f"{program.name}.h": header(program), f"{program.name}.c": unit(program)}
