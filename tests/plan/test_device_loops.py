"""The loops for small cores against TFLite Micro, under QEMU and under the sanitizers."""

import zlib
from functools import partial

import numpy as np
import pytest

from luci_py.export import emulate_model, export_model
from luci_py.formats import read_model
from luci_py.targets import device_names
from tests.export.host import STRICT, needs, needs_cores, run
from tests.support import layers
from tests.support.bundles import MAKERS, joined, random_bundle, small_graph, tight_chain
from tests.support.lstms import VARIANTS, random_lstm
from tests.support.making import model, op, random_inputs, tensor
from tests.support.oracles import run_tflm, slow_unless

# The Helium loops have tests of their own.
CORES = [name for name in device_names() if name != "cortex-m55"]
# All layers go through one copy of each loop, which compiles much faster.
SHARED_LOOPS = ["-Os", "-DLUCI_SHARED_LOOPS"]

_HOST_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
int main(void) {
  static const size_t in[] = {%s}, out[] = {%s};
  FILE *from = fopen("in.bin", "rb"), *to = fopen("out.bin", "wb");
  void *arena = malloc(MODEL_ARENA_BYTES);
  model_init(arena);
  for (;;) {
    for (int i = 0; i < MODEL_INPUTS; ++i) {
      if (!fread(model_input(arena, i), in[i], 1, from)) return free(arena), fclose(to);
    }
    if (model_invoke(arena)) return 1;
    for (int i = 0; i < MODEL_OUTPUTS; ++i) fwrite(model_output(arena, i), out[i], 1, to);
  }
}
"""


def check_on_core(bundle, target, compiler, flags=(), core=None):
    options = {"compiler": compiler, "cflags": flags, "reset": False, "self_test": False}
    result = emulate_model(
        bundle.content, bundle.inputs, target=target, core=core, cycles=False, **options
    )
    assert result.warnings == ""
    bundle.assert_gives(result.outputs)


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize("target", CORES)
def test_shared_loops(target):
    check_on_core(random_bundle(CORES.index(target), 72), target, "gcc", SHARED_LOOPS)


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize(
    ("target", "compiler"), [*zip(CORES, ["clang", "gcc", "gcc"], strict=True)]
)
def test_loops_compiled_for_their_layers(target, compiler):
    check_on_core(random_bundle(10 + CORES.index(target), len(MAKERS)), target, compiler)


def at_powers_of_two(rng, _):
    """An int16 sum or product whose scales are close enough for many results to be ties."""
    kind, exponents = layers.pick(rng, ["ADD", "SUB", "MUL"]), rng.integers(-16, -9, 3)
    exponents[1] -= layers.pick(rng, [0, 0, 0, 10])
    shape = (1, int(rng.integers(200, 300)))
    a, b, output = (tensor(shape, "int16", 2.0**exponent) for exponent in exponents)
    return model(op(kind, [a, b], [output]))


def wide_dense(rng, _):
    """Rows that are long enough for fused lanes."""
    source = layers.activations(rng, (1, int(rng.integers(13, 200))), "int16")
    shape = (int(rng.integers(3, 20)), source.shape[1])
    weights, bias, output = layers.operands(rng, source, shape, (1, shape[0]), is_constant=True)
    return model(layers.layer(rng, "FULLY_CONNECTED", source, weights, bias, output))


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize("target", CORES)
def test_the_operators_of_a_quantized_loop(target):
    bundle = random_bundle(30, 60, [at_powers_of_two] * 3 + [wide_dense])
    check_on_core(bundle, target, "gcc", SHARED_LOOPS)


@needs_cores
@pytest.mark.parametrize("target", [slow_unless(c == "cortex-m4", c) for c in CORES])
def test_other_users_of_the_matrix_core(target):
    """Against the desktop, since TFLite Micro lacks most of them."""
    rng = np.random.default_rng(CORES.index(target))
    makers = [
        (partial(layers.random_conv, is_constant=True), "uint8"),
        (layers.random_transpose_conv, "int8"),
        (layers.random_batch_matmul, "int8"),
        (layers.random_svdf, "int8"),
        (partial(layers.random_fully_connected, weights_dtype="int8", is_constant=True), "float32"),
        (partial(random_lstm, variants=VARIANTS, cell_scale=2.0**-11), "int8"),
    ]
    content = joined(small_graph(rng, *maker) for maker in 3 * makers)
    inputs = random_inputs(rng, read_model(content))
    result = emulate_model(
        content, inputs, target=target, compiler="gcc", cflags=["-Os"], self_test=False
    )
    assert (result.matches, result.warnings) == (True, "")


@pytest.mark.medium(quick=1)
@needs_cores
@pytest.mark.parametrize("target", CORES)
def test_outputs_over_inputs(target):
    rng = np.random.default_rng(1)
    content = tight_chain(rng, "int8")
    inputs = random_inputs(rng, read_model(content))
    result = emulate_model(content, inputs, target=target, self_test=False)
    np.testing.assert_array_equal(result.outputs[0], run_tflm(content, inputs)[0])


@pytest.mark.slow
@needs_cores
@pytest.mark.parametrize(
    "flags", ["-O0", "-Og", "-Os", "-O2", "-O3", "-O2 -fno-omit-frame-pointer"]
)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("target", CORES)
def test_every_way_to_build(target, compiler, flags):
    seed = zlib.crc32(f"{target} {compiler} {flags}".encode())
    check_on_core(random_bundle(seed, 2 * len(MAKERS)), target, compiler, flags.split())


@needs("gcc")
def test_plain_c_loops_under_the_sanitizers(tmp_path):
    bundle = random_bundle(20, 72)
    export_model(bundle.content, tmp_path, target="rv32imc")
    sizes = (", ".join(str(x[0].nbytes) for x in xs) for xs in (bundle.inputs, bundle.outputs))
    (tmp_path / "main.c").write_text(_HOST_MAIN % tuple(sizes))
    samples = range(len(bundle.inputs[0]))
    (tmp_path / "in.bin").write_bytes(
        b"".join(x[n].tobytes() for n in samples for x in bundle.inputs)
    )
    flags = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", *STRICT]
    run("gcc", *flags, "main.c", "model.c", "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", cwd=tmp_path)
    data = np.fromfile(tmp_path / "out.bin", np.uint8).reshape(len(samples), -1)
    parts = np.split(data, np.cumsum([y[0].nbytes for y in bundle.outputs])[:-1], axis=1)
    pairs = zip(parts, bundle.outputs, strict=True)
    bundle.assert_gives([part.copy().view(y.dtype).reshape(y.shape) for part, y in pairs])
