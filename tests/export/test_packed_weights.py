"""Weights that a file packs stay packed in flash, and give the bits of their plain twins."""

import numpy as np
import pytest

from luci_py import Interpreter
from luci_py.errors import LuciError
from luci_py.export import emulate_model
from luci_py.export.job import TARGETS, prepare
from luci_py.formats import read_model, serialize
from luci_py.limits import DEFAULT_LIMITS
from luci_py.runtime.session import Session
from luci_py.targets import device_names
from tests.export.host import needs_cores
from tests.export.packed import (
    assorted,
    coarse,
    conv,
    dense,
    embedding,
    lstm,
    packed,
    transposed,
    weights_in,
)
from tests.plan.test_device_loops import SHARED_LOOPS, check_on_core
from tests.support import layers
from tests.support.bundles import bundle_of, random_long_lstm
from tests.support.lstms import random_lstm
from tests.support.making import model, op, random_inputs
from tests.support.oracles import run_litert, run_tflm

FORMS = ["int4", *range(1, 8)]


def twins(rng, content, form):
    """A model with plain weights, the same one packed, and the bytes of its packed weights."""
    plain = serialize(coarse(rng, content, form))
    return plain, *packed(plain, form)


def plan_of(content, target="portable", streaming=False, **options):
    return prepare(content, target, streaming=streaming, **options).program.plan


def run_plan(plan, inputs):
    return Session(plan, DEFAULT_LIMITS).run_many(inputs, reset=False)


def unpacks(plan):
    return any(step.kernel.startswith(("unpack", "grouped")) for step in plan.steps)


def matrices(plan):
    """The `PalMatrix` structs of a plan's layers."""
    for step in plan.steps:
        p = step.struct()
        for name in ("dense", "conv", "lstm", "layer"):
            p = getattr(p, name, p)
        names = ("matrix", "filter", "from_input", "from_hidden")
        yield from (getattr(p, name) for name in names if hasattr(p, name))


@pytest.mark.medium(quick=16)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("maker", "size", "channels"),
    [
        (dense, (70, 500), 72),
        (dense, (4, 4000), 4),
        (conv, (64, 3, 37), 64),
        (conv, (96, 1, 90), 96),
        (conv, (64, 5, None), 64),
        (transposed, (16, 3, 80), 64),
        (lstm, (52, 80), 448),
        (embedding, (256, 33), 0),
    ],
)
def test_flash_is_that_of_the_file_and_the_arena_grows_little(maker, size, channels, form):
    rng = np.random.default_rng(0)
    plain, content, stored = twins(rng, maker(rng, "int8", *size), form)
    for target in TARGETS if form in ("int4", 3) else [TARGETS[form % len(TARGETS)]]:
        plan, unpacked = plan_of(content, target), plan_of(plain, target)
        # A channel's bias and multiplier take 12 bytes, and 16 in the M55's depthwise filters.
        others = channels * (16 if size[-1] is None else 12)
        assert plan.constants.size - others <= 1.1 * stored, target
        assert plan.arena_bytes - unpacked.arena_bytes <= 2 * 4096, target
        # The plain layout would be right, but several times slower.
        assert {m.layout > 0 for m in matrices(plan)} == {m.layout > 0 for m in matrices(unpacked)}


def _general_lstm(rng, dtype):
    return random_lstm(rng, dtype, variants=("layer_norm", "projection"), cell_scale=2.0**-11)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "maker",
    [
        *layers.MAKERS.values(),
        *(layers.random_transpose_conv, layers.random_svdf, random_lstm, random_long_lstm),
    ],
)
def test_random_layers_match_tflite_micro(maker, seeds):
    for seed in seeds:
        rng, form = np.random.default_rng(seed), FORMS[seed % len(FORMS)]
        dtype = "int8" if seed % 3 or maker is layers.random_svdf else "int16"
        form = 4 if form == "int4" and maker is layers.random_svdf else form
        choices = {"is_constant": True} if maker in layers.MAKERS.values() else {}
        plain, content, _ = twins(rng, maker(rng, dtype, **choices), form)
        inputs, plan = random_inputs(rng, read_model(plain)), plan_of(content)
        assert unpacks(plan)
        np.testing.assert_array_equal(run_plan(plan, inputs)[0], run_tflm(plain, inputs)[0])


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: dense(rng, "float32", 30, 100),
        lambda rng: conv(rng, "float32", 20, 3, 16),
        lambda rng: conv(rng, "float32", 9, 3, None),
        lambda rng: dense(rng, "float32", 70, 300, weights_dtype="int8"),
        lambda rng: dense(rng, "int16", 9, 40, weights_dtype="int16", bias_dtype="int64"),
        lambda rng: layers.random_batch_matmul(rng, "float32", weights_dtype="int8"),
        lambda rng: lstm(rng, "float32", 9, 7),
        lambda rng: embedding(rng, "int16", 256, 5),
        lambda rng: _general_lstm(rng, "float32"),
        lambda rng: _general_lstm(rng, "int8"),
    ],
)
def test_other_types_and_kernels_match_litert(make):
    rng = np.random.default_rng(1)
    plain, content, _ = twins(rng, make(rng), 3)
    inputs = random_inputs(rng, read_model(plain))
    plan = plan_of(Interpreter(content, arithmetic="litert"))
    assert unpacks(plan) and plan.constants.size < plan_of(plain).constants.size
    (got,), (wanted,) = (
        run_plan(plan, inputs),
        run_litert(plain, inputs, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"),
    )
    tolerance = 1e-4 if got.dtype.kind == "f" else 0
    np.testing.assert_allclose(got, wanted, tolerance, tolerance)


def test_an_index_outside_a_packed_table_is_an_error():
    rng = np.random.default_rng(0)
    _, content, _ = twins(rng, embedding(rng, "int8", 200, 8), 2)
    with pytest.raises(LuciError, match="out of range"):
        run_plan(plan_of(content), [np.int8([[0, 1, 72]])])


def check_bundle(target, compiler, flags, form, dtypes=("int8",)):
    rng = np.random.default_rng(FORMS.index(form))
    # TFLite Micro, the oracle, cannot gather int16.
    graphs = (
        graph
        for graph in assorted(rng, form, dtypes)
        if graph.main.operators[-1].kind != "GATHER"
        or graph.main.tensors[graph.main.outputs[0]].dtype != "int16"
    )
    bundle = bundle_of(rng, graphs)
    check_on_core(bundle._replace(content=packed(bundle.content, form)[0]), target, compiler, flags)


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize(
    ("target", "form"), [*zip(device_names(), [7, "int4", "int4", 3], strict=True)]
)
def test_cores_match_tflite_micro(target, form):
    check_bundle(target, None, SHARED_LOOPS, form)


@needs_cores
@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("target", device_names())
def test_specialised_loops_match_tflite_micro(target, compiler, form):
    check_bundle(target, compiler, ["-O2"], form, ("int8", "int16"))


@needs_cores
@pytest.mark.parametrize("lowest", [-7, -8])
def test_the_m4_subtracts_from_nibbles_in_either_width_of_lane(lowest):
    """Fusing takes 1 from some weights, so that -8 no longer fits the nibble of a single byte."""
    rng = np.random.default_rng(3)
    graph = coarse(rng, dense(rng, "int8", 72, 64), "int4")
    (weights,) = (graph.main.tensors[index] for index in weights_in(graph))
    weights.data = np.maximum(weights.data, lowest)
    plain = serialize(graph)
    inputs = random_inputs(rng, graph, 2)
    result = emulate_model(packed(plain, "int4")[0], inputs, self_test=False, cycles=False)
    np.testing.assert_array_equal(result.outputs[0], run_tflm(plain, inputs)[0])


def _sequence_model(rng):
    """Two filters along the time, the second of which is large."""
    source, ops = layers.activations(rng, (1, 40, 1, 16), "int8"), []
    for channels in (48, 40):
        length, shape = source.shape[1] - 2, (channels, 3, 1, source.shape[3])
        parts = layers.operands(rng, source, shape, (1, length, 1, channels), is_constant=True)
        options = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
        ops.append(op("CONV_2D", [source, *parts[:2]], [parts[2]], **options))
        source = parts[2]
    return model(*ops)


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize("option", ["streaming", "interpreter", "ram"])
def test_it_combines_with_streams_images_and_a_ram_budget(option):
    rng = np.random.default_rng(2)
    plain, content, stored = twins(rng, _sequence_model(rng), "int4")
    options = {option: plan_of(content, "cortex-m4").arena_bytes - 500 if option == "ram" else True}
    inputs = random_inputs(rng, read_model(plain), 1)
    flags = ["-O1", "-DLUCI_SHARED_LOOPS"]
    result = emulate_model(content, inputs, cflags=flags, cycles=False, **options)
    assert (result.self_test, result.warnings) == (0, "")
    assert result.constant_bytes <= 1.1 * stored + 12 * (48 + 40)
    assert result.arena_bytes <= options.get("ram", result.arena_bytes)
    np.testing.assert_array_equal(result.outputs[0], run_tflm(plain, inputs)[0])


@needs_cores
@pytest.mark.slow
@pytest.mark.parametrize("form", ["int4", 3])
@pytest.mark.parametrize("target", device_names())
def test_images_stay_packed_on_every_core(target, form):
    rng = np.random.default_rng(4)
    plain, content, stored = twins(rng, _sequence_model(rng), form)
    inputs = random_inputs(rng, read_model(plain), 1)
    options = {"target": target, "cflags": ["-Os"], "cycles": False, "interpreter": True}
    result = emulate_model(content, inputs, **options)
    assert (result.self_test, result.warnings) == (0, "")
    assert result.constant_bytes <= 1.1 * stored + 12 * (48 + 40)
    # With its header and its steps' parameters, it is still smaller than the int8 weights alone.
    assert result.image_bytes < 48 * 3 * 16 + 40 * 3 * 48
    np.testing.assert_array_equal(result.outputs[0], run_tflm(plain, inputs)[0])
