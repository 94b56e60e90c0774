"""Describes the extension `luci_py._native` for setup.py.

The prototypes in pal/kernels/*.h are the kernel list. The enum, the dispatch tables and cffi's
declarations all come from them.
"""

from __future__ import annotations

import hashlib
import os
import re
import runpy
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import cffi

# Relative to the project's root, which setuptools requires of sources.
PAL = Path("pal")
CSRC = Path("csrc")
PACKAGE = Path("luci_py")
GENERATED = Path("build/generated")

PROTOTYPE = re.compile(
    r"^PAL_KERNEL pal_(\w+)\(\s*const PalMemory \*memory,\s+const (\w+) \*p\);", re.MULTILINE
)
INCLUDE = re.compile(r'^#include "(kernels/\w+\.h)"', re.MULTILINE)
NUMBER_MACRO = re.compile(r"#define \w+ (0x[0-9A-F]+u?|\d+)\b")
INLINE_FUNCTION = re.compile(r"^PAL_INLINE [^{]*\{(?:[^\n]*\}$|.*?^\})", re.MULTILINE | re.DOTALL)

# Contraction would let float results differ between platforms where they need not.
GCC_FLAGS = ["-std=c99", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
GCC_FLAGS += ["-fno-trapping-math", "-fvisibility=hidden"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def _headers_in_dependency_order() -> list[Path]:
    ordered: dict[Path, None] = {}

    def visit(header: Path) -> None:
        for included in INCLUDE.findall(header.read_text()):
            visit(PAL / included)
        ordered.setdefault(header)

    for header in sorted(PAL.glob("kernels/*.h")):
        visit(header)
    return list(ordered)


def _declarations(header: Path) -> str:
    """What cffi can parse of a header: its types, numeric macros and exported functions."""
    text = INLINE_FUNCTION.sub("", PROTOTYPE.sub("", header.read_text()))
    lines = [x for x in text.splitlines() if not x.startswith("#") or NUMBER_MACRO.match(x)]
    return "\n".join(lines)


def _write_kernel_list(headers: Sequence[Path]) -> None:
    kernels = [(*found, h.stem) for h in headers for found in PROTOTYPE.findall(h.read_text())]
    digest = hashlib.sha256()
    # A saved plan is reused only by the very code that made it, the Python compiler included.
    for source in sorted([*PAL.rglob("*.[ch]"), *CSRC.glob("*.[ch]"), *PACKAGE.rglob("*.py")]):
        digest.update(source.read_bytes())
    entries = "".join(f" \\\n  X({', '.join(kernel)})" for kernel in kernels)
    GENERATED.mkdir(parents=True, exist_ok=True)
    (GENERATED / "kernel_list.h").write_text(f"#define LUCI_KERNELS(X){entries}\n")
    checksum = runpy.run_path(str(PACKAGE / "plan/checkout.py"))["c_sources_checksum"](Path())
    (GENERATED / "build_id.h").write_text(
        f'#define LUCI_BUILD_ID "{digest.hexdigest()[:16]}"\n#define LUCI_C_CHECKSUM {checksum}u\n'
    )
    families = dict.fromkeys(family for _, _, family in kernels)
    includes = "".join(f'#include "kernels/{family}.c"\n' for family in families)
    (GENERATED / "kernel_sources.h").write_text(includes)


def make_ffi() -> cffi.FFI:
    """LUCI_CFLAGS goes to the compiler and the linker, and LUCI_SANITIZE=1 adds the sanitizers."""
    flags = shlex.split(os.environ.get("LUCI_CFLAGS", ""))
    if os.environ.get("LUCI_SANITIZE") == "1":
        flags += [*SANITIZERS, "-O1", "-g1"]
    headers = _headers_in_dependency_order()
    _write_kernel_list(headers)
    declared = [PAL / "pal.h", *headers, CSRC / "executor.h"]
    ffi = cffi.FFI()
    ffi.cdef("\n".join(_declarations(header) for header in declared))
    is_msvc = sys.platform == "win32"
    ffi.set_source(
        "luci_py._native",
        # The kernels' prototypes are static, and this unit has no use for them.
        "#define PAL_KERNEL PalStatus\n"
        + "".join(
            f'#include "{path.relative_to(path.parts[0]).as_posix()}"\n' for path in declared
        ),
        sources=[str(path) for path in sorted([*CSRC.glob("*.c"), *CSRC.glob("platforms/*.c")])],
        depends=[str(path) for path in sorted([*PAL.rglob("*.[ch]"), *CSRC.glob("*.h")])],
        include_dirs=[str(PAL), str(CSRC), str(GENERATED)],
        libraries=[] if is_msvc else ["m"],
        extra_compile_args=[*([] if is_msvc else GCC_FLAGS), *flags],
        extra_link_args=flags,
    )
    return ffi
