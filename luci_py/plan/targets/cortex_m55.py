"""Arm Cortex-M55 and M85: Helium."""

from luci_py.plan.target import Target


class CortexM55(Target):
    """The portable loops."""

    name = "cortex-m55"


TARGET = CortexM55()
