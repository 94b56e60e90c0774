"""Making models without a converter. See docs/builder.md."""

from luci_py.builder.builder import Builder

__all__ = ["Builder"]
