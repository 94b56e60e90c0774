"""Watches the real kernels to say whether a quantized model works, and why not."""

from luci_py.validate.comparison import Comparison, compare
from luci_py.validate.results import Finding, Report
from luci_py.validate.runtimes.checking import Compatibility, Problem, check
from luci_py.validate.tracing import Trace, trace
from luci_py.validate.validation import validate

__all__ = [
    "Comparison",
    "Compatibility",
    "Finding",
    "Problem",
    "Report",
    "Trace",
    "check",
    "compare",
    "trace",
    "validate",
]
