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
LONGEST_TIMEOUT = 2_000_000
"""In seconds. The operating system takes little more."""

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
    tool_prefix="arm-none-eabi-",
    gcc_package="gcc-arm-none-eabi",
    library_package="libnewlib-arm-none-eabi",
    qemu="qemu-system-arm",
    qemu_package="qemu-system-arm",
    startup="cortex_m.c",
    gcc_flags=(),
    clang_flags=("--target=arm-none-eabi", "-fshort-enums", "-fomit-frame-pointer"),
)
_RISCV = Architecture(
    tool_prefix="riscv64-unknown-elf-",
    gcc_package="gcc-riscv64-unknown-elf",
    library_package="picolibc-riscv64-unknown-elf",
    qemu="qemu-system-riscv32",
    qemu_package="qemu-system-misc",
    startup="riscv.c",
    gcc_flags=("--specs=picolibc.specs", "--picolibc-buildtype=release"),
    clang_flags=("--target=riscv32-unknown-elf", "-fno-addrsig"),
)


class Board(NamedTuple):
    """A machine of QEMU's, and what csrc/boards needs to be built for it."""

    name: str
    linker_script: str
    qemu_flags: str
    c_flags: str = ""


class Core(NamedTuple):
    """A processor and the board that has it."""

    architecture: Architecture
    flags: str
    compiler: str
    """The one whose code is usually faster."""
    board: Board


_AN385 = Board(
    "mps2-an385", "mps2.ld", "-icount shift=7", "-DFPGAIO=0x40028000 -DCOUNTER_HZ=25000000"
)
_AN386 = _AN385._replace(name="mps2-an386")
_AN547 = Board(
    "mps3-an547", "mps3.ld", "-icount shift=7", "-DFPGAIO=0x49302000 -DCOUNTER_HZ=32000000"
)
_VIRT = Board("virt", "virt.ld", "-icount shift=0 -bios none")
CORES = {
    "cortex-m0plus": Core(_ARM, "-mcpu=cortex-m0plus -mthumb -mfloat-abi=soft", "clang", _AN385),
    "cortex-m4": Core(
        _ARM, "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16", "gcc", _AN386
    ),
    "cortex-m55": Core(_ARM, "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard", "clang", _AN547),
    "rv32imc": Core(_RISCV, "-march=rv32imc -mabi=ilp32", "gcc", _VIRT),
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
        if not 0 < timeout <= LONGEST_TIMEOUT:
            raise InputError(f"the timeout must be above 0 and at most {LONGEST_TIMEOUT:,} seconds")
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

    def run(self, *files: str) -> None:
        """Link sources and objects that have a `harness_main`, and run that to its end."""
        board, startup = self.core.board, str(BOARDS / self.core.architecture.startup)
        self._link([*_FLAGS, "-I.", *board.c_flags.split(), startup, *files], "firmware.elf")
        command = [self._qemu, "-machine", board.name, *board.qemu_flags.split()]
        command += ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
        self._run([*command, "-semihosting", "-kernel", "firmware.elf"])

    def _link(self, inputs: Sequence[str], output: str) -> None:
        flags = ["-nostartfiles", "-Wl,--gc-sections", "-L", str(BOARDS)]
        flags += ["-T", str(BOARDS / self.core.board.linker_script)]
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
        except (OSError, ValueError) as error:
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
