"""oneDNN's GRUs, on one thread. Needs a C compiler and oneDNN 2 (Debian's libdnnl-dev)."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

_OPERANDS = ("x", "h0", "attention", "W", "R", "b", "y")


@functools.cache
def library():
    """None if oneDNN 2 is not installed."""
    header = Path("/usr/include/oneapi/dnnl/dnnl_version.h")
    if not header.exists() or "DNNL_VERSION_MAJOR 2" not in header.read_text():
        return None
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("onednn_gru.c"), Path(folder, "onednn_gru.so")
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", built, "-ldnnl"], check=True)
        loaded = ctypes.CDLL(str(built))
    loaded.omp_set_num_threads(1)
    loaded.gru_open.restype = ctypes.c_void_p
    return loaded


def _pointers(arrays):
    addresses = (arrays[name].ctypes.data if name in arrays else None for name in _OPERANDS)
    return (ctypes.c_void_p * len(_OPERANDS))(*addresses)


class OneDnnGru:
    """Takes the arguments of `cells.gru`, and `dy` if it is to run backward too."""

    def __init__(self, values, dy=None):
        self.values = {name: np.array(value, np.float32) for name, value in values.items()}
        size = (*values["x"].shape, values["h0"].shape[1])
        self.values["y"] = np.zeros((*size[:2], size[3]), np.float32)
        self.gradients = {name: np.zeros_like(value) for name, value in self.values.items()}
        if dy is not None:
            self.gradients["y"][...] = dy
        pointers = _pointers(self.values), None if dy is None else _pointers(self.gradients)
        self.handle = ctypes.c_void_p(library().gru_open(*size, len(values["b"]) == 4, *pointers))
        assert self.handle, "oneDNN refused the GRU"

    def forward(self):
        assert library().gru_forward(self.handle)
        return self.values["y"]

    def backward(self):
        """The gradient of x."""
        assert library().gru_backward(self.handle)
        return self.gradients["x"]
