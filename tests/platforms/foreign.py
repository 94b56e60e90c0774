"""Platforms that a processor may lack: AArch64 under QEMU, and AVX-512 on emulated intrinsics."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from luci_py.compiler import check_plan
from luci_py.limits import DEFAULT_LIMITS
from luci_py.plan.native import ffi, kernels
from tests.support.corpus import ROOT

HERE = Path(__file__).parent
CSRC = ROOT / "csrc"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wno-unused-function"]

# What the tests here run. Compiling all the kernels for each platform would take minutes.
FAMILIES = ("matrix", "conv", "lstm", "lstm_float", "gru", "binary", "pool", "softmax", "copy")
OTHERS = (
    *("quantize_s8", "dequantize_s8", "lookup_u8", "logistic_s16", "tanh_s16"),
    *("logistic_f32", "tanh_f32", "clip_f32", "gemm_f32", "add_f32", "sub_f32", "mul_f32"),
    *("average_pool_f32", "max_pool_f32", "softmax_f32", "reduce_mean_f32"),
)
KERNELS = [k for k in kernels().values() if k.family in FAMILIES or k.name in OTHERS]


def needed(*choices):
    """The first of these programs or files that is here. CI may not be without it."""
    for choice in choices:
        if found := shutil.which(choice) or (Path(choice).is_absolute() and Path(choice).exists()):
            return choice if found is True else found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{choices[0]} is not installed")


def compile_c(compiler, folder, *arguments):
    """Compile with the lists that the extension's build generates, here put in `folder`."""
    entries = " ".join(f"X({k.name}, {k.params_type}, {k.family})" for k in KERNELS)
    families = dict.fromkeys(k.family for k in KERNELS)
    (folder / "kernel_list.h").write_text(f"#define LUCI_KERNELS(X) {entries}\n")
    (folder / "kernel_sources.h").write_text(
        "".join(f'#include "kernels/{f}.c"\n' for f in families)
    )
    (folder / "build_id.h").write_text('#define LUCI_BUILD_ID ""\n#define LUCI_C_CHECKSUM 0\n')
    includes = [f"-I{path}" for path in (folder, CSRC, ROOT / "pal")]
    done = subprocess.run(
        [compiler, *includes, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[:4000]


def build_for_aarch64(folder):
    """The real table of platforms, less the portable one's kernels."""
    sources = [HERE / "driver.c", CSRC / "executor.c", CSRC / "platforms.c"]
    sources += sorted(CSRC.glob("platforms/neon*.c"))
    alias = "-Wl,--defsym=luci_portable_kernels=0"
    flags = [*STRICT, "-O1", "-static", alias, "-lm", "-o", "driver"]
    compile_c(needed("aarch64-linux-gnu-gcc"), folder, *sources, *flags)
    return folder / "driver"


def build_emulated_avx512(folder):
    needed("/usr/include/simde/x86/avx512.h")
    sources = [HERE / "driver.c", CSRC / "executor.c", HERE / "emulated" / "avx512vnni.c"]
    flags = ["-std=c99", "-O1", "-Wno-psabi", "-isystem", HERE / "emulated", "-lm", "-o", "driver"]
    compile_c(needed("gcc"), folder, *sources, *flags)
    return folder / "driver"


def _job(plan, inputs):
    check_plan(plan, DEFAULT_LIMITS)
    steps, params = [], bytearray()
    for call in plan.steps:
        steps.append((KERNELS.index(kernels()[call.kernel]), len(params), call.jump))
        params += call.params + bytes(-len(call.params) % 8)
    regions = [bytes(ffi.buffer(ffi.new("LuciStep[]", steps))), params, plan.constants.tobytes()]
    main = plan.main
    numbers = [*map(len, regions), plan.arena_bytes]
    numbers += [len(inputs[0]), len(main.inputs), len(main.outputs)]
    numbers += [plan.reset.start, plan.reset.stop, main.steps.start, main.steps.stop]
    slots = [struct.pack("<2I", slot.ref, slot.nbytes) for slot in (*main.inputs, *main.outputs)]
    samples = [array.tobytes() for sample in zip(*inputs, strict=True) for array in sample]
    return b"".join([struct.pack("<11I", *numbers), *regions, *slots, *samples])


def run_foreign(command, plan, inputs):
    """The outputs, with a leading sample axis like the inputs', from a driver's `command`."""
    done = subprocess.run(
        [*command, plan.target], input=_job(plan, inputs), capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()
    record = np.dtype([(str(n), s.dtype, s.shape) for n, s in enumerate(plan.main.outputs)])
    records = np.frombuffer(done.stdout, record)
    return [records[name] for name in record.names]
