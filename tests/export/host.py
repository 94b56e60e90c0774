"""Builds exports for this machine and calls them."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from luci_py import Interpreter
from luci_py.export import export_model
from tests.support.examples import MODELS

GESTURES = MODELS / "gestures_int8.tflite"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
UNUSED = ["-Wno-unused-function", "-Wno-unused-const-variable"]
CLANG = next(filter(shutil.which, ["clang", *(f"clang-{n}" for n in range(30, 13, -1))]), "clang")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


ARM_TOOLS = "arm-none-eabi-gcc", "qemu-system-arm"
CORE_TOOLS = *ARM_TOOLS, "riscv64-unknown-elf-gcc", "qemu-system-riscv32"
needs_arm, needs_cores = needs(*ARM_TOOLS, CLANG), needs(*CORE_TOOLS, CLANG)


def run(*command, cwd=None):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def gestures(count=3):
    """Raw inputs of the int8 model."""
    details = Interpreter(GESTURES).get_input_details()[0]
    scale, zero_point = details["quantization"]
    with np.load(MODELS / "gestures_test.npz") as data:
        raw = np.clip(np.round(data["x"][:count] / scale) + zero_point, -128, 127)
    return raw.astype(np.int8).reshape(count, *details["shape"])


class Built:
    """An export as a shared library, with an arena full of litter."""

    def __init__(self, model, folder, edit=None, flags=("-O1",), **options):
        self.export = export_model(model, folder, **options)
        source = folder / "model.c"
        if edit:
            source.write_text(edit(source.read_text()))
        run(
            "cc",
            "-std=c99",
            *STRICT,
            *flags,
            "-shared",
            "-fPIC",
            source,
            "-lm",
            "-o",
            folder / "m.so",
        )
        self.library = ctypes.CDLL(str(folder / "m.so"))
        self.library.model_input.restype = self.library.model_output.restype = ctypes.c_void_p
        self.memory = np.full(self.export.arena_bytes + 80, 0x5A, np.uint8)
        self.start = -self.memory.ctypes.data % 16
        self.arena = ctypes.c_void_p(self.memory.ctypes.data + self.start)
        self.call("init")

    def call(self, function, *arguments):
        return getattr(self.library, f"model_{function}")(self.arena, *arguments)

    def write(self, inputs):
        for index, array in enumerate(inputs):
            ctypes.memmove(self.call("input", index), array.tobytes(), array.nbytes)

    def read(self, like):
        return [
            np.frombuffer(ctypes.string_at(self.call("output", n), x.nbytes), x.dtype).reshape(
                x.shape
            )
            for n, x in enumerate(like)
        ]

    def invoke(self, inputs, like):
        """Outputs of the types and shapes of the arrays in `like`."""
        self.write(inputs)
        assert self.call("invoke") == 0
        assert (self.memory[self.start + self.export.arena_bytes :] == 0x5A).all()
        return self.read(like)
