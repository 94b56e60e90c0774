"""The Helium loops against TFLite Micro, under QEMU."""

import itertools
import zlib
from functools import partial

import numpy as np
import pytest

from luci_py.export import emulate_model
from luci_py.export.sources import kernel_source
from luci_py.export.toolchain import Toolchain
from luci_py.formats import read_model
from luci_py.plan.c_files import BOARDS
from luci_py.plan.native import kernels
from luci_py.targets import target_named
from tests.export.host import UNUSED, needs_arm, run
from tests.plan.test_device_loops import SHARED_LOOPS, check_on_core
from tests.support import layers
from tests.support.bundles import (
    MAKERS,
    Bundle,
    joined,
    random_bundle,
    random_ties,
    slid_over,
    small_graph,
)
from tests.support.cells import gru_graph, random_cell
from tests.support.layers import activations, layer, operands, pick
from tests.support.lstms import VARIANTS, random_lstm
from tests.support.making import model, op, random_inputs, tensor
from tests.support.oracles import run_tflm

TARGET = "cortex-m55"
COMPILERS = ["clang", "gcc"]
CLANG_FIRST = ["clang", pytest.param("gcc", marks=pytest.mark.slow)]
pytestmark = needs_arm

_EVERY_INT16 = """
#include "board.h"
void harness_fail(const char *message) {
  board_ask_host(4, message);
  board_ask_host(0x18, (const void *)0x20023);
}
void harness_main(void) {
  for (int32_t first = -32768; first < 32768; first += 8) {
    int16_t x[8], y[8];
    for (int i = 0; i < 8; ++i) x[i] = (int16_t)(first + i);
    pal_helium_sigmoid_s16(x, y, 8);
    for (int i = 0; i < 8; ++i) {
      if (y[i] != pal_sigmoid_q15(3 * x[i])) harness_fail("sigmoid");
    }
    for (int32_t shift = -15; shift <= 14; ++shift) {
      vstrhq_s16(y, pal_helium_tanh(vldrhq_s16(x), shift));
      for (int i = 0; i < 8; ++i) {
        if (y[i] != pal_tanh_q15(pal_table_argument(x[i], shift))) harness_fail("tanh");
      }
    }
  }
  board_ask_host(0x18, (const void *)0x20026);
}
"""


def labelled_bundle(rng, contents):
    """From models with one output each, by label. Unlike `bundle_of`, it takes float inputs."""
    content = joined(map(read_model, contents.values()))
    inputs = random_inputs(rng, read_model(content))
    return Bundle(content, inputs, run_tflm(content, inputs), list(contents))


def dense(rng, rows, depth, channels):
    source = activations(rng, (rows, depth), "int8")
    rest = operands(rng, source, (channels, depth), (rows, channels), is_constant=True)
    return model(layer(rng, "FULLY_CONNECTED", source, *rest, fused_activation_function="NONE"))


def random_mul(rng, dtype):
    shape = (2, int(rng.integers(1, 100)))
    a, b = activations(rng, shape, dtype, 2), activations(rng, pick(rng, [shape, (1,)]), dtype, 2)
    output = activations(rng, shape, dtype, pick(rng, [1e-4, 1, 4]))
    activation = pick(rng, layers.ACTIVATIONS)
    return model(op("MUL", [a, b], [output], fused_activation_function=activation))


def random_spreading_depthwise(rng, dtype):
    """Each input feeds several channels."""
    depth, copies = pick(rng, [1, 2, 5]), pick(rng, [2, 3, 4, 7, 8, 9, 16, 247, 249])
    source, channels = activations(rng, (1, 3, 3, depth), dtype), depth * copies
    choices = {"is_constant": True, "bias_dtype": "int32" if dtype == "int8" else "int64"}
    rest = operands(rng, source, (1, 2, 2, channels), (1, 3, 3, channels), 3, **choices)
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "depth_multiplier": copies}
    return model(layer(rng, "DEPTHWISE_CONV_2D", source, *rest, **options))


def random_nine_taps(rng, _):
    """An int8 depthwise filter of 3 x 3 into all of int8, with products as large as they get."""
    channels = pick(rng, [1, 2, 4, 8, 8, 9, 16, 17, 31, 40, 270])
    sizes = (int(rng.integers(1, 6)), int(rng.integers(1, 5 + 600 // (channels + 4))))
    stride, dilation = pick(rng, [(1, 1), (1, 1), (2, 1), (1, 2), (3, 1)])
    padding = pick(rng, ["SAME", "VALID"]) if min(sizes) > 2 * dilation else "SAME"
    source = activations(rng, (pick(rng, [1, 2]), *sizes, channels), "int8")
    outputs = [layers.output_size(size, 3, stride, dilation, padding) for size in sizes]
    shape = (source.shape[0], *outputs, channels)
    rest = operands(rng, source, (1, 3, 3, channels), shape, 3, is_constant=True)
    options = {"stride_h": stride, "stride_w": stride, "fused_activation_function": "NONE"}
    options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation, "padding": padding}
    return model(layer(rng, "DEPTHWISE_CONV_2D", source, *rest, depth_multiplier=1, **options))


def random_wide_lstm(rng, dtype):
    """Each gate fills whole vectors, and the cell has any scale."""
    size = (1, 9, int(rng.integers(1, 20)), pick(rng, [8, 16]))
    return random_lstm(rng, dtype, size=size, cell_scale=2.0 ** rng.integers(-16, -5))


def random_pool(rng, dtype):
    """Up to and past the 256 items whose sum fits a 16-bit lane."""
    height, width = pick(rng, [(1, 1), (2, 2), (3, 2), (16, 16), (13, 20)])
    source = activations(rng, (1, height + 1, width, int(rng.integers(1, 20))), dtype)
    output = tensor(source.shape, dtype, source.scale, source.zero_point)
    options = {"filter_height": height, "filter_width": width, "stride_h": 1, "stride_w": 1}
    options["fused_activation_function"] = pick(rng, layers.ACTIVATIONS)
    kind = pick(rng, ["AVERAGE_POOL_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D"])
    return model(op(kind, [source], [output], padding="SAME", **options))


ALL_MAKERS = [*MAKERS, random_pool, random_mul, random_spreading_depthwise, random_wide_lstm]


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_shared_loops(compiler):
    bundle = random_bundle(30 + COMPILERS.index(compiler), 3 * len(ALL_MAKERS), ALL_MAKERS)
    check_on_core(bundle, TARGET, compiler, SHARED_LOOPS)


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("compiler", CLANG_FIRST)
def test_loops_compiled_for_their_layers(compiler):
    bundle = random_bundle(40 + COMPILERS.index(compiler), len(ALL_MAKERS), ALL_MAKERS)
    check_on_core(bundle, TARGET, compiler)


@pytest.mark.parametrize("compiler", CLANG_FIRST)
@pytest.mark.parametrize("count", [16, pytest.param(80, marks=pytest.mark.slow)])
def test_nine_taps(compiler, count):
    check_on_core(random_bundle(70, count, [random_nine_taps]), TARGET, compiler)


def test_ties_where_a_second_product_stops_being_exact():
    maker = partial(random_ties, shifts=(12, 13, 14))
    rng = np.random.default_rng(0)
    check_on_core(labelled_bundle(rng, {n: maker(rng, "int8") for n in range(24)}), TARGET, "clang")


@pytest.mark.parametrize("compiler", CLANG_FIRST)
def test_patches_that_are_read_in_place(compiler):
    """In a chain, so that each layer writes over its input."""
    rng = np.random.default_rng(0)
    source, ops = activations(rng, (1, 7, 9, 16), "int8"), []
    for taps, stride, channels in [(3, 1, 16), (3, 1, 16), (3, 2, 20), (1, 2, 64)]:
        ops.append(slid_over(rng, source, taps, stride, channels))
        source = ops[-1][2][0]
    check_on_core(labelled_bundle(rng, {"chain": model(*ops)}), TARGET, compiler)


def test_pools():
    check_on_core(random_bundle(60, 30, [random_pool]), TARGET, "clang")


def test_a_pool_that_clang_would_vectorise_wrongly():
    source, output = (tensor((1, 4, 2, 11), "int16", 0.01) for _ in range(2))
    options = {"filter_height": 3, "filter_width": 2, "stride_h": 1, "stride_w": 1}
    content = model(op("AVERAGE_POOL_2D", [source], [output], padding="SAME", **options))
    check_on_core(
        labelled_bundle(np.random.default_rng(0), {"pool": content}), TARGET, "clang", SHARED_LOOPS
    )


def test_every_unrolled_depth(tmp_path):
    """The layers do about the same work, so that each is compiled for its shape."""
    rng, depths = np.random.default_rng(0), range(1, 11)
    contents = {
        f"{rows} rows of {steps} vectors": dense(rng, rows, 16 * steps - 3, channels)
        for steps in depths
        for rows, channels in ((1, 400 // steps), (4, 8 * (12 // steps)))
    }
    bundle = labelled_bundle(rng, contents)
    result = emulate_model(
        bundle.content, bundle.inputs, target=TARGET, self_test=False, keep=tmp_path / "kept"
    )
    bundle.assert_gives(result.outputs)
    linked = run("arm-none-eabi-nm", tmp_path / "kept" / "alone.elf").split()
    assert {f"pal_tiles_{r}_by_{n}" for r in (1, 2) for n in depths[:-1]} <= set(linked)


@pytest.mark.parametrize("compiler", CLANG_FIRST)
def test_sigmoid_and_tanh_of_every_int16(compiler, tmp_path):
    """The LSTM's vector functions against the portable ones, which the desktop runs."""
    (tmp_path / "check.c").write_text(kernel_source(target_named(TARGET), []) + _EVERY_INT16)
    tools = Toolchain(TARGET, compiler, tmp_path, 60)
    tools.compile("check.c", [f"-I{BOARDS}"])
    tools.run("check.o")  # A difference is a ToolError.


@pytest.mark.parametrize("target", [TARGET, "portable"])
@pytest.mark.parametrize("compiler", CLANG_FIRST)
def test_quantize_and_dequantize(compiler, target):
    """Clang vectorises a scale of 2^-n wrongly where n is also a step or an offset in the code."""
    rng, contents = np.random.default_rng(1), {}
    cases = [("int8", 2.0**-4, 0), ("int8", 2.0**-7, -7), ("int16", 2.0**-8, 0), ("int8", 0.013, 5)]
    for (dtype, *quantization), count in itertools.product(cases, (8, 24)):
        raw, real = tensor((1, count), dtype, *quantization), tensor((1, count))
        label = f"{count} {dtype} at {quantization}"
        contents[f"from {label}"] = model(op("DEQUANTIZE", [raw], [real]))
        contents[f"to {label}"] = model(op("QUANTIZE", [real], [raw]))
    check_on_core(labelled_bundle(rng, contents), target, compiler, core=TARGET)


@pytest.mark.slow
def test_clang_finds_no_loop_to_vectorise(tmp_path):
    """In any kernel. Its remarks name each loop that it does vectorise."""
    source = kernel_source(target_named(TARGET), kernels())
    addresses = ", ".join(f"(void (*)(void))pal_{name}" for name in kernels())
    source += f"\nvoid (*const kept[])(void) = {{{addresses}}};\n"
    (tmp_path / "all.c").write_text(source)
    tools = Toolchain(TARGET, "clang", tmp_path, 300)
    assert tools.compile("all.c", ["-Rpass=loop-vectorize", *UNUSED]) == ""


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("compiler", CLANG_FIRST)
def test_gru(compiler):
    """Against the desktop, with whole vectors of units and parts of one."""
    rng = np.random.default_rng(3)
    cases = itertools.product(("int8", "int16"), [(1, 3, 0), (8, 4, 1), (13, 3, 1), (21, 4, 0)])
    content = joined(
        gru_graph(random_cell(rng, (6, 2, 5, units), 3, biases, attends), dtype, True)
        for dtype, (units, biases, attends) in cases
    )
    inputs = random_inputs(rng, read_model(content))
    result = emulate_model(content, inputs, target=TARGET, compiler=compiler)
    assert (result.bit_exact, result.self_test, result.warnings) == (True, 0, "")


def test_other_users_of_the_matrix_core():
    """Against the desktop, since TFLite Micro lacks most of them."""
    rng = np.random.default_rng(2)
    makers = [
        (partial(layers.random_conv, is_constant=True), "uint8"),
        (layers.random_transpose_conv, "int8"),
        (layers.random_batch_matmul, "int8"),
        (partial(layers.random_fully_connected, weights_dtype="int8", is_constant=True), "float32"),
        (partial(random_lstm, variants=VARIANTS, cell_scale=2.0**-11), "int8"),
        *(
            (maker, "float32")
            for maker in (layers.random_conv, layers.random_depthwise, random_lstm)
        ),
    ]
    content = joined(small_graph(rng, *maker) for maker in makers)
    inputs = random_inputs(rng, read_model(content))
    result = emulate_model(content, inputs, target=TARGET, cflags=["-Os"], self_test=False)
    assert (result.matches, result.warnings) == (True, "")


@pytest.mark.slow
def test_an_integer_model_needs_no_floating_point_unit():
    flags = [*SHARED_LOOPS, "-mcpu=cortex-m55+nofp"]
    check_on_core(random_bundle(50, len(ALL_MAKERS), ALL_MAKERS), TARGET, "clang", flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["-O0", "-Og", "-Os", "-O2", "-O3", "-O2 -fno-omit-frame-pointer"]
)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_way_to_build(compiler, flags):
    seed = zlib.crc32(f"{compiler} {flags}".encode())
    bundle = random_bundle(seed, 2 * len(ALL_MAKERS), ALL_MAKERS)
    check_on_core(bundle, TARGET, compiler, flags.split())
