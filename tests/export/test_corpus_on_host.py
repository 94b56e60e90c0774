"""Portable exports of the recorded cases, built for this machine."""

import numpy as np
import pytest

from tests.export.host import Built, needs
from tests.support.corpus import cases
from tests.support.oracles import slow_unless

pytestmark = needs("cc")

QUICK = {
    *("kws_int8", "dtln_int8", "hello_world_int8", "digits_keras2_gru"),
    *("keras_while_stateful_float32", "keras_lstm_float_io_int8", "lstm_int16x8_stacked_dense"),
}


@pytest.mark.parametrize(
    "case",
    [slow_unless(case.name in QUICK, case) for case in cases("core", "coverage", "signal")],
    ids=repr,
)
def test_case(case, tmp_path):
    built = Built(case.model_path, tmp_path, flags=["-O2"])
    assert built.call("self_test") == 0
    like = [output[0, ...] for output in case.outputs]
    samples = range(len(case.outputs[0]))
    results = [built.invoke([x[n, ...] for x in case.inputs], like) for n in samples]
    case.check([np.stack(arrays) for arrays in zip(*results, strict=True)])
