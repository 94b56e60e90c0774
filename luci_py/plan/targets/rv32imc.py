"""32-bit RISC-V with multiplication."""

from luci_py.plan.targets.device import Device, Tile


class Rv32imc(Device):
    """The tiles of pal/scalar/register_tiles.h."""

    name = "rv32imc"
    header = "scalar/rv32.h"
    tiles = (Tile(1, 8), Tile(3, 4))


TARGET = Rv32imc()
