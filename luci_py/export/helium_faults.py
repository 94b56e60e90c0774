"""Keeps an export clear of two faults in Clang's vectorisers for Helium, whatever its flags.

1. It turns a strided loop into gathers, and then miscounts the loop around that one.
2. It turns an integer times a power of two into a fixed-point conversion, and may then encode the
   wrong number of bits. That needs no loop: four such products in a row are enough.

So no loop is vectorised, and no such factor is seen. The Helium loops are vectors as written.
"""

from __future__ import annotations

import math
import re

from luci_py.export.c_text import floats
from luci_py.plan.native import Struct

MACROS = """\
/* Clang miscompiles some of what it vectorises for Helium: strided loops, and integers times a
 * power of two. So it may vectorise no loop, and is not shown parameters with such a factor. */
#if defined(__clang__) && defined(__ARM_FEATURE_MVE)
#define LUCI_AS_WRITTEN _Pragma("clang loop vectorize(disable)")
static inline const void *luci_unseen(const void *params) {
  __asm__("" : "+r"(params));
  return params;
}
#else
#define LUCI_AS_WRITTEN
#define luci_unseen(params) (params)
#endif"""

# The `while` that ends a `do` starts no loop.
_LOOP = re.compile(r"(?<!\} )\b(?=(for|while) \(|do \{)")


def as_written(source: str) -> str:
    """Marks every loop of C text that is formatted as ours is."""
    return _LOOP.sub("LUCI_AS_WRITTEN ", source)


def has_power_of_two(params: Struct) -> bool:
    """Whether a step's parameters have to go through `luci_unseen`."""
    return any(abs(math.frexp(x)[0]) == 0.5 and abs(x) != 1 for x in floats(params))
