"""Recurrent cells and the layers around them, with gradients. See docs/training.md."""

from luci_py.rnn._arrays import Gradients
from luci_py.rnn.cells import GRU, LSTM, Grid
from luci_py.rnn.chain import Chain, Layer
from luci_py.rnn.custom import Custom
from luci_py.rnn.layers import Activation, Conv1D, Dense, LastStep

__all__ = [
    "GRU",
    "LSTM",
    "Activation",
    "Chain",
    "Conv1D",
    "Custom",
    "Dense",
    "Gradients",
    "Grid",
    "LastStep",
    "Layer",
]
