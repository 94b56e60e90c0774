"""Arm Cortex-M0 and M0+."""

from luci_py.plan.target import Target


class CortexM0Plus(Target):
    """The portable loops."""

    name = "cortex-m0plus"


TARGET = CortexM0Plus()
