"""The ONNX standard's own node tests, for each operator that has a translation."""

import functools
import re
import warnings

import numpy as np
import pytest

from luci_py import Interpreter, UnsupportedError

onnx = pytest.importorskip("onnx")

from luci_py.formats.onnx.operators import TRANSLATIONS  # noqa: E402
from luci_py.formats.onnx.support import all_nodes  # noqa: E402

OUT_OF_SCOPE = {
    "^test_(averagepool|maxpool|convtranspose)_3d": "TFLite Micro has no 3-D filters",
    "batchnorm.*training_mode|training_dropout(?!_zero)": "a model runs in evaluation mode",
    "maxpool_with_argmax": "TFLite's pools do not tell where a maximum was",
    "resize.*(antialias|tf_crop_and_resize)": "these prepare images, and are no layers",
    "attention_local_window_gqa_rank4_mask": "it asks for a softmax in float64",
    "^test_scan_sum$": "opset 8 had another Scan",
}
"""By a pattern for their names, the cases that must be refused, and why."""
CORNERS = "nan_robustness|fullymasked|structural_empty|negative_indices|selected_kv"
"""Cases with wholly masked rows or negative indices, which run without `--slow` too."""


def is_tensor_of(info, types):
    return info.type.tensor_type.elem_type in [getattr(onnx.TensorProto, name) for name in types]


@functools.cache
def cases():
    """Those whose operators all have translations, and whose ends are float32, indices or flags."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        everything = collect_testcases(None)
    return [
        case
        for case in everything
        if "_expanded" not in case.name  # Those test the standard's definitions of operators.
        and all(
            n.op_type in TRANSLATIONS and not n.domain for n in all_nodes(case.model.graph.node)
        )
        and all(
            is_tensor_of(info, ["FLOAT", "INT32", "INT64", "BOOL"])
            for info in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def as_array(value):
    is_message = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_message else np.asarray(value)


def run(model, inputs, constant):
    constants = {name: inputs[name] for name in constant}
    varying = {name: value for name, value in inputs.items() if name not in constant}
    it = Interpreter(model_content=model.SerializeToString(), constants=constants)
    results = it.run(*varying.values())
    return results if isinstance(results, tuple) else (results,)


def run_with_fewest_constants(model, inputs):
    """The cases feed axes, sizes and weights as inputs, where a real model has constants."""
    integers = [name for name, value in inputs.items() if value.dtype.kind != "f"]
    for constant in ([], integers[1:], integers, [*inputs][1:]):
        try:
            return run(model, inputs, constant)
        except UnsupportedError as error:
            if "depends on the data" not in str(error):
                raise
    return run(model, inputs, inputs)


def check(case):
    for given, expected in case.data_sets:
        names = [info.name for info in case.model.graph.input]
        inputs = dict(zip(names, map(as_array, given), strict=True))
        # With constants alone, the translation folds what would otherwise be a kernel's work.
        for results in (
            run_with_fewest_constants(case.model, inputs),
            run(case.model, inputs, names),
        ):
            for got, want in zip(results, map(as_array, expected), strict=True):
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                np.testing.assert_allclose(got, want, case.rtol, max(case.atol, 1e-6))


def in_scope():
    return [c for c in cases() if not any(re.search(pattern, c.name) for pattern in OUT_OF_SCOPE)]


def first_and_corner_cases():
    firsts = {c.model.graph.node[-1].op_type: c for c in reversed(in_scope())}
    names = {case.name for case in firsts.values()}
    return [c for c in in_scope() if c.name in names or re.search(CORNERS, c.name)]


@pytest.mark.medium
@pytest.mark.parametrize(
    ("chosen", "least"),
    [(first_and_corner_cases, 130), pytest.param(in_scope, 700, marks=pytest.mark.slow)],
)
def test_the_cases_pass(chosen, least):
    failures = {}
    for case in chosen():
        try:
            check(case)
        except Exception as error:
            failures[case.name] = " ".join(str(error).split())[:220]
    assert len(chosen()) > least
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())


@pytest.mark.medium
@pytest.mark.parametrize("pattern", OUT_OF_SCOPE)
def test_what_is_out_of_scope_is_refused(pattern):
    named = [case for case in cases() if re.search(pattern, case.name)]
    assert named
    for case in named:
        with pytest.raises(UnsupportedError):
            check(case)
