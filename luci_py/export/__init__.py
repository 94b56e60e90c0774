"""Putting a model on a microcontroller: C sources, and a trial of them on an emulated core."""

from luci_py.export.emulation import Emulation, emulate_model
from luci_py.export.folder import Export, export_model
from luci_py.export.job import TARGETS

__all__ = ["TARGETS", "Emulation", "Export", "emulate_model", "export_model"]
