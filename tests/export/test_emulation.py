"""Exports under QEMU."""

import json
import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from luci_py import InputError, Interpreter, ToolError
from luci_py.cli import main
from luci_py.export import TARGETS, emulate_model, emulation
from luci_py.export.toolchain import Toolchain
from luci_py.formats import read_model
from tests.export.host import CLANG, GESTURES, MODELS, gestures, needs, needs_cores, run
from tests.ops.test_detection import random_case
from tests.support.corpus import Case, each_case, needs_corpus
from tests.support.making import const, model, op, random_inputs, tensor
from tests.support.oracles import run_litert, slow_unless

pytestmark = needs_cores

CORES = TARGETS[1:]
BASELINE = """kws_int8 vww_int8 resnet_int8 ad_int8 mnist_lstm_int8 dtln_int8 micro_speech_lstm_int8
    hello_world_int8 bench_lstm_64 bench_lstm_128"""
QUICK = {*zip(["mnist_lstm_int8", "kws_int8", "ad_int8", "dtln_int8"], CORES, strict=True)}


@needs_corpus
@pytest.mark.parametrize(
    ("name", "target"),
    [slow_unless((name, core) in QUICK, name, core) for name in BASELINE.split() for core in CORES],
)
def test_baseline_model_gives_the_recorded_bits(name, target):
    case = Case(name)
    inputs = [x[:4] for x in case.inputs]
    result = emulate_model(case.model_path, inputs, target=target, reset=False)
    assert (result.matches, result.self_test, result.warnings) == (True, 0, "")
    for got, wanted in zip(result.outputs, case.outputs, strict=True):
        np.testing.assert_array_equal(got, wanted[:4])


@pytest.mark.slow
@needs(CLANG)
@each_case("coverage", where=lambda case: case.name.startswith(("one_", "seanet_")))
def test_each_recorded_operator_on_helium_under_clang(case):
    result = emulate_model(case.model_path, case.inputs, target="cortex-m55", reset=False)
    assert (result.self_test, result.warnings) == (0, "")
    case.check(result.outputs)


@pytest.mark.medium(quick=1)
@needs(CLANG)
@pytest.mark.parametrize(
    ("target", "compiler"),
    [("portable", "gcc"), *zip(CORES, ["gcc", "clang", "gcc", "clang"], strict=True)],
)
def test_each_target_with_its_other_compiler(target, compiler):
    xs = gestures()
    result = emulate_model(GESTURES, [xs], target=target, compiler=compiler)
    np.testing.assert_array_equal(result.outputs[0], Interpreter(GESTURES).run_many(xs))
    assert (result.matches, result.warnings, result.static_bytes) == (True, "", 0)
    assert compiler in result.compiler
    by_operator = sum(count.instructions for count in result.operators)
    assert by_operator == pytest.approx(result.instructions, abs=20 * len(result.operators))


@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m55"])
def test_a_debug_build_needs_little_stack(target):
    result = emulate_model(GESTURES, target=target, compiler="gcc", cflags=["-O0"])
    assert (result.bit_exact, result.self_test, result.warnings) == (True, 0, "")
    assert result.stack_bytes < 6000


def test_a_stack_overflow_is_named(monkeypatch):
    _plant(monkeypatch, "volatile char big[100000]; big[0] = 0; model_init(arena); (void)big[0];")
    with pytest.raises(ToolError, match="stack overflow"):
        emulate_model(GESTURES, target="portable", core="cortex-m55", cflags=["-O0"])


def test_a_float_model_is_within_its_tolerance():
    result = emulate_model(MODELS / "gestures_keras3_float.tflite", cflags=["-ffp-contract=fast"])
    assert (result.matches, result.self_test, result.warnings) == (True, 0, "")


@needs_corpus
def test_float_noise_survives_vectorising_for_helium():
    result = emulate_model(Case("keras_while_stateful_float32").model_path, target="cortex-m55")
    assert (result.matches, result.self_test) == (True, 0)


def test_an_integer_image_has_no_floating_point_heap_or_unused_self_test(tmp_path):
    emulate_model(GESTURES, target="cortex-m0plus", keep=tmp_path)
    whole, alone = (run("arm-none-eabi-nm", tmp_path / f) for f in ("firmware.elf", "alone.elf"))
    assert "model_self_test" in whole and "model_self_test" not in alone
    assert not re.search(r"__aeabi_([fd]|\w+2[fd])|[sd]f[23]\b|malloc", whole)


def _plant(monkeypatch, statement):
    """Put a C statement at the start of the invoke."""
    files_of = emulation.files_of

    def edited(job):
        files, head = files_of(job), "int model_invoke(void *arena) {"
        return {**files, "model.c": files["model.c"].replace(head, head + statement)}

    monkeypatch.setattr(emulation, "files_of", edited)


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m55", "rv32imc"])
def test_the_measures_see_a_known_addition(core, monkeypatch):
    options = {"target": "portable", "core": core, "self_test": False, "compiler": "gcc"}
    before = emulate_model(GESTURES, **options)
    nops = '__asm__ volatile(".rept 1000\\n nop\\n .endr");'
    _plant(monkeypatch, "volatile char a[800]; static volatile char b[400]; a[0] = b[0]; " + nops)
    after = emulate_model(GESTURES, **options)
    assert 1000 <= after.instructions - before.instructions <= 1012
    assert 2000 <= after.flash_bytes - before.flash_bytes <= 2064
    assert 800 <= after.stack_bytes - before.stack_bytes <= 832
    assert after.static_bytes == 400


def test_a_difference_is_a_failure(monkeypatch):
    _plant(monkeypatch, "memset(model_input(arena, 0), 100, MODEL_INPUT0_BYTES);")
    result = CliRunner().invoke(main, ["emulate", str(GESTURES)])
    assert result.exit_code == 1 and "FAIL" in result.stdout


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("for (;;) {}", "did not finish in 3 s"),
        ("__builtin_trap();", "took a fault"),
        ("static volatile char big[17 << 20]; big[0] = big[1];", "too large for the emulated"),
        ("((volatile char *)arena)[MODEL_ARENA_BYTES] = 0;", "outside its arena"),
    ],
)
def test_a_run_that_goes_wrong_says_how(statement, message, monkeypatch):
    _plant(monkeypatch, statement)
    with pytest.raises(ToolError, match=message):
        timeout = 3 if "finish" in message else 300
        emulate_model(GESTURES, target="portable", cflags=["-O0"], timeout=timeout)


@pytest.mark.parametrize(
    ("target", "missing", "package"),
    [
        ("cortex-m4", "arm-none-eabi-gcc", "gcc-arm-none-eabi"),
        ("cortex-m55", "qemu", "qemu-system-arm"),
        ("rv32imc", "qemu", "qemu-system-misc"),
        ("cortex-m4", "clang", "clang"),
    ],
)
def test_a_missing_tool_names_its_package(target, missing, package, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if missing in name else which(name))
    with pytest.raises(ToolError, match=f"apt install {package}"):
        emulate_model(GESTURES, target=target, compiler="clang")


def test_bad_requests():
    with pytest.raises(InputError, match="that core alone"):
        emulate_model(GESTURES, target="cortex-m55", core="rv32imc")
    with pytest.raises(InputError, match="same samples"):
        emulate_model(GESTURES, [gestures()[:0]])
    with pytest.raises(InputError, match="a list with an array of samples for each input"):
        emulate_model(GESTURES, gestures())
    with pytest.raises(InputError, match="a list of flags"):
        emulate_model(GESTURES, cflags="-Os")
    for timeout in (0, float("nan"), float("inf")):
        with pytest.raises(InputError, match="timeout"):
            emulate_model(GESTURES, timeout=timeout)


def test_the_command_streams():
    data = str(MODELS / "gestures_test.npz")
    result = CliRunner().invoke(
        main, ["emulate", str(GESTURES), "--data", data, "--streaming", "--json"]
    )
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["bit_exact"], printed["samples"]) == (0, True, 4)
    assert printed["time_steps"] == gestures().shape[2]


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs(CLANG))])
def test_a_uint8_resize_is_exact_where_the_compiler_would_fuse_its_floats(compiler):
    source, output = (tensor((1, size, size, 4), "uint8", 0.1) for size in (7, 30))
    resize = op("RESIZE_BILINEAR", [source, const([30, 30], "int32")], [output])
    content = model(resize)
    inputs = random_inputs(np.random.default_rng(0), read_model(content))
    result = emulate_model(content, inputs, compiler=compiler, cflags=["-std=gnu11"])
    assert (result.self_test, result.warnings) == (0, "")
    np.testing.assert_array_equal(result.outputs[0], run_litert(content, inputs)[0])


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize(
    ("target", "dtype"), [*zip(CORES, ["float32", "uint8", "int8", "float32"], strict=True)]
)
def test_detection(target, dtype):
    seed, is_regular = CORES.index(target), dtype == "float32"
    content, inputs = random_case(np.random.default_rng(seed), dtype, use_regular_nms=is_regular)
    result = emulate_model(content, inputs, target=target)
    assert (result.matches, result.self_test, result.warnings) == (True, 0, "")
    assert result.outputs[3].item() > 0


def _emulate(*arguments):
    return CliRunner().invoke(main, ["emulate", str(GESTURES), *map(str, arguments)])


@pytest.fixture
def recording(tmp_path):
    np.save(tmp_path / "recording.npy", np.resize(gestures(), (7, *gestures().shape[1:])))
    return tmp_path / "recording.npy"


def test_a_stream_is_checked_whole(monkeypatch, recording):
    # The self-test and the profile come first, so only the stream's end can meet this fault.
    np.save(recording, np.concatenate([np.load(recording), np.full_like(gestures()[:1], 77)]))
    spoil = "memset(model_input(arena, 0), 0, MODEL_INPUT0_BYTES);"
    _plant(monkeypatch, f'if (!memcmp(model_input(arena, 0), "MMMMMMMM", 8)) {spoil}')
    whole = json.loads(_emulate("--data", recording, "--stream", "--json").stdout)
    assert (whole["matches"], whole["samples"], whole["skipped"]) == (False, 8, 0)
    part = _emulate("--data", recording, "--stream", "--samples", 5)
    assert part.exit_code == 0 and "on 5 samples of 8; 3 skipped" in part.stdout


def test_a_recording_is_cut_into_windows(tmp_path):
    np.save(path := tmp_path / "rows.npy", np.resize(gestures(), (24 + 5 * 6 + 1, 3)))
    result = _emulate("--data", path, "--hop", 6, "--samples", 5)
    assert result.exit_code == 0 and "on 5 samples of 6; 1 skipped" in result.stdout
    assert "1 row is left over" in result.output
    (note,) = json.loads(_emulate("--data", path, "--hop", 6, "--json").stdout)["notes"]
    assert "1 row is left over" in note


def test_the_number_of_samples(recording):
    for arguments, expected in [(["--data", recording], (4, 3)), (["--samples", 8], (8, 0))]:
        printed = json.loads(_emulate(*arguments, "--json").stdout)
        assert (printed["matches"], printed["samples"], printed["skipped"]) == (True, *expected)
    for samples in (0, 1.5, 10**9):
        with pytest.raises(InputError, match="samples"):
            emulate_model(GESTURES, samples=samples)


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs(CLANG))])
def test_flags_reach_the_link(compiler, tmp_path):
    only_clangs = ["-mllvm", "-inline-threshold=100"] if compiler == "clang" else []
    cflags = ["-mfloat-abi=soft", "-Wl,-Map=firmware.map", *only_clangs]
    result = emulate_model(GESTURES, compiler=compiler, cflags=cflags, keep=tmp_path)
    assert result.matches and result.warnings == ""
    assert "/nofp/" in (tmp_path / "firmware.map").read_text()


@pytest.mark.parametrize(("plain", "wanted"), [("14.0.6", "19.1.7"), ("21.0.0", "21.0.0")])
def test_the_newest_clang_is_chosen(plain, wanted, tmp_path, monkeypatch):
    for name, version in {"clang": plain, "clang-16": "16.0.6", "clang-19": "19.1.7"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / name).chmod(0o755)
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name: which(name, path=tmp_path if "clang" in name else None)
    )
    assert Toolchain("cortex-m55", None, tmp_path, 60).version() == wanted
