"""32-bit RISC-V with multiplication."""

from luci_py.plan.target import Target


class Rv32imc(Target):
    """The portable loops."""

    name = "rv32imc"


TARGET = Rv32imc()
