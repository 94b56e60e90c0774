"""Packages: built by arduino-builder, or by CMake against the files in stand_ins/."""

import configparser
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from luci_py import InputError
from luci_py.cli import main
from luci_py.export import PACKAGES, TARGETS, export_model, export_runtime, pack_model
from luci_py.export.packages.cores import for_each_core
from luci_py.export.toolchain import CORES
from luci_py.plan.c_files import BOARDS
from tests.export.host import needs, run
from tests.support.making import const, model, op, tensor
from tests.support.oracles import run_litert

STAND_INS = Path(__file__).parent / "stand_ins"
SCALE, ZERO_POINT = 0.5, 3
needs_arduino = needs("arduino-builder", "g++")
needs_cpp_for_cores = needs(
    "arm-none-eabi-g++", "riscv64-unknown-elf-g++", "qemu-system-arm", "qemu-system-riscv32"
)


def dense(name=""):
    """A layer whose weights each target packs in its own way."""
    weights = const(np.random.default_rng(0).integers(-127, 128, (8, 32)), "int8", 1 / 64)
    x, y = tensor([1, 32], "int8", 1 / 16, -40), tensor([1, 8], "int8", SCALE, ZERO_POINT)
    x.name = name
    return model(op("FULLY_CONNECTED", [x, weights, None], [y]))


def write(folder, is_runtime, **options):
    if is_runtime:
        return export_runtime(folder, models=[dense()], **options)
    return export_model(dense(), folder, name="dense", **options)


def check_printed(printed, is_runtime, target):
    wanted = run_litert(dense(), [np.zeros((1, 1, 32), np.int8)])[0].ravel().astype(float)
    assert len(set(wanted)) > 4
    if is_runtime:
        title, printed = printed.split("\n", 1)
        assert title == f"luci-py for {target}"
        wanted = (wanted - ZERO_POINT) * SCALE
    assert [*map(float, printed.split())] == wanted.tolist()


def run_sketch(sketch, target, tmp_path):
    """Build it with the libraries in tmp_path/libraries, run it, and return what it printed."""
    hardware = shutil.copytree(STAND_INS / "hardware", tmp_path / "hardware")
    board, command = {"core": "emulated", "board": "TEST"}, []
    board |= dict.fromkeys(("prefix", "flags", "link"), "")
    if core := CORES.get(target):
        tools = core.architecture
        board["prefix"] = tools.tool_prefix
        board["flags"] = " ".join([core.flags, *tools.gcc_flags, core.board.c_flags])
        board["link"] = (
            f'-nostartfiles "-L{BOARDS}" -T{core.board.linker_script} "{BOARDS / tools.startup}"'
        )
        command = [tools.qemu, "-machine", core.board.name, *core.board.qemu_flags.split()]
        command += ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
        command += ["-chardev", "file,id=log,path=log", "-semihosting-config", "chardev=log"]
    text = "".join(f"it.build.{key}={value}\n" for key, value in board.items())
    (hardware / "test/boards/boards.txt").write_text(f"it.name=Test\n{text}")
    for folder in ("build", "libraries", "tools"):
        (tmp_path / folder).mkdir(exist_ok=True)
    run(
        *("arduino-builder", "-compile", "-fqbn", "test:boards:it", "-tools", tmp_path / "tools"),
        *("-hardware", "/usr/share/arduino-builder", "-hardware", hardware),
        *("-libraries", tmp_path / "libraries", "-build-path", tmp_path / "build", sketch),
    )
    if not core:
        return run(tmp_path / "build/firmware.elf")
    command += ["-kernel", "build/firmware.elf"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
    return (tmp_path / "log").read_text()


@pytest.mark.medium(quick=2)
@needs_arduino
@needs_cpp_for_cores
@pytest.mark.parametrize(
    ("target", "is_runtime"),
    [*((target, False) for target in TARGETS), ("cortex-m4", True), ("portable", True)],
)
def test_an_arduino_library_runs_on_each_core(target, is_runtime, tmp_path):
    library = tmp_path / "libraries/library"
    write(library, is_runtime, package="arduino")
    printed = run_sketch(library / "examples/run_model/run_model.ino", target, tmp_path)
    check_printed(printed, is_runtime, target)
    if not is_runtime:
        (built,) = tmp_path.glob("build/libraries/*/dense.c.o")
        prefix = CORES[target].architecture.tool_prefix if target in CORES else ""
        run(f"{prefix}objcopy", "-Obinary", "-j.rodata.luci_constants", built, tmp_path / "packed")
        alone = export_model(dense(), target=target).files["model.c"]
        packed = re.search(r"luci_constants\[\d+\] = \{(.*?)\}", alone, re.S)[1]
        assert (tmp_path / "packed").read_bytes() == bytes(map(int, re.findall(r"\d+", packed)))


@needs_arduino
def test_no_folder_replaces_the_sketch_that_it_is_copied_into(tmp_path):
    sketch = tmp_path / "sketch"
    for number, package in enumerate([None, *PACKAGES]):
        export_model(dense(), sketch / f"src/{number}", name=f"m{number}", package=package)
    export_runtime(sketch / "src/runtime", kernels=["copy"], package="esp-idf")
    (sketch / "sketch.ino").write_text(
        '#include "src/0/m0.h"\n#include "src/1/src/m1.h"\n'
        'void setup() { Serial.print("the sketch"); }\nvoid loop() {}\n'
    )
    assert run_sketch(sketch / "sketch.ino", "portable", tmp_path) == "the sketch"
    assert "app_main" not in run("nm", *tmp_path.glob("build/sketch/**/*.o"))


@needs("cmake", "cc")
@pytest.mark.parametrize("is_runtime", [False, True])
@pytest.mark.parametrize("package", ["zephyr", "esp-idf"])
def test_the_cmake_files_build_the_example(package, is_runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("ZEPHYR_BASE", str(STAND_INS / "zephyr"))
    monkeypatch.setenv("IDF_PATH", str(STAND_INS / "esp-idf"))
    write(tmp_path / "a library", is_runtime, package=package)
    run("cmake", "-S", "a library/examples/run_model", "-B", "build", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    check_printed(run(tmp_path / "build/firmware"), is_runtime, "portable")


@needs("cc")
def test_a_runtime_without_models_has_an_example_that_runs(tmp_path):
    export_runtime(tmp_path, kernels=["fill"], package="zephyr")
    run("cc", "-Isrc", "src/luci.c", "examples/run_model/src/main.c", cwd=tmp_path)
    assert run(tmp_path / "a.out").split() == ["luci-py", "for", "portable", *"0000"]


@needs_cpp_for_cores
@pytest.mark.parametrize(
    ("flags", "target"),
    [
        ("-mcpu=cortex-m0", "cortex-m0plus"),
        ("-mcpu=cortex-m3", "cortex-m0plus"),
        ("-mcpu=cortex-m33+nodsp", "cortex-m0plus"),
        ("-mcpu=cortex-m33", "cortex-m4"),
        ("-mcpu=cortex-m7", "cortex-m4"),
        ("-mcpu=cortex-m55 -mfloat-abi=soft", "cortex-m4"),
        ("-mcpu=cortex-m55 -mfloat-abi=softfp", "cortex-m55"),
        ("-mcpu=cortex-a7", "portable"),
        ("-march=rv32imac -mabi=ilp32", "rv32imc"),
        ("-march=rv32i -mabi=ilp32", "portable"),
        ("-march=rv64imac -mabi=lp64", "portable"),
    ],
)
def test_the_target_of_a_processor(flags, target, tmp_path):
    (tmp_path / "pick.c").write_text(for_each_core({name: name for name in TARGETS}))
    compiler = "arm-none-eabi-gcc" if "cortex" in flags else "riscv64-unknown-elf-gcc"
    assert run(compiler, *flags.split(), "-Wundef", "-E", "-P", tmp_path / "pick.c").split() == [
        target
    ]


def test_the_manifests_have_their_fields_and_no_text_of_the_model():
    source, name = dense('"\n${x} */ evil'), "N" * 63
    files = {p: export_model(source, name=name, package=p).files for p in PACKAGES}
    for texts in files.values():
        assert [path for path in texts if "evil" in texts[path]] == [f"src/{name}.h"]
    properties = dict(
        line.split("=") for line in files["arduino"]["library.properties"].splitlines()
    )
    required = "name version author maintainer sentence paragraph category url architectures"
    assert all(properties[key] for key in required.split())
    assert properties["url"].startswith("https://")
    assert re.fullmatch(r"[A-Za-z][\w .-]{0,62}", properties["name"])
    assert re.fullmatch(r"\d+\.\d+\.\d+", properties["version"])
    manifest = json.loads(files["platformio"]["library.json"])
    assert re.fullmatch(r"[^:;/,@<>]{1,100}", manifest["name"])
    assert f"{manifest['build']['includeDir']}/{manifest['headers']}" in files["platformio"]
    project = configparser.ConfigParser()
    project.read_string(files["platformio"]["examples/run_model/platformio.ini"])
    assert project["env"]["lib_deps"] == "symlink://../.."
    for path in (f"src/{name}.c", f"src/{name}.h"):
        assert files["platformio"][path] == files["arduino"][path]


def test_zephyr_is_asked_for_the_maths_library_only_if_it_is_needed():
    floats = model(op("TANH", [tensor([4])], [tensor([4])]))
    for source in (floats, dense()):
        kconfig = export_model(source, package="zephyr").files["zephyr/Kconfig"]
        assert ("select REQUIRES_FULL_LIBC" in kconfig) == (source is floats)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"package": "mbed"}, "choose from arduino"),
        ({"package": "esp-idf", "target": "cortex-m4"}, "choose from portable, rv32imc"),
        ({"package": "arduino", "name": "Arduino"}, "taken by a header"),
        ({"package": "arduino", "name": "a\nname=b"}, "cannot start a C identifier"),
    ],
)
def test_a_bad_request_writes_nothing(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export_model(dense(), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_commands_and_packing_for_a_packaged_runtime(tmp_path):
    (path := tmp_path / "dense.tflite").write_bytes(dense())
    for package in ("arduino", "zephyr"):
        for command in (["export", str(path)], ["runtime", "--for", str(path)]):
            output = str(tmp_path / f"{package}-{command[0]}")
            result = CliRunner().invoke(main, [*command, "--package", package, "-o", output])
            assert result.exit_code == 0, result.output
            assert ("cortex-m55" in result.stdout) == (package == "arduino")
    assert pack_model(path, runtime=tmp_path / "zephyr-runtime").target == "portable"
    library = tmp_path / "arduino-runtime"
    assert pack_model(path, runtime=library, target="rv32imc").target == "rv32imc"
    with pytest.raises(InputError, match="give the --target"):
        pack_model(path, runtime=library)
