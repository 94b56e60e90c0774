"""Each way through the Cortex-M4's own int8 loops, against TFLite Micro."""

import itertools
import zlib

import numpy as np
import pytest

from luci_py.compiler import Settings, compile_graph
from luci_py.export import emulate_model, export_model
from luci_py.formats import read_model
from tests.export.host import needs_cores
from tests.plan.test_device_loops import SHARED_LOOPS, check_on_core
from tests.support.bundles import Bundle, bundle_of, random_add
from tests.support.layers import activations, layer, operands, output_size, pick
from tests.support.lstms import random_lstm
from tests.support.making import const, model, op, tensor
from tests.support.oracles import run_tflm

pytestmark = needs_cores


def product(rng, source, shape, output_shape, axis=0, zero_point=None, extreme=None):
    """Operands whose weights reach -127 and 127. `extreme` makes them harder still."""
    per_channel = len(shape) == 4 and extreme != "one scale"
    choices = {"is_constant": True, "has_bias": True, "per_channel": per_channel}
    weights, bias, output = operands(rng, source, shape, output_shape, axis, **choices)
    weights.data = rng.integers(-127, 128, shape, np.int8)
    channels = np.moveaxis(weights.data, axis, 0)
    channels[-1] = pick(rng, [-127, 127])
    if extreme == "-128 first":  # A fused lane still fits.
        channels[0] = -128
    if extreme == "-128 second":
        channels[:2] = -128
    if extreme == "dead":
        bias.data[:2] = -(2**30), 2**30
        weights.quantization.scales[:2] *= 2.0**-12
    # The output's scale suits the sums, so that few results are clamped.
    spread = 74 * 74 * np.sqrt(weights.size / shape[axis]) * (2**-7 if extreme == "steep" else 1)
    scale = source.scale * weights.quantization.scales.max() * spread / 50
    bias.quantization.scales[:] = source.scale * weights.quantization.scales
    output.quantization.scales[:] = scale
    output.quantization.zero_points[:] = (
        rng.integers(-100, 100) if zero_point is None else zero_point
    )
    return weights, bias, output


def filtered(rng, source, taps, channels, stride=1, padding="SAME", dilation=1, **choices):
    """A convolution, which is depthwise if `channels` is None."""
    batches, *sizes, depth = source.shape
    sizes = [output_size(n, k, stride, dilation, padding) for n, k in zip(sizes, taps, strict=True)]
    options = {"padding": padding, "fused_activation_function": choices.pop("activation", "NONE")}
    for axis in "hw":
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    kind, axis, shape = "CONV_2D", 0, (channels, *taps, depth // choices.pop("groups", 1))
    if channels is None:
        kind, axis, shape = "DEPTHWISE_CONV_2D", 3, (1, *taps, depth)
        channels, options["depth_multiplier"] = depth, 1
    own = product(rng, source, shape, (batches, *sizes, channels), axis, **choices)
    return layer(rng, kind, source, *own, **options)


def conv(rng, shape, *arguments, **choices):
    return model(filtered(rng, activations(rng, shape, "int8"), *arguments, **choices))


def dense(rng, rows, depth, channels, **choices):
    source = activations(rng, (rows, depth), "int8")
    own = product(rng, source, (channels, depth), (rows, channels), **choices)
    return model(layer(rng, "FULLY_CONNECTED", source, *own, fused_activation_function="NONE"))


def chain(rng, shape):
    """Layers that overwrite their inputs, at distances that need not be whole pixels."""
    source, ops = activations(rng, shape, "int8"), []
    for taps, channels, stride in [(3, None, 1), (1, shape[3], 1), (3, None, 1), (3, None, 2)]:
        ops.append(filtered(rng, source, (taps, taps), channels, stride))
        source = ops[-1][2][0]
    return model(*ops)


def lstm(rng, units, cell_scale, dtype="int8"):
    graph = read_model(random_lstm(rng, dtype, size=(1, 9, 12, units), cell_scale=cell_scale))
    for t in graph.main.tensors:
        if t.data is not None and t.dtype == "int8":
            t.data = np.maximum(t.data, -127)
    return graph


def usual_layers(rng):
    """About equally busy, so that each gets its own copy of the loops at -O2."""
    yield conv(rng, (1, 9, 9, 3), (3, 3), 8, 2, zero_point=-128)
    yield conv(rng, (1, 5, 6, 4), (3, 3), 7, extreme="-128 first")
    yield conv(rng, (1, 3, 5, 36), (1, 1), 12, extreme="dead")
    yield conv(rng, (1, 4, 15, 12), (3, 3), None, zero_point=-128, extreme="-128 second")
    yield conv(rng, (1, 7, 21, 15), (3, 3), None, 2)
    yield conv(rng, (2, 6, 24, 8), (3, 3), None, 2, "VALID")
    yield conv(rng, (1, 1, 18, 8), (3, 3), 16, extreme="-128 first")
    yield dense(rng, 1, 130, 42)
    yield dense(rng, 1, 300, 16)
    yield dense(rng, 3, 50, 35)
    yield lstm(rng, 8, 2.0**-11)
    yield lstm(rng, 7, 2.0**-14)


def every_path(rng):
    # The depths enter the loops at each of their steps, and pass through them up to three times.
    for depth in range(1, 69, 4):
        zero_point = pick(rng, [-128, None])
        yield conv(rng, (1, 1, 5, depth), (1, 1), pick(rng, [4, 7, 12]), zero_point=zero_point)
    for depth, channels in itertools.product(range(30, 62, 4), (8, 17)):
        yield dense(rng, 1, depth, channels)
    for extreme in "-128 first", "-128 second", "dead", "steep", "one scale":
        yield conv(rng, (1, 4, 4, 8), (3, 3), 8, extreme=extreme)
    yield conv(rng, (1, 4, 4, 8), (3, 3), 36, activation="RELU")
    yield conv(rng, (2, 5, 5, 8), (3, 2), 8, dilation=2)
    yield conv(rng, (1, 5, 5, 8), (3, 3), 8, groups=2)
    yield conv(rng, (1, 5, 5, 6), (3, 3), 8, groups=2)
    yield conv(rng, (2, 3, 16, 16), (3, 3), 20, zero_point=-128, extreme="dead")
    yield conv(rng, (1, 5, 20, 24), (3, 3), 16, padding="VALID")
    yield conv(rng, (1, 2, 16, 16), (3, 3), 32, groups=2)
    for _ in range(6):
        yield random_add(rng, "int8")
    for depth, taps in (1, (5, 4)), (1, (2, 3)), (2, (4, 3)), (3, (3, 3)):
        yield conv(rng, (2, 7, 7, depth), taps, 11, pick(rng, [1, 2]))
    for width, (stride, zero_point) in zip(
        range(5, 29), itertools.cycle([(1, -128), (2, -128), (1, -128), (1, 3), (2, 3)])
    ):
        padding = "VALID" if width % 3 == 1 else "SAME"
        shape = (1 + width % 2, pick(rng, [3, 4, 5] + [1, 2] * (padding == "SAME")), width, 3)
        extreme = pick(rng, ["-128 second", "dead", None])
        yield conv(
            rng, shape, (3, 3), None, stride, padding, zero_point=zero_point, extreme=extreme
        )
    for units, shift in zip([4, 5, 12, 20, 3, 8], [-3, -1, 0, 2, 13, 14], strict=True):
        yield lstm(rng, units, 2.0 ** (shift - 12))
    yield lstm(rng, 5, 2.0**-13, "int16")
    yield from usual_layers(rng)


def paths_of(content):
    """Names for the ways in which a model's layers are packed."""
    for step in compile_graph(read_model(content), Settings(target="cortex-m4")).steps:
        p = step.struct()
        if step.kernel == "depthwise_s8":
            yield "depthwise", p.filter.layout, p.window.x.stride
        elif step.kernel == "conv_s8":
            yield "conv", p.matrix.layout, p.matrix.hints[0], p.matrix.hints[3], p.tile
        elif step.kernel == "fully_connected_s8":
            yield "dense", p.matrix.layout, p.matrix.hints[2], p.matrix.scratch == 0xFFFFFFFF


def test_every_path_in_the_shared_loops():
    rng = np.random.default_rng(0)
    bundle = bundle_of(rng, every_path(rng))
    assert set(paths_of(bundle.content)) >= {
        *(("depthwise", 2, stride) for stride in (1, 2)),
        *(("conv", 2, 2, 1, tile) for tile in (0, 2)),
        ("conv", 2, 2, 2, 0),
        ("conv", 2, 2, 0, 2),
        ("conv", 1, 2, 0, 1),
        *(("dense", 1, 2, is_unstaged) for is_unstaged in (False, True)),
    }
    check_on_core(bundle, "cortex-m4", "gcc", SHARED_LOOPS)


def test_layers_with_their_own_loops():
    rng = np.random.default_rng(1)
    check_on_core(bundle_of(rng, usual_layers(rng)), "cortex-m4", "gcc")


@pytest.mark.parametrize("flags", [SHARED_LOOPS, pytest.param(["-O2"], marks=pytest.mark.slow)])
def test_sliding_filters_over_their_inputs(flags):
    rng = np.random.default_rng(2)
    content = chain(rng, (1, 12, 12, 7))
    plan = compile_graph(read_model(content), Settings(target="cortex-m4", keep_inputs=False))
    steps = [step.struct() for step in plan.steps if step.kernel == "depthwise_s8"]
    assert any(0 < p.input - p.output < 7 * 36 and (p.input - p.output) % 7 for p in steps)
    check_on_core(bundle_of(rng, [content]), "cortex-m4", "gcc", flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    ["-O0", "-Og", "-O1", "-Os", " ".join(SHARED_LOOPS), "-O3", "-O2 -fno-omit-frame-pointer"],
)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("layers", [usual_layers, every_path])
def test_every_way_to_build(layers, compiler, flags):
    rng = np.random.default_rng(zlib.crc32(f"{compiler} {flags}".encode()))
    check_on_core(bundle_of(rng, layers(rng)), "cortex-m4", compiler, flags.split())


def test_winograd_at_the_limits_of_its_lanes():
    """Each pattern of extreme weights meets each pattern of extreme inputs, at the greatest depth.

    The second channels' sums come within 3% of 2^23, and the first channels reach -128.
    """
    patterns = np.array(list(itertools.product([-127, 127], repeat=3)))
    firsts = np.where(patterns < 0, -128, 127)
    rows = np.stack([firsts, np.roll(patterns, 1, axis=0)], axis=1).reshape(16, 1, 3, 1)
    scales = np.linspace(1, 1.5, 16)
    operands = [
        tensor((1, 3, 16, 56), "int8", 1.0),
        const(np.broadcast_to(rows, (16, 3, 3, 56)), "int8", scales),
        const(np.zeros(16), "int32", scales),
    ]
    output = tensor((1, 3, 16, 16), "int8", 1e5)
    content = model(op("CONV_2D", operands, [output], padding="SAME", stride_h=1, stride_w=1))
    assert list(paths_of(content)) == [("conv", 2, 2, 2, 0)]
    fours = np.array(list(itertools.product([-128, 127], repeat=4)), np.int8).reshape(4, 16)
    images = np.roll(fours, 1, axis=1).reshape(4, 1, 1, 16, 1)
    inputs = [np.broadcast_to(images, (4, 1, 3, 16, 56)).copy()]
    bundle = Bundle(content, inputs, run_tflm(content, inputs), ["the limits"])
    check_on_core(bundle, "cortex-m4", "gcc", SHARED_LOOPS)


@pytest.mark.parametrize(
    "options", [{"ram": 4200}, pytest.param({"interpreter": True}, marks=pytest.mark.slow)], ids=str
)
def test_winograd_in_bands_and_in_images(options):
    rng = np.random.default_rng(5)
    source, ops = activations(rng, (1, 13, 18, 1), "int8"), []
    for channels, stride in (16, 1), (16, 1), (20, 1), (4, 3):
        ops.append(filtered(rng, source, (3, 3), channels, stride))
        source = ops[-1][2][0]
    bundle = bundle_of(rng, [model(*ops)])
    assert list(paths_of(bundle.content)).count(("conv", 2, 2, 2, 0)) == 2
    assert export_model(bundle.content, target="cortex-m4").arena_bytes > 4200
    result = emulate_model(bundle.content, bundle.inputs, self_test=False, cycles=False, **options)
    bundle.assert_gives(result.outputs)


@pytest.mark.parametrize(
    ("shape", "channels", "weights_dtype", "growth"),
    [
        ((1, 2, 16, 32), 32, "int8", 2),
        ((1, 2, 16, 32), 36, "int8", 1),
        ((1, 16, 14, 32), 32, "int8", 1),
        ((1, 2, 16, 32), 32, "int4", 0.5),
    ],
)
def test_winograd_grows_only_small_uncompressed_layers_on_wide_images(
    shape, channels, weights_dtype, growth
):
    rng = np.random.default_rng(3)
    operator = filtered(rng, activations(rng, shape, "int8"), (3, 3), channels)
    weights = operator[1][1]
    if weights_dtype == "int4":
        weights.data, weights.dtype = weights.data >> 4, "int4"
    stored = export_model(model(operator), target="cortex-m4").constant_bytes
    assert stored == pytest.approx(growth * weights.size, rel=0.1)


def test_an_export_leaves_out_the_loops_that_it_does_not_take(tmp_path):
    """One busy layer makes the others share their loops."""
    rng = np.random.default_rng(4)
    small = [dense(rng, 1, 9, 4), dense(rng, 1, 9, 16), conv(rng, (1, 3, 3, 4), (3, 3), None)]
    small += [conv(rng, (1, 3, 3, 4), (1, 1), 4), conv(rng, (1, 3, 3, 4), (2, 2), 4)]
    bundle = bundle_of(rng, [conv(rng, (1, 16, 16, 16), (1, 1), 16), *small])
    options = {"target": "cortex-m4", "self_test": False, "cycles": False, "keep": tmp_path}
    bundle.assert_gives(emulate_model(bundle.content, bundle.inputs, **options).outputs)
    symbols = (tmp_path / "model.o").read_bytes()
    for name in b"pal_dsp_fused_row", b"pal_dsp_staged_eights", b"pal_slide_signed_by_1":
        assert name in symbols
    for name in b"pal_dsp_row_s8", b"pal_dsp_winograd_tiles", b"pal_slide_rectified_by_1":
        assert name not in symbols
