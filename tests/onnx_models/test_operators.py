"""Each ONNX operator against ONNX Runtime, both in luci-py and, translated, in LiteRT.

`python -m tests.onnx_models.test_operators` rewrites the table in docs/pytorch.md.
"""

import itertools

import numpy as np
import pytest

from luci_py import Interpreter
from luci_py.formats import model_bytes
from tests.onnx_models.cases import CASES, draw
from tests.support.corpus import ROOT
from tests.support.onnx_graphs import Sketch, onnx_runtime, skip_old_onnx_runtime
from tests.support.oracles import run_litert, seeded, slow_unless

PAGE = ROOT / "docs" / "pytorch.md"
HEADER = "| Operators | Notes |\n|---|---|\n"
MOST_VARIED = [
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "GatherElements",
    "GRU",
    "LSTM",
    "Reshape",
    "Resize",
    "STFT",
]
"""The operators that are swept without `--slow` too."""


def translations():
    return pytest.importorskip("luci_py.formats.onnx.operators").TRANSLATIONS


def compare(kind, seed):
    if kind in ("Swish", "AveragePool"):
        skip_old_onnx_runtime(f"lacks {kind}, or differs from later releases in it")
    content, feeds = draw(kind, seed)
    expected, translated = onnx_runtime(content).run(None, feeds), model_bytes(content)
    it = Interpreter(model_content=translated)
    it.run(*feeds.values())  # Nothing may be left over from an earlier call.
    ours = it.run(*feeds.values())
    # LiteRT's runner counts the samples of its inputs, so it needs at least one.
    theirs = run_litert(translated, [x[None] for x in feeds.values()]) if feeds else []
    pairs = [*zip(ours if isinstance(ours, tuple) else [ours], expected, strict=True)]
    for got, want in pairs + [(a[0], b) for a, b in zip(theirs, expected, strict=False)]:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, 1e-4, 2e-5)


def test_a_factor_that_is_folded_into_gelu_keeps_its_axes():
    s = Sketch()
    content = s.content(s.Mul(s.Mul(s.Gelu(s.input(3)), 2.0), [[0.25]]))
    [expected] = onnx_runtime(content).run(None, s.feeds)
    got = Interpreter(model_content=content).run(*s.feeds.values())
    assert got.shape == expected.shape == (1, 3)
    np.testing.assert_allclose(got, expected, 1e-4, 2e-5)


@pytest.mark.parametrize("kind", CASES)
def test_an_operator_gives_what_onnx_runtime_does(kind):
    for seed in range(4):
        compare(kind, seed)


@pytest.mark.parametrize("kind", [slow_unless(k in MOST_VARIED, k) for k in CASES])
@seeded
def test_it_does_so_with_many_shapes_and_attributes(kind, seed):
    compare(kind, seed)


def test_every_operator_has_a_case():
    only_in_the_standards_tests = ["Expm1", "Log1p"]  # ONNX Runtime lacks their opset.
    assert sorted([*CASES, *only_in_the_standards_tests]) == sorted(translations())


def page_with_current_table():
    ordered = sorted(translations().items(), key=lambda item: (item[1].notes, item[0]))
    groups = itertools.groupby(ordered, lambda item: item[1].notes)
    rows = [f"| {', '.join(kind for kind, _ in group)} | {notes} |\n" for notes, group in groups]
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(sorted(rows))


def test_the_manual_has_the_current_table():
    assert PAGE.read_text() == page_with_current_table(), __doc__


if __name__ == "__main__":
    PAGE.write_text(page_with_current_table())
