"""A file may hold inputs and scales that no kernel reads. They must change no result."""

import contextlib

import numpy as np
import pytest

from luci_py import LuciError
from luci_py.compiler import resolve
from luci_py.convert import convert
from luci_py.formats import read_model, serialize
from luci_py.graph import ABSENT, Quantization
from luci_py.ops.registry import operators
from luci_py.quantize import quantize
from tests.quantize.looped import MODELS, as_data, samples
from tests.quantize.subjects import real_outputs, run_ours, sqnr
from tests.support.oracles import run_litert
from tests.support.step_cells import StepModel
from tests.support.stored_forms import flex_loop
from tests.transforms.test_legalizing import LAYERS, made

SUBJECTS = {
    "gru": MODELS["gru"],
    "masked lstm": MODELS["masked lstm"],
    "flex loop": flex_loop,
    "step": lambda: StepModel("packed lstm").content,
    **{
        name: lambda name=name: made(LAYERS[name])
        for name in ("keras 3", "selu", "added mask", "time distributed", "repeat")
    },
}


def with_surplus(content, surplus):
    """Each kind of operator that loads with one more input gets it."""
    graph = read_model(content)
    for kind in sorted({op.kind for s in graph.subgraphs for op in s.operators}):
        trial = graph.copy()
        for op in (op for s in trial.subgraphs for op in s.operators if op.kind == kind):
            # Those two would take it as a further operand.
            if kind not in ("CONCATENATION", "PACK"):
                op.inputs += [surplus(op)] if op.inputs else []
        with contextlib.suppress(LuciError):
            resolve(trial)
            graph = trial
    assert serialize(graph) != serialize(read_model(content))
    return serialize(graph)


@pytest.mark.medium(quick=4)
@pytest.mark.parametrize(
    "surplus", [lambda _: ABSENT, lambda op: op.inputs[0]], ids=["absent", "repeated"]
)
@pytest.mark.parametrize("name", SUBJECTS)
def test_it_converts_and_quantizes_like_the_clean_model(name, surplus):
    # LiteRT's package has no Flex operators, so it runs the standard form of the clean model.
    clean = SUBJECTS[name]()
    content, xs = with_surplus(clean, surplus), samples(clean, 16)
    wanted = real_outputs(convert(clean).content, *xs, run=run_litert)
    converted, quantized = convert(content), quantize(content, as_data(xs), types="auto")
    got = real_outputs(converted.content, *xs, run=run_ours)
    np.testing.assert_allclose(got, wanted, atol=1e-4)
    assert sqnr(real_outputs(quantized.content, *xs, run=run_ours), wanted) > 25


def test_scales_on_floats_and_on_a_permutation_mean_nothing():
    clean = MODELS["given state"]()
    graph, xs = read_model(clean), samples(clean, 16)
    for number, tensor in enumerate(t for s in graph.subgraphs for t in s.tensors):
        if tensor.dtype == "float32":
            tensor.quantization = Quantization.of(1 + number)
    wanted = real_outputs(clean, *xs, run=run_litert)
    assert sqnr(real_outputs(quantize(graph, as_data(xs)).content, *xs), wanted) > 25
    graph = read_model(clean)
    swap = next(op for op in graph.main.operators if op.kind == "TRANSPOSE")
    graph.main.tensors[swap.inputs[1]].quantization = Quantization.of(0.1, 7)
    np.testing.assert_allclose(real_outputs(convert(graph).content, *xs), wanted, atol=1e-4)


def test_each_elementwise_operator_states_its_inputs():
    elementwise = [entry for entry in operators().values() if entry.traits.is_elementwise]
    assert [entry.kind for entry in elementwise if entry.traits.input_count is None] == ["ADD_N"]
