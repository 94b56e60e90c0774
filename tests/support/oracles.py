"""The peers, and comparisons of luci-py with them. Arrays have a leading sample axis."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from luci_py.formats import read_model
from luci_py.plan.native import platforms
from luci_py.runtime.session import Session
from tests.support.making import random_inputs


def seeded(test):
    """Run a test that takes `seed` on many seeds, the same ones each time."""
    return given(seed=st.integers(0, 2**32 - 1))(test)


def slow_unless(is_quick, *values):
    """Parameters of a test, which are left to --slow unless they are among the quick ones."""
    return pytest.param(*values, marks=() if is_quick else pytest.mark.slow)


def covers(*kinds):
    """Mark the test that compares these operators with an oracle."""
    return pytest.mark.covers(*kinds)


def _stacked(rows):
    return [np.stack(column) for column in zip(*rows, strict=True)]


def tflm_invoker(content, reset=False):
    """A function from inputs to TFLite Micro's outputs.

    A damaged model kills the process, so pass only sound ones.
    """
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    peer = runtime.Interpreter.from_bytes(content, arena_size=(1 << 22) + 16 * len(content))
    outputs = range(len(read_model(content).main.outputs))

    def invoke(*sample):
        if reset:
            peer.reset()
        for index, value in enumerate(sample):
            peer.set_input(np.array(value), index)
        peer.invoke()
        return [peer.get_output(index).copy() for index in outputs]

    return invoke


def run_tflm(content, inputs, reset=False):
    """TFLite Micro's outputs for each sample."""
    invoke = tflm_invoker(content, reset)
    return _stacked([invoke(*sample) for sample in zip(*inputs, strict=True)])


def run_litert(content, inputs, reset=False, kernels="BUILTIN_REF"):
    """The outputs of LiteRT, by default of its reference kernels."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    peer = litert.Interpreter(
        model_content=content, experimental_op_resolver_type=litert.OpResolverType[kernels]
    )
    peer.allocate_tensors()
    rows = []
    for sample in zip(*inputs, strict=True):
        if reset:
            peer.reset_all_variables()
        for details, value in zip(peer.get_input_details(), sample, strict=True):
            peer.set_tensor(details["index"], np.array(value))
        peer.invoke()
        rows.append([peer.get_tensor(details["index"]) for details in peer.get_output_details()])
    return _stacked(rows)


def by_numpy(function):
    """An oracle from a function of one sample's inputs, which returns an array or a list."""

    def oracle(content, inputs):
        results = [function(*sample) for sample in zip(*inputs, strict=True)]
        rows = [result if isinstance(result, list) else [result] for result in results]
        return _stacked(rows)

    return oracle


def assert_matches(content, inputs, oracle=run_tflm, tolerance=1e-5, **settings):
    """Every platform gives the oracle's integers exactly, and its floats within `tolerance`.

    `inputs` may be a random generator, to draw them from.
    """
    graph = read_model(content)
    if isinstance(inputs, np.random.Generator):
        inputs = random_inputs(inputs, graph)
    expected = oracle(content, inputs)
    for platform in platforms():
        session = Session.compile(graph, target=platform, **settings)
        for got, want in zip(session.run_many(inputs, reset=False), expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=platform)
            else:
                np.testing.assert_array_equal(got, want, err_msg=platform)
