"""Arm Cortex-M4, M7 and M33: the DSP instructions."""

from luci_py.plan.target import Target


class CortexM4(Target):
    """The portable loops."""

    name = "cortex-m4"


TARGET = CortexM4()
