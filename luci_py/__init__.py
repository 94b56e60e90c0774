"""A microcontroller-style interpreter for quantized TFLite and circle models.

The names in `__all__`, and those in the `__all__` of `luci_py.micro` and `luci_py.rnn`, are the
public API. All else is private.
"""

from luci_py.errors import (
    InputError,
    InvokeError,
    LimitError,
    LuciError,
    ModelError,
    ToolError,
    UnsupportedError,
)
from luci_py.limits import Limits
from luci_py.plan.native import platforms
from luci_py.runtime.interpreter import Interpreter
from luci_py.runtime.litert_face import OpResolverType

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "Interpreter",
    "InvokeError",
    "LimitError",
    "Limits",
    "LuciError",
    "ModelError",
    "OpResolverType",
    "ToolError",
    "UnsupportedError",
    "platforms",
]
