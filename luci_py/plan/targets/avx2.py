"""x86-64 with AVX2 and FMA."""

from luci_py.graph import Array
from luci_py.plan.targets.vector import VectorTarget


class Avx2(VectorTarget):
    """Quads take no fewer instructions than pairs here, but half the bytes."""

    name = "avx2"
    header = "x86/avx2.h"
    lanes = 8

    def takes_quads(self, weights: Array, panel: int) -> bool:
        """One row at a time is bound by the weights' bytes. The dot step negates weights."""
        return panel > 2 and bool(weights.min() > -128)


TARGET = Avx2()
