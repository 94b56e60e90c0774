"""The benchmark models' estimated cycles and their flash. Both are counted, and not timed."""

import functools

import pytest

from luci_py.export import emulate_model
from luci_py.targets import device_names
from tests.export.host import needs_cores
from tests.support.corpus import Case, needs_corpus
from tests.support.oracles import slow_unless

pytestmark = [needs_cores, needs_corpus]

M4, M55 = "cortex-m4", "cortex-m55"
# A guard against slowing down: at most 5% over the figures in docs/firmware.md, where it has one.
M55_CEILINGS = {
    "kws_int8": 734_613,
    "vww_int8": 1_643_250,
    "resnet_int8": 2_400_071,
    "ad_int8": 42_537,
    "hello_world_int8": 333,
    "mnist_lstm_int8": 55_823,
    "dtln_int8": 62_785,
    "micro_speech_lstm_int8": 971_761,
    "bench_lstm_64": 343_278,
    "bench_lstm_128": 1_880_220,
    "mnist_lstm_float": 998_996,
}


@functools.cache
def measured(name, target, level):
    case = Case(name)
    inputs = [x[:1] for x in case.inputs]
    result = emulate_model(case.model_path, inputs, target=target, cflags=[level], self_test=False)
    assert (result.matches, result.warnings) == (True, "")
    return result


def test_a_float_lstm_takes_six_cycles_for_a_multiply_accumulate_on_the_m4():
    assert measured("mnist_lstm_float", M4, "-O2").cycles <= 6 * 113_120


@pytest.mark.parametrize("name", [slow_unless(name == "dtln_int8", name) for name in M55_CEILINGS])
def test_the_m55_stays_within_its_cycles(name):
    assert measured(name, M55, "-O2").cycles <= M55_CEILINGS[name]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        slow_unless((name, target) == ("wake_word_hey_jarvis", M4), name, target)
        for name in ("wake_word_hey_jarvis", *M55_CEILINGS)
        for target in device_names()
    ],
)
def test_optimising_for_size_costs_no_flash_and_few_cycles(name, target):
    fast, small = (measured(name, target, level) for level in ("-O2", "-Os"))
    assert small.flash_bytes <= fast.flash_bytes
    assert small.cycles <= 1.15 * fast.cycles
