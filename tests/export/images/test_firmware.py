"""Programs that use the runtime: on an emulated core, under the sanitizers, and in C++."""

import numpy as np
import pytest

from luci_py import Interpreter
from luci_py.export import TARGETS, emulate_model, export_model, export_runtime, pack_model
from luci_py.formats import read_model
from tests.export.host import STRICT, gestures, needs, needs_arm, needs_cores, run
from tests.export.images.firmware import HERE, SANITIZED, OnCore, Script, on_desktop
from tests.support.examples import FLOAT, INT8, luci_json
from tests.support.layers import MAKERS
from tests.support.lstms import random_lstm
from tests.support.making import const, model, op, random_inputs, tensor
from tests.support.oracles import slow_unless

DAMAGED = 18


def samples_for(rng, content):
    return [*zip(*random_inputs(rng, read_model(content)), strict=True)]


def add_run(script, content, samples, runtime):
    script.load(pack_model(content, runtime=runtime))
    script.self_test()
    for inputs, outputs in zip(samples, on_desktop(content, samples), strict=True):
        script.invoke(inputs, outputs)


def dense(rng, channels, activation="NONE"):
    weights = const(rng.integers(-127, 128, (channels, 21)), "int8", 0.01)
    x, y = tensor((1, 21), "int8", 0.1, 3), tensor((1, channels), "int8", 0.2, -7)
    return model(op("FULLY_CONNECTED", [x, weights], [y], fused_activation_function=activation))


@needs_arm
def test_firmware_changes_its_model_and_survives_a_damaged_one(tmp_path):
    rng = np.random.default_rng(0)
    other = MAKERS["CONV_2D"](rng, "int8")
    firmware, script = OnCore(tmp_path, "cortex-m4", [INT8, other]), Script()
    samples = [[x] for x in gestures(3)]
    wanted = on_desktop(INT8, samples)
    script.load(pack_model(INT8, runtime=tmp_path))
    script.invoke(samples[0], wanted[0])
    update = pack_model(other, runtime=tmp_path)
    script.load(update, update.data[:-1] + bytes([update.data[-1] ^ 1]), DAMAGED)
    # The LSTM's state has outlived the refusal.
    script.invoke(samples[1], wanted[1])
    add_run(script, other, samples_for(rng, other), tmp_path)
    script.check(firmware)


@needs_cores
@pytest.mark.parametrize(
    "core",
    [slow_unless(c == "cortex-m4", c) for c in TARGETS[1:]],
)
def test_usual_and_unusual_layers_give_the_desktops_bits(core, tmp_path):
    """Some take the loops of device/usual_layers.h, and some just miss them."""
    rng = np.random.default_rng(1)
    models = [dense(rng, 8), dense(rng, 72), dense(rng, 9), dense(rng, 8, "RELU6")]
    models += [random_lstm(rng, "int8", cell_scale=2.0**-n) for n in (*range(8, 16), 11, 12)]
    firmware, script = OnCore(tmp_path, core, models), Script()
    for content in models:
        add_run(script, content, samples_for(rng, content), tmp_path)
    script.check(firmware)


@needs_arm
def test_emulate_measures_a_streaming_image():
    found = luci_json("emulate", INT8, "--interpreter", "--streaming", "--samples", 2)
    assert (found["matches"], found["bit_exact"], found["self_test"]) == (True, True, 0)
    image = pack_model(INT8, target="cortex-m4", streaming=True)
    assert (found["image_bytes"], found["time_steps"]) == (image.image_bytes, 24)
    assert found["flash_bytes"] > image.image_bytes and found["warnings"] == ""
    by_operator = sum(count["instructions"] for count in found["operators"])
    assert by_operator == pytest.approx(found["instructions"], rel=0.05)


@needs_arm
@pytest.mark.slow
@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m55"])
def test_a_portable_float_image_passes_its_self_test_on_a_core(core):
    found = emulate_model(FLOAT, target="portable", core=core, interpreter=True)
    assert (found.matches, found.self_test, found.warnings) == (True, 0, "")


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """A folder with luci.o, and with the int8 example as model.h."""
    folder = tmp_path_factory.mktemp("sanitized")
    export_runtime(folder, models=[INT8, FLOAT])
    pack_model(INT8, folder / "model.h")
    run("cc", *SANITIZED, "-c", "luci.c", cwd=folder)
    run("cc", *SANITIZED, "-I.", HERE / "damage.c", "luci.o", "-lm", "-o", "damage", cwd=folder)
    return folder


@needs("cc")
@pytest.mark.parametrize("count", [5_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_damaged_images_are_refused_and_the_model_stays(sanitized, count):
    assert int(run(sanitized / "damage", count)) == count


@needs("cc")
@pytest.mark.parametrize("count", [5_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_checking_is_safe_when_damaged_tables_have_the_right_crc(sanitized, count):
    image = pack_model(INT8)
    refused = int(run(sanitized / "damage", count, image.image_bytes - image.constant_bytes))
    assert count / 2 < refused < count


@needs("cc", "c++")
def test_a_sketch_for_tflite_micro(sanitized, tmp_path):
    pack_model(FLOAT, tmp_path / "other.cc", name="other")
    sources = HERE / "sketch.cpp", tmp_path / "other.cc", sanitized / "luci.o"
    flags = ["-std=c++11", "-fno-exceptions", "-fno-rtti", *SANITIZED[1:], f"-I{sanitized}"]
    run("c++", *flags, *sources, "-o", tmp_path / "sketch")
    for logging in "-DTF_LITE_STRIP_ERROR_STRINGS", "-DMicroPrintf=printf":
        run("c++", *flags, logging, "-fsyntax-only", HERE / "sketch.cpp")
    refusal, facts, *scores = run(tmp_path / "sketch").splitlines()
    assert "arena is too small" in refusal
    scale, zero_point = Interpreter(INT8).get_input_details()[0]["quantization"]
    assert facts == f"3 24 3 {scale:.9g} {zero_point} 13"
    x = np.arange(-40, 32, dtype=np.int8).reshape(1, 24, 3)
    first, second = (outputs[0].ravel().tolist() for outputs in on_desktop(INT8, [[x], [x]]))
    assert first != second
    assert [[*map(int, line.split())] for line in scores] == [first, second, first]


@needs("cc", "nm")
def test_the_runtime_has_no_variables_and_links_beside_an_export(tmp_path):
    export_runtime(tmp_path, models=[INT8])
    export_model(INT8, tmp_path)
    run("cc", "-std=c99", *STRICT, "-Os", "-fPIE", "-c", "luci.c", "model.c", cwd=tmp_path)
    run("cc", "-r", "luci.o", "model.o", "-o", "both.o", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in run("nm", tmp_path / "luci.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert all(name.startswith("luci_") for kind, name in symbols if kind == "T")
    needed = {name for kind, name in symbols if kind == "U"} - {"__stack_chk_fail"}
    assert needed <= {"memcmp", "memcpy", "memmove", "memset"}
