"""Every vector platform against the corpus and the portable loops, whether or not it is native."""

import itertools
import platform as host
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from csrc.units import write_units
from luci_py.compiler import Settings, compile_graph
from luci_py.compiler.linker import link
from luci_py.formats import read_model
from luci_py.limits import DEFAULT_LIMITS
from luci_py.plan.machine import aligned_zeros
from luci_py.plan.native import platforms
from luci_py.plan.plan import Entry
from luci_py.plan.steps import CONSTANT_BIT
from luci_py.rnn._tape import TapeProgram
from luci_py.runtime.session import Session
from luci_py.targets import target_named, target_names
from luci_py.targets.common.vector import SHUFFLED_QUADS, VectorTarget
from tests.platforms import edges, foreign
from tests.support import layers
from tests.support.corpus import each_case
from tests.support.lstms import random_lstm, random_lstm_operator
from tests.support.making import const, model, op, random_inputs, tensor

VECTOR_TARGETS = [n for n in target_names() if isinstance(target_named(n), VectorTarget)]
CORES = {"neon": "cortex-a53", "neon-dot": "cortex-a76"}
RANDOM = [layers.random_fully_connected, layers.random_conv, layers.random_depthwise, random_lstm]


@pytest.fixture(scope="session")
def aarch64_driver(tmp_path_factory):
    return foreign.build_for_aarch64(tmp_path_factory.mktemp("aarch64"))


def under_qemu(core, driver):
    return [foreign.needed("qemu-aarch64"), "-cpu", core, driver]


class Platform(NamedTuple):
    name: str
    command: list | None = None
    """Of its driver, if it is not native."""

    def run_plan(self, plan, inputs):
        if self.command:
            return foreign.run_foreign(self.command, plan, inputs)
        return Session(plan, DEFAULT_LIMITS).run_many(inputs, reset=False)

    def run(self, graph, inputs):
        return self.run_plan(compile_graph(graph, Settings(target=self.name)), inputs)


@pytest.fixture(
    scope="module",
    params=[
        n if n in platforms() else pytest.param(n, marks=pytest.mark.medium) for n in VECTOR_TARGETS
    ],
)
def vector(request, tmp_path_factory):
    name = request.param
    if name in platforms():
        return Platform(name)
    if name in CORES:
        return Platform(name, under_qemu(CORES[name], request.getfixturevalue("aarch64_driver")))
    if name != "avx2":
        return Platform(name, [foreign.build_emulated_x86(tmp_path_factory.mktemp(name), name)])
    return pytest.skip(f"{name} is tested only natively")


@pytest.fixture
def generators(request):
    """Half as many as elsewhere, since every example runs on six platforms."""
    return map(np.random.default_rng, range(1 + request.config.getoption("--examples") // 2))


def assert_as_portable(vector, content, rng):
    graph = read_model(content)
    inputs = random_inputs(rng, graph)
    expected = Platform("portable").run(graph, inputs)
    for got, want in zip(vector.run(graph, inputs), expected, strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, 1e-5, 1e-5)
        else:
            np.testing.assert_array_equal(got, want)


@each_case("core")
def test_corpus(vector, case):
    results = vector.run(read_model(case.model_path), [array[:2] for array in case.inputs])
    tolerances = case.info["rtol"], case.info["atol"]
    for got, want in zip(results, case.outputs, strict=True):
        np.testing.assert_allclose(got.astype(float), want[:2].astype(float), *tolerances)


@pytest.mark.parametrize("make", RANDOM)
def test_random_layers(vector, make, generators):
    for rng, dtype in zip(generators, itertools.cycle(["int8", "int16", "int8", "float32"])):
        assert_as_portable(vector, make(rng, dtype), rng)


@pytest.mark.parametrize("make", edges.MAKERS)
def test_edges(vector, make, generators):
    for rng in generators:
        assert_as_portable(vector, make(rng), rng)


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_the_edges_reach_shuffled_quads_with_rests(target):
    contents = (edges.bell_shaped_weights(np.random.default_rng(seed)) for seed in range(13))
    plans = [compile_graph(read_model(content), Settings(target)) for content in contents]
    matrices = [plan.steps[0].struct() for plan in plans]
    assert any(p.matrix.layout == SHUFFLED_QUADS and p.matrix.hints[3] for p in matrices)


def dense_over_1024(weights, rows):
    channels, depth = weights.shape
    operands = [tensor((rows, depth), "int8", 1.0), const(weights, "int8", 1.0), None]
    output = tensor((rows, channels), "int8", 1024.0)
    return read_model(model(op("FULLY_CONNECTED", operands, [output])))


def test_two_words_whose_products_just_fit_16_bits_or_just_do_not(vector):
    """Each row of weights fills whole blocks, and meets every corner of the inputs."""
    rows = [[32, 32, 64, 0, 32, 32 + a, 0, 64 + b] for a in (0, 1) for b in (0, 1)]
    weights = np.concatenate([rows, np.negative(rows)]).repeat(32, axis=0)
    corners = np.array([*itertools.product([-128, 127], repeat=8)], np.int8)
    (got,) = vector.run(dense_over_1024(weights, len(corners)), [corners[None]])
    np.testing.assert_allclose(got[0], corners @ weights.T / 1024, 0, 0.51)


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_a_damaged_list_of_shuffled_quads_reads_only_its_rows(target):
    if target not in platforms():
        pytest.skip("this processor lacks it")
    plan = compile_graph(dense_over_1024(np.zeros((32, 16)), 12), Settings(target))
    matrix, constants = plan.steps[0].struct().matrix, aligned_zeros(plan.constants.size)
    constants[:] = plan.constants
    words = constants[matrix.weights & ~CONSTANT_BIT :][:20].view(np.int32)
    assert matrix.layout == SHUFFLED_QUADS and words[0] == 2
    words[:] = [2**31 - 1, -1, 2**31 - 1, -(2**31), 2**30]
    inputs = [np.ones((1, 12, 16), np.int8)]
    assert not Platform(target).run_plan(plan._replace(constants=constants), inputs)[0].any()


@pytest.mark.parametrize("cell_bits", [13, 15])
def test_the_rare_products_whose_first_rounding_matters(vector, cell_bits):
    """They are one in 2^15 or 2^17, and these are 2^20 updates of a cell."""
    rng, options = np.random.default_rng(0), {"time_major": True, "cell_clip": 0.0}
    lstm = random_lstm(rng, "int16", size=(64, 680, 4, 8), cell_scale=2.0**-cell_bits, **options)
    assert_as_portable(vector, lstm, rng)


def test_gates_on_every_int16(vector):
    """An LSTM whose gates are its inputs, watched through its trace."""
    values = np.arange(-32768, 32768, dtype=np.int16).reshape(1, 1, 1024, 64)
    size, rng = (1, 1024, 64, 64), np.random.default_rng(0)
    lstm = random_lstm_operator(rng, "int16", size=size, time_major=False, cell_clip=0.0)
    operands = lstm[1]
    operands[0] = tensor(values.shape[1:], "int16", 2.0**-12)
    for gate in range(4):
        operands[1 + gate] = const(np.eye(64), "int8", 1.0)
        operands[5 + gate].data[:] = operands[12 + gate].data[:] = 0
    traces = []
    for platform in (vector, Platform("portable")):
        plan = compile_graph(read_model(model(lstm)), Settings(platform.name, trace=True))
        plan = plan._replace(entries={0: plan.main._replace(outputs=[plan.traces[0]])})
        traces.append(platform.run_plan(plan, [values])[0])
    np.testing.assert_array_equal(traces[0][..., 0, :], values)
    np.testing.assert_array_equal(*traces)


@pytest.mark.parametrize(
    ("kind", "function"), [("LOGISTIC", lambda x: np.exp(-np.logaddexp(0, -x))), ("TANH", np.tanh)]
)
def test_float_functions_keep_their_relative_precision(vector, kind, function):
    magnitudes = np.append(np.geomspace(1e-30, 200, 5000), [0, 3e38, np.inf, np.nan])
    values = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    graph = read_model(model(op(kind, [tensor(values.shape)], [tensor(values.shape)])))
    with np.errstate(invalid="ignore"):
        expected = function(values.astype(float))
    np.testing.assert_allclose(vector.run(graph, [values[None]])[0][0], expected, 4e-7, 2e-38)


@pytest.mark.parametrize(("dtype", "taps"), [("int8", 6), ("int8", 1000), ("int16", 2**16 - 2)])
def test_averages_on_both_sides_of_a_tie(vector, dtype, taps):
    """Up to the largest sums, for which a product with the reciprocal is furthest off."""
    limits = np.iinfo(dtype)
    floors = np.repeat([limits.min, -1, 0, limits.max - 1], 3)
    raised = np.tile(taps // 2 + np.arange(-1, 2), 4)
    values = (floors + (np.arange(taps)[:, None] < raised)).astype(dtype)[None, None]
    ends = [tensor(values.shape, dtype, 1.0)], [tensor((1, 1, 1, 12), dtype, 1.0)]
    options = {"filter_height": 1, "filter_width": taps, "stride_h": 1, "stride_w": 1}
    graph = read_model(model(op("AVERAGE_POOL_2D", *ends, padding="VALID", **options)))
    means = floors + raised / taps
    expected = np.trunc(means + np.copysign(0.5, means))
    np.testing.assert_array_equal(vector.run(graph, [values[None]])[0].ravel(), expected)


def test_product_of_unpacked_floats(vector, generators):
    for rng in generators:
        rows, depth, columns = (layers.pick(rng, [1, 2, 3, 8, 17, 33, 200, 600]) for _ in range(3))
        a, b = (rng.standard_normal((1, n, depth), np.float32) for n in (rows, columns))
        program, is_transposed = TapeProgram(vector.name), rng.integers(2)
        shapes = {"a": (rows * depth,), "b": (depth, columns), "c": (rows, columns)}
        refs = [program.array(name, *shape) for name, shape in shapes.items()]
        program.product(0, *refs, (rows, depth, columns), *((1, rows) if is_transposed else ()))
        plan = link(program.draft)
        plan = plan._replace(entries={0: Entry(plan.main.steps, plan.states[:2], plan.states[2:])})
        inputs = [(a.swapaxes(1, 2) if is_transposed else a).reshape(1, -1), b.swapaxes(1, 2)]
        expected = a.astype(float) @ b.swapaxes(1, 2)
        np.testing.assert_allclose(vector.run_plan(plan, inputs)[0], expected, 0, 2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["avx512vnni", "avx512", "avxvnni"])
def test_the_emulation_that_other_processors_rely_on(name, tmp_path, generators):
    emulated = Platform(name, [foreign.build_emulated_x86(tmp_path, name)])
    for rng, make in itertools.product(generators, edges.MAKERS):
        assert_as_portable(emulated, make(rng), rng)


@pytest.mark.medium
@pytest.mark.parametrize(("core", "best"), [(core, name) for name, core in CORES.items()])
def test_an_arm_core_gets_the_best_that_it_has(aarch64_driver, core, best):
    assert subprocess.check_output(under_qemu(core, aarch64_driver), text=True).split()[0] == best


@pytest.mark.skipif((host.system(), host.machine()) != ("Linux", "x86_64"), reason="not x86 Linux")
def test_x86_platforms_follow_the_processors_flags():
    with Path("/proc/cpuinfo").open() as lines:
        flags = set(next(line for line in lines if line.startswith("flags")).split())
    avx512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
    needs = {
        "avx512vnni": {*avx512, "avx512_vnni"},
        "avx512": avx512,
        "avxvnni": {"avx2", "fma", "avx_vnni"},
        "avx2": {"avx2", "fma"},
        "portable": set(),
    }
    assert platforms() == [name for name, features in needs.items() if features <= flags]


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize(
    ("unit", "machine"),
    [
        *((unit, "x86_64") for unit in ("avx2", "avxvnni", "avx512", "avx512vnni")),
        ("neon_dot", "aarch64"),
    ],
)
def test_clang_compiles_it_without_warnings(unit, machine, tmp_path):
    foreign.needed(f"{machine}-linux-gnu-gcc")  # For the C library's headers.
    flags = [f"--target={machine}-linux-gnu", *foreign.STRICT, "-O1", "-c"]
    write_units(tmp_path, foreign.KERNELS)
    source = tmp_path / f"{unit}.c"
    foreign.compile_c([foreign.needed("clang", "clang-22")], tmp_path, *flags, source)
