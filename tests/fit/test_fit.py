"""`luci fit`: its figures against the emulator and formulas, its verdicts and its advice."""

import json
import re
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.fit_layers import layer, together, values
from luci_py import InputError, Interpreter
from luci_py.cli import main
from luci_py.export import TARGETS, emulate_model, export_model
from luci_py.fit import fit_model, runs
from luci_py.fit.boards import BOARDS, chip_named
from luci_py.formats import serialize
from luci_py.frontend import frontend
from luci_py.graph import Graph
from luci_py.join import join
from luci_py.quantize import quantize
from luci_py.targets import target_named
from tests.export.host import GESTURES, MODELS, needs_cores
from tests.support.corpus import ROOT, SHARED, Case, needs_corpus
from tests.support.examples import luci
from tests.support.lstms import random_lstm_operator
from tests.support.making import const, model, op, subgraph, tensor
from tests.support.oracles import slow_unless
from tests.transforms.test_rows import wide_middle

FLOAT = MODELS / "gestures_float.tflite"
CORES = TARGETS[1:]
SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
ONCE = {"samples": 1, "self_test": False}
UNSEEN = """kws_int8 vww_int8 resnet_int8 ad_int8 mnist_lstm_int8 dtln_int8 micro_speech_lstm_int8
    bench_lstm_64 micro_speech_int8 wake_word_okay_nabu keyword_scrambled streaming_wakeword_int8
    audio_preprocessor_int8 mnist_lstm_float"""


def dense(depth, channels, rows=1):
    weights = np.random.default_rng(0).integers(-99, 99, (channels, depth))
    source, output = tensor([rows, depth], "int8", 0.1), tensor([rows, channels], "int8", 9.0)
    return model(op("FULLY_CONNECTED", [source, const(weights, "int8", 0.01)], [output]))


def loop(turns):
    """Each turn multiplies 8 floats by a matrix. With None it never ends."""

    def carried():
        return [tensor([], "int32"), tensor([1, 8])]

    seen, taken, given, results = carried(), carried(), carried(), carried()
    bound, step = const(turns or 1, "int32"), const(1 if turns else 0, "int32")
    condition = subgraph([op("LESS", [seen[0], bound], [tensor([], "bool")])], seen)
    product = op("FULLY_CONNECTED", [taken[1], const(np.eye(8) / 2, "float32")], given[1:])
    body = subgraph([op("ADD", [taken[0], step], given[:1]), product], taken, given)
    called = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    call = op("WHILE", [const(0, "int32"), tensor([1, 8])], results, **called)
    return serialize(Graph([subgraph([call], outputs=results[1:]), condition, body]))


def assert_near(fit, emulated):
    assert (fit.arena_bytes, fit.constant_bytes) == (emulated.arena_bytes, emulated.constant_bytes)
    assert (fit.sequence_cycles or fit.cycles) == pytest.approx(emulated.cycles, rel=0.15)
    assert fit.flash_bytes == pytest.approx(emulated.flash_bytes, rel=0.15, abs=8192)
    assert fit.stack_bytes == pytest.approx(emulated.stack_bytes, abs=400)
    assert [cost[:2] for cost in fit.operators] == [count[:2] for count in emulated.operators]


def usual_layers():
    """One of each loop that most models spend their time in."""
    rng = np.random.default_rng(7)

    def image(*shape):
        return values(rng, (1, *shape), "int8", rectified=True)

    def conv(sizes, taps, depth, channels):
        shapes = (channels, taps, taps, depth), (1, *sizes, channels)
        return layer(rng, "CONV_2D", image(*sizes, depth), *shapes, "int8", **SAME)

    filtered = image(10, 10, 32), (1, 3, 3, 32), (1, 10, 10, 32)
    return together(
        [
            conv((6, 6), 1, 32, 48),
            conv((4, 16), 3, 16, 16),
            conv((8, 8), 3, 3, 16),
            layer(rng, "DEPTHWISE_CONV_2D", *filtered, "int8", 3, depth_multiplier=1, **SAME),
            layer(rng, "FULLY_CONNECTED", image(256), (128, 256), (1, 128), "int8"),
            random_lstm_operator(rng, "int8", size=(1, 8, 16, 32), cell_scale=2.0**-12),
        ]
    )


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize("core", CORES)
def test_the_costs_are_those_of_the_present_loops(core):
    content = usual_layers()
    fit, emulated = fit_model(content, target=core), emulate_model(content, target=core, **ONCE)
    stale = f"the costs are stale; run `python -m benchmarks.fit_costs -t {core}`"
    for cost, count in zip(fit.operators, emulated.operators, strict=True):
        assert cost.cycles == pytest.approx(count.cycles, rel=0.15), f"{cost.kind}: {stale}"
    assert_near(fit, emulated)


@pytest.mark.slow
@needs_corpus
@needs_cores
@pytest.mark.parametrize("target", CORES)
@pytest.mark.parametrize("name", UNSEEN.split())
def test_it_is_near_the_emulator_on_a_model_that_it_was_not_fitted_to(name, target):
    case = Case(name)
    emulated = emulate_model(case.model_path, case.inputs, target=target, **ONCE)
    assert_near(fit_model(case.model_path, target=target), emulated)


@needs_cores
@pytest.mark.parametrize("core", [slow_unless(core == CORES[1], core) for core in CORES])
def test_a_stream_is_near_the_emulator(core):
    fit = fit_model(GESTURES, target=core, streaming=True)
    emulated = emulate_model(GESTURES, target=core, streaming=True, self_test=False)
    assert_near(fit, emulated)
    assert fit.sequence_cycles / fit.time_steps <= fit.cycles + 1 < fit.sequence_cycles / 2


@pytest.mark.slow
@needs_cores
@pytest.mark.skipif(not (SHARED / "zoo").is_dir(), reason="the zoo is absent")
@pytest.mark.parametrize("name", ["keras_stacked_gru", "keras_tcn", "torch_ds_cnn", "torch_lstm"])
def test_a_quantized_zoo_model_is_near_the_emulator(name):
    folder = SHARED / "zoo" / name
    data = (
        folder.parent
        / "data"
        / f"{json.loads((folder / 'case.json').read_text())['data']}_train.npz"
    )
    content = quantize(next(folder.glob("model.*")), data).content
    assert_near(fit_model(content, target="cortex-m4"), emulate_model(content, self_test=False))


@needs_corpus
def test_a_budget_runs_layers_row_by_row_and_an_export_does_the_same(tmp_path):
    path = Case("kws_int8").model_path
    whole, fit = fit_model(path, target="cortex-m4"), fit_model(path, target="cortex-m4", ram="8k")
    assert fit.fits and fit.ram_bytes <= 8000 < whole.arena_bytes and whole.export_ram is None
    made = export_model(path, tmp_path, target="cortex-m4", ram=fit.export_ram)
    assert made.arena_bytes == fit.arena_bytes
    # A 10 x 4 convolution, four separable blocks, and a dense layer.
    assert fit.macs == whole.macs == 25 * 5 * 64 * (40 + 4 * (9 + 64)) + 64 * 12
    least = fit_model(path, target="cortex-m4", ram=100)
    assert least.exceeded == ("ram",) and least.ram_bytes <= fit.ram_bytes
    assert fit_model(path, target="cortex-m4", ram=least.ram_bytes).fits


@needs_cores
@pytest.mark.parametrize("core", ["cortex-m55", "rv32imc"])
def test_moving_rows_of_an_odd_length_is_counted_and_keeps_the_bits(core):
    """A widely dilated filter does little besides having its rows shifted."""
    rng = np.random.default_rng(0)
    source = values(rng, (1, 120, 7, 1), "int8")
    wide = layer(rng, "CONV_2D", source, (15, 1, 1, 1), (1, 120, 7, 15), "int8", **SAME)
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 16}
    tall = layer(rng, "CONV_2D", wide[2][0], (8, 3, 7, 15), (1, 88, 1, 8), "int8", **options)
    content = model(wide, tall)
    fit = fit_model(content, target=core, ram=1)
    emulated = emulate_model(content, target=core, ram=fit.export_ram, **ONCE)
    assert emulated.bit_exact
    # Clang moves the rows in vectors, which is faster than the estimate.
    most = 2 if core == "cortex-m55" else 1.15
    assert 0.85 * emulated.cycles <= fit.cycles <= most * emulated.cycles


def test_it_starts_no_program(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    for name, chip in BOARDS.items():
        fit = fit_model(dense(64, 32), board=name.upper())
        assert fit.fits and (fit.cycles is None) == (chip.processor.name == "Xtensa")


def test_each_budget_is_met_exactly_at_the_figure():
    def fit(**budget):
        return fit_model(dense(100, 40), target="cortex-m4", mhz=50, **budget)

    free = fit()
    assert (free.macs, free.milliseconds) == (4000, free.cycles / 50_000)
    assert free.ram_bytes == free.arena_bytes + free.stack_bytes > 140
    at = {"ram": free.ram_bytes, "flash": free.flash_bytes, "max_ms": free.milliseconds}
    assert fit(**at).fits
    for (key, figure), name in zip(at.items(), ("ram", "flash", "time"), strict=True):
        over = fit(**{**at, key: figure * 0.999 if key == "max_ms" else figure - 1})
        assert (over.fits, over.exceeded) == (False, (name,))


def test_a_budget_within_the_estimates_error_is_marginal():
    options = {"target": "cortex-m4", "mhz": 50}
    free = fit_model(GESTURES, **options)
    near = {"ram": free.ram_bytes + 100, "flash": free.flash_bytes + 4000}
    fit = fit_model(GESTURES, max_ms=1.2 * free.milliseconds, **near, **options)
    assert (fit.fits, fit.marginal) == (True, ("ram", "flash", "time"))
    wide = {"ram": "2k", "flash": "32k", "max_ms": 1.5 * free.milliseconds}
    assert fit_model(GESTURES, **wide, **options).marginal == ()
    words = ["fit", str(GESTURES), "--target", "cortex-m4", "--ram", str(near["ram"])]
    printed = CliRunner().invoke(main, words)
    assert printed.exit_code == 0 and "PROBABLY FITS" in printed.stdout


def test_rows_leave_room_for_a_stack_that_is_larger_than_estimated():
    content = wide_middle(np.random.default_rng(0))
    least, whole = (fit_model(content, target="cortex-m4", ram=ram) for ram in (1, None))
    for ram in range(least.ram_bytes + 256, whole.ram_bytes, 1500):
        assert fit_model(content, target="cortex-m4", ram=ram).ram_bytes + 256 <= ram
    # A plan that fills a budget to the last byte is not taken while there is a smaller one.
    half = fit_model(content, target="cortex-m4", ram=whole.ram_bytes - 1)
    assert fit_model(content, target="cortex-m4", ram=half.ram_bytes).ram_bytes < half.ram_bytes


def test_another_chip_is_advised_only_if_it_helps_under_the_same_options():
    def boards(**options):
        advice = fit_model(GESTURES, board="nrf52832", **options).advice
        return {
            re.search(r"--board ([\w-]+)", a.message)[1]: a for a in advice if a.kind == "board"
        }

    assert boards(ram=600) == boards(flash="9k") == {}
    options = {"ram": "8k", "mhz": 60, "max_ms": 4.2}
    found = boards(**options)
    assert found
    for name, advice in found.items():
        followed = fit_model(GESTURES, board=name, **options)
        assert (followed.fits, followed.milliseconds) == (True, advice.milliseconds)


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        ("Arduino Nano 33 BLE", "nrf52840"),
        ("nano33ble-sense", "nrf52840"),
        ("Nano 33 IoT", "samd21"),
        ("pico", "rp2040"),
        ("Raspberry Pi Pico 2", "rp2350"),
        ("nucleo_f411re", "stm32f411"),
        ("Seeed Studio XIAO ESP32-C3", "esp32-c3"),
        ("ESP32", "esp32"),
        ("stm32u", "stm32u575"),
    ],
)
def test_a_boards_name_leads_to_its_chip(name, chip):
    assert chip_named(name).name == chip


def test_a_joined_stream_has_one_invoke_and_its_products_on_the_convolutions(tmp_path):
    front, joined = str(tmp_path / "front.tflite"), str(tmp_path / "joined.tflite")
    for words in (
        ["frontend", "micro", "--bands", "16", "-o", front],
        ["join", front, str(MODELS / "whistles_int8.tflite"), "-o", joined],
        ["fit", joined, "--board", "nrf52840", "--streaming"],
    ):
        printed = CliRunner().invoke(main, words)
    assert "FITS" in printed.stdout and "sequence" not in printed.stdout
    fit = fit_model(joined, board="nrf52840", streaming=True)
    assert fit.sequence_cycles == fit.cycles
    assert [cost.kind for cost in fit.operators if cost.macs] == ["CONV_2D", "CONV_2D"]


def test_weights_wait_for_flash_at_each_pass_unless_a_cache_holds_them():
    def waits(rows, board, **options):
        fit = fit_model(dense(128, 64, rows), board=board, **options)
        return fit.wait_cycles / fit.constant_bytes

    # An STM32L4R5 waits 5 cycles for 8 bytes at 120 MHz, and 2 at 60. A pass serves two rows.
    assert waits(1, "stm32l4r5") == pytest.approx(5 / 8, rel=0.02)
    assert waits(1, "stm32l4r5", mhz=60) == pytest.approx(2 / 8, rel=0.02)
    assert waits(8, "stm32l4r5") == pytest.approx(4 * 5 / 8, rel=0.02)
    assert waits(8, "rp2350") == waits(8, "rp2350", mhz=50) == pytest.approx(56 / 8, rel=0.02)
    on_board = fit_model(dense(128, 64), board="stm32l4r5")
    bare = fit_model(dense(128, 64), target="cortex-m4")
    assert on_board.cycles - on_board.wait_cycles == pytest.approx(bare.cycles, abs=1)


def test_the_m4s_filters_of_nine_taps_load_their_weights_less_often():
    def passes(kind, shape, axis, board, **options):
        rng = np.random.default_rng(0)
        source, options = values(rng, (1, 4, 16, 16), "int8"), {**options, **SAME}
        made = layer(rng, kind, source, shape, source.shape, "int8", axis, **options)
        fit = fit_model(together([made]), board=board)
        # Both chips wait 2 cycles for 4 bytes.
        return pytest.approx(2 * fit.wait_cycles / fit.constant_bytes, rel=0.1)

    depthwise = "DEPTHWISE_CONV_2D", (1, 3, 3, 16), 3
    assert passes(*depthwise, "stm32g0b1", depth_multiplier=1) == 4 * 16
    assert passes(*depthwise, "nrf52840", depth_multiplier=1) == 4
    assert passes("CONV_2D", (16, 3, 3, 16), 0, "nrf52840") == 4 * 16 / 4


def test_a_loop_counts_each_turn(monkeypatch):
    few, many = (fit_model(loop(turns), target="cortex-m4") for turns in (10, 1000))
    assert (few.macs, many.macs) == (640, 64_000)
    assert many.cycles == pytest.approx(100 * few.cycles, rel=0.1)
    monkeypatch.setattr(runs, "MOST_STEPS", 1000)
    endless = fit_model(loop(None), board="nrf52840")
    assert endless.cycles is None and "luci emulate" in endless.notes[0]
    with pytest.raises(InputError, match="time cannot be checked"):
        fit_model(loop(None), board="nrf52840", max_ms=5)


def test_a_kernel_without_costs_is_guessed_and_named(monkeypatch):
    target = target_named("cortex-m4")
    costs = target.costs()
    monkeypatch.setattr(
        target, "costs", lambda: costs._replace(cycles={"": {"calls": 7, "work": 2}})
    )
    fit = fit_model(dense(10, 10), target="cortex-m4")
    assert fit.cycles == costs.stage_cycles + 7 + 2 * 100 and "FULLY_CONNECTED" in fit.notes[0]


def test_following_the_advice_gives_its_figures():
    options = {"target": "cortex-m0plus", "mhz": 48, "max_ms": 40}
    advice = {advice.kind: advice for advice in fit_model(FLOAT, **options).advice}
    assert advice.keys() == {"streaming", "quantize", "clock"}
    streamed = fit_model(FLOAT, streaming=True, **options)
    assert (streamed.milliseconds, streamed.fits) == (advice["streaming"].milliseconds, True)
    quantized = fit_model(GESTURES, **options)
    assert quantized.milliseconds == pytest.approx(advice["quantize"].milliseconds, rel=0.1)
    mhz = int(advice["clock"].message.split()[4].replace(",", ""))
    assert [fit_model(FLOAT, **options | {"mhz": n}).fits for n in (mhz - 1, mhz)] == [False, True]


@needs_corpus
def test_a_board_that_is_too_small_gets_advice_for_its_memory(tmp_path):
    advice = fit_model(Case("resnet_int8").model_path, board="samd21").advice
    assert [(a.kind, a.fits) for a in advice[:2]] == [("ram", True), ("board", True)]
    ram = re.search(r"--ram (\d+)", advice[0].message)[1]
    made = export_model(Case("resnet_int8").model_path, tmp_path, target="cortex-m0plus", ram=ram)
    assert made.arena_bytes + 200 < advice[0].ram_bytes <= 32768
    fit = fit_model(Case("ad_int8").model_path, board="samd21")
    assert fit.exceeded == ("flash",) and fit.advice[0].kind == "external_flash"


def test_feedback_moves_state_into_the_arena(tmp_path):
    path = model(op("ADD", [tensor([50]), tensor([50])], [tensor([50])]))
    options = {"target": "rv32imc", "feedback": {0: 1}}
    assert (
        fit_model(path, **options).arena_bytes
        == export_model(path, tmp_path, **options).arena_bytes
    )


def test_asking_more_than_a_chip_has_gets_a_note():
    assert not fit_model(dense(8, 8), board="samd21", mhz=48, ram="32KiB").notes
    clock, memory = fit_model(dense(8, 8), board="samd21", mhz=49, ram="33k").notes
    assert "48 MHz" in clock and "32,768" in memory


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a board"),
        ({"board": "rp2040", "target": "cortex-m4"}, "either a board"),
        ({"board": "stm32l4"}, "choose from stm32l476, stm32l4r5, or"),
        ({"board": "Arduino Nano"}, "no board 'Arduino Nano'.*--target"),
        ({"board": "esp32-s2"}, "no board"),
        ({"board": "z80"}, "no board 'z80'"),
        ({"target": "avx2"}, "no target 'avx2'"),
        ({"target": "cortex-m4", "max_ms": 5}, "needs a clock"),
        ({"board": "esp32", "max_ms": 5}, "time cannot be checked.*only memory"),
        ({"board": "rp2040", "mhz": float("nan")}, "mhz is a number"),
        ({"board": "rp2040", "max_ms": 0}, "max_ms is a number"),
        ({"board": "rp2040", "flash": "lots"}, "flash is a positive number"),
    ],
)
def test_a_bad_question_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_model(GESTURES, **options)


def test_the_command_exits_with_its_verdict():
    def fit(*arguments):
        return CliRunner().invoke(main, ["fit", *map(str, arguments)])

    good, bad = (fit(GESTURES, "--board", "nrf52840", "--max-ms", ms) for ms in (100, 1))
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert "FITS" in good.stdout and "DOES NOT FIT" in bad.stdout and "--streaming" in bad.stdout
    found = json.loads(fit(GESTURES, "--target", "cortex-m55", "--mhz", 100, "--json").stdout)
    assert found["cycles"] == sum(cost["cycles"] for cost in found["operators"])
    assert all(found[key] > 0 for key in ("milliseconds", "ram_bytes", "flash_bytes", "macs"))
    assert "Nothing was checked" in fit(GESTURES, "--target", "portable").stdout
    manual = (ROOT / "docs" / "fit.md").read_text()
    for name, chip in BOARDS.items():
        assert f"| `{name}` | {chip.processor.name} | {chip.mhz} |" in manual
    assert len(fit("--boards").stdout.split("Cortex-M4")) == 1 + 7


def float_dense(source, output):
    weights = np.random.default_rng(0).uniform(-0.1, 0.1, (output.size, source.size))
    return op("FULLY_CONNECTED", [source, const(weights, "float32")], [output])


def quantizing_advice(content, **options):
    fit = fit_model(content, board="rp2040", max_ms=0.01, **options)
    (advice,) = (advice for advice in fit.advice if advice.kind == "quantize")
    return pytest.approx(advice.milliseconds, rel=0.1)


def test_quantizing_is_advised_for_a_model_with_feedback():
    total, x = tensor([1, 64]), np.random.default_rng(0).normal(size=(16, 1, 64)).astype("f")
    summed = op("ADD", [tensor([1, 64]), tensor([1, 64])], [total])
    content, feedback = model(summed, float_dense(total, tensor([1, 64]))), {0: 1}
    made = quantize(content, x, stream=True, feedback=feedback).content
    followed = fit_model(made, board="rp2040", feedback=feedback)
    assert followed.milliseconds == quantizing_advice(content, feedback=feedback)


def test_quantizing_is_advised_for_the_second_part_of_a_joined_model():
    second = model(float_dense(tensor([1, 20, 16]), tensor([1, 64])))
    content = join(frontend("micro", bands=16).content, second).content
    sound = np.random.default_rng(0).integers(-3000, 3000, (40, 1, 320), "int16")
    followed = fit_model(quantize(content, sound, stream=True).content, board="rp2040")
    assert followed.milliseconds == quantizing_advice(content)


def test_quantizing_is_advised_for_the_shapes_that_an_interpreter_was_given():
    content = model(float_dense(tensor([1, 64]), tensor([1, 64])))
    made = quantize(content, np.random.default_rng(0).normal(size=(16, 1, 64))).content
    floats, integers = (Interpreter(one) for one in (content, made))
    for it in floats, integers:
        it.resize_tensor_input(it.get_input_details()[0]["index"], [8, 64])
        it.allocate_tensors()
    assert fit_model(integers, board="rp2040").milliseconds == quantizing_advice(floats)


def test_a_branch_that_zeros_do_not_take_leaves_the_time_in_doubt():
    def gated(comparison):
        flag, branches = tensor([1], "bool"), {"then_subgraph_index": 1, "else_subgraph_index": 2}
        test = op(comparison, [tensor([1]), const([0.5], "float32")], [flag])
        choice = op("IF", [flag, tensor([1, 64])], [tensor([1, 64])], **branches)
        heavy = float_dense(tensor([1, 64]), tensor([1, 64]))
        light = op("NEG", [tensor([1, 64])], [tensor([1, 64])])
        content = serialize(Graph([*map(subgraph, ([test, choice], [heavy], [light]))]))
        return fit_model(content, board="rp2040", max_ms=1)

    skipped, taken = gated("GREATER"), gated("LESS")
    assert taken.exceeded == ("time",)
    assert skipped.marginal == ("time",) and "FULLY_CONNECTED" in skipped.notes[0]
    assert not fit_model(loop(10), board="rp2040").notes
    assert not fit_model(GESTURES, board="rp2040", streaming=True, reset_each_invoke=True).notes


@pytest.mark.parametrize("flags", [("--boards", "--json"), ("--json", "--boards")])
def test_the_boards_are_listed_as_json(flags):
    boards = {row["board"]: row for row in json.loads(luci("fit", *flags).stdout)["boards"]}
    nordic = boards["nrf52840"]
    assert (nordic["core"], nordic["mhz"], nordic["flash_bytes"]) == ("Cortex-M4", 64, 1 << 20)
