"""The Attention operator is quantized with a mask that is an input of the model."""

import numpy as np
import pytest

from luci_py import InputError
from luci_py.quantize import quantize
from tests.quantize.subjects import real_outputs, sqnr
from tests.support.onnx_graphs import Sketch, onnx_runtime, skip_old_onnx_runtime


@pytest.mark.parametrize("types", ["int8", "int16x8"])
@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_tflm_gives_what_onnx_runtime_does(dtype, is_causal, types):
    if dtype == "bool":
        skip_old_onnx_runtime("gives NaN for a wholly masked row")
    s = Sketch()
    s.opset, xs = 23, s.random(32, 1, 2, 6, 4)
    # Some rows are wholly masked.
    kept = s.rng.random((32, 1, 1, 6, 6)) > 0.5
    masks = kept if dtype == "bool" else np.where(kept, 0, -20).astype(dtype)
    x, mask = s.feed(xs[0], "x"), s.feed(masks[0], "mask")
    content = s.content(s.Attention(x, x, x, mask, is_causal=is_causal))
    peer = onnx_runtime(content)
    expected = np.array([peer.run(None, {"x": xs[n], "mask": masks[n]})[0] for n in range(32)])
    result = quantize(content, [xs, masks], types=types)
    assert result.passed
    assert sqnr(real_outputs(result.content, xs, masks).ravel(), expected.ravel()) > 25


def test_minus_infinity_in_the_data_is_refused_with_a_way_out():
    s = Sketch()
    s.opset, xs = 23, s.random(32, 1, 2, 6, 4)
    masks = np.where(s.rng.random((32, 1, 1, 6, 6)) > 0.5, 0, -np.inf).astype("float32")
    x = s.feed(xs[0])
    with pytest.raises(InputError, match="a mask, use a moderate number"):
        quantize(s.content(s.Attention(x, x, x, s.feed(masks[0]))), [xs, masks])
