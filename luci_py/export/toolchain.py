"""The cross compilers and the emulated boards."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from luci_py.errors import InputError, ToolError
from luci_py.plan.c_files import BOARDS

COMPILERS = ("gcc", "clang")

_FLAGS = ("-O2", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-ffunction-sections")
_FLAGS_OF_EXPORT = (*_FLAGS, "-fdata-sections")
_CLANGS = ("clang", *(f"clang-{version}" for version in range(30, 13, -1)))
_CAUSES = {
    "fatal: Lockup": "the core locked up, as it does when the board's 64 KiB of stack overflow; "
    "check the compiler flags and the locals of any custom operator",
    "will not fit in region": "the model is too large for the emulated board; the M0+ and the M4 "
    "have 4 MiB of flash and 16 of RAM, and cortex-m55 and rv32imc about 64 of each",
}
"""Of a tool's failure, by a phrase in its output."""


class Architecture(NamedTuple):
    """Tools, each with its Debian package. GCC links Clang's objects too."""

    tool_prefix: str
    gcc_package: str
    library_package: str
    qemu: str
    qemu_package: str
    startup: str
    gcc_flags: tuple[str, ...]
    clang_flags: tuple[str, ...]


_ARM = Architecture(
    *("arm-none-eabi-", "gcc-arm-none-eabi", "libnewlib-arm-none-eabi"),
    *("qemu-system-arm", "qemu-system-arm", "cortex_m.c"),
    gcc_flags=(),
    clang_flags=("--target=arm-none-eabi", "-fshort-enums", "-fomit-frame-pointer"),
)
_RISCV = Architecture(
    *("riscv64-unknown-elf-", "gcc-riscv64-unknown-elf", "picolibc-riscv64-unknown-elf"),
    *("qemu-system-riscv32", "qemu-system-misc", "riscv.c"),
    gcc_flags=("--specs=picolibc.specs", "--picolibc-buildtype=release"),
    clang_flags=("--target=riscv32-unknown-elf", "-fno-addrsig"),
)


class Core(NamedTuple):
    """A processor and the QEMU board that has it."""

    architecture: Architecture
    flags: str
    compiler: str
    """The one whose code is usually faster."""
    board: str
    qemu_flags: str
    board_flags: str = ""


_MPS2 = "-DFPGAIO=0x40028000 -DCOUNTER_HZ=25000000"
CORES = {
    "cortex-m0plus": Core(
        _ARM,
        "-mcpu=cortex-m0plus -mthumb -mfloat-abi=soft",
        *("clang", "mps2-an385", "-icount shift=7", _MPS2),
    ),
    "cortex-m4": Core(
        _ARM,
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16",
        *("gcc", "mps2-an386", "-icount shift=7", _MPS2),
    ),
    "cortex-m55": Core(
        _ARM,
        "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard",
        *("clang", "mps3-an547", "-icount shift=7", "-DFPGAIO=0x49302000 -DCOUNTER_HZ=32000000"),
    ),
    "rv32imc": Core(
        _RISCV, "-march=rv32imc -mabi=ilp32", "gcc", "virt", "-icount shift=0 -bios none"
    ),
}


class Size(NamedTuple):
    """Of a linked image."""

    flash: int
    statics: int


class Toolchain:
    """Builds for one core and runs on it, all inside `folder`. No tool may outlast `timeout`."""

    def __init__(self, core: str, compiler: str | None, folder: Path, timeout: float) -> None:
        if core not in CORES:
            raise InputError(f"there is no core {core!r}; choose from {', '.join(CORES)}")
        if compiler not in (None, *COMPILERS):
            raise InputError(f"there is no compiler {compiler!r}; choose gcc or clang")
        self.core, self.folder, self.timeout = CORES[core], folder, timeout
        tools = self.core.architecture
        gcc = _find([f"{tools.tool_prefix}gcc"], f"{tools.gcc_package} {tools.library_package}")
        self._size = _find([f"{tools.tool_prefix}size"], tools.gcc_package)
        self._qemu = _find([tools.qemu], tools.qemu_package)
        self._gcc = [gcc, *self.core.flags.split(), *tools.gcc_flags]
        self._compiler = self._gcc
        headers = self._library_headers()
        if compiler is None and any(map(shutil.which, _CLANGS)):
            compiler = self.core.compiler
        if compiler == "clang":
            self._compiler = [_find(_CLANGS, "clang"), *tools.clang_flags]
            self._compiler += [*self.core.flags.split(), "-isystem", headers]

    def version(self) -> str:
        """The compiler's own words."""
        return self._run([self._compiler[0], "--version"]).stdout.splitlines()[0]

    def compile(self, source: str, flags: Sequence[str] = ()) -> str:
        """Make `source`'s object file; returns the warnings."""
        return self._run([*self._compiler, *_FLAGS_OF_EXPORT, *flags, "-c", source]).stderr

    def measure(self, object_file: str, roots: Sequence[str]) -> Size:
        """Link only what those functions need, library routines included."""
        kept = [f"-Wl,--undefined={root}" for root in roots]
        self._link([object_file, *kept, f"-Wl,--entry={roots[0]}"], "alone.elf")
        text, data, bss = self._run([self._size, "alone.elf"]).stdout.splitlines()[1].split()[:3]
        return Size(int(text) + int(data), int(data) + int(bss))

    def run(self, object_file: str) -> None:
        """Link with the harness and run that to its end."""
        sources = [str(BOARDS / name) for name in ("harness.c", self.core.architecture.startup)]
        flags = [*_FLAGS, "-I.", *self.core.board_flags.split()]
        self._link([*flags, *sources, object_file], "firmware.elf")
        command = [self._qemu, "-machine", self.core.board, *self.core.qemu_flags.split()]
        command += ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
        self._run([*command, "-semihosting", "-kernel", "firmware.elf"])

    def _link(self, inputs: Sequence[str], output: str) -> None:
        script = self.core.board.partition("-")[0] + ".ld"
        flags = ["-nostartfiles", "-Wl,--gc-sections", "-L", str(BOARDS)]
        flags += ["-T", str(BOARDS / script)]
        self._run([*self._gcc, *inputs, *flags, "-lm", "-o", output])

    def _library_headers(self) -> str:
        """The folder of the C library's headers, which Clang does not know."""
        (self.folder / "probe.c").write_text("#include <string.h>\n")
        try:
            text = self._run([*self._gcc, "-E", "probe.c"]).stdout
        except ToolError as error:
            package = self.core.architecture.library_package
            raise ToolError(f"no C library was found (apt install {package}): {error}") from None
        return str(re.findall(r'"(.*)[/\\]string\.h"', text)[0])

    def _run(self, command: Sequence[str]) -> subprocess.CompletedProcess[str]:
        tool = Path(command[0]).name
        try:
            done = subprocess.run(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise ToolError(
                f"{tool} did not finish in {self.timeout:g} s; allow a longer timeout"
            ) from None
        except OSError as error:
            raise ToolError(f"cannot start {tool}: {error}") from None
        if done.returncode:
            said = (done.stderr + done.stdout)[:4000].rstrip()
            causes = (cause for sign, cause in _CAUSES.items() if sign in said)
            raise ToolError(next(causes, f"{tool} failed:\n{said}"))
        return done


def _find(names: Sequence[str], packages: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise ToolError(f"{names[0]} is not on the PATH; on Debian or Ubuntu: apt install {packages}")
