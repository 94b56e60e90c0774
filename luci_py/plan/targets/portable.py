"""Plain C for any processor."""

from luci_py.plan.target import Target

TARGET = Target()
