"""TFLite Micro and LiteRT play the device."""

from pathlib import Path

import numpy as np
import pytest

from luci_py import InputError, Interpreter
from luci_py.formats import read_model, serialize
from luci_py.validate import compare
from tests.support.corpus import each_case
from tests.support.networks import FLOAT, HEALTHY, SICK, TEST, per_channel_input, quantized_gru
from tests.support.oracles import run_litert, run_tflm

with np.load(TEST) as archive:
    X = archive["x"][:12, None]
MAIN = read_model(HEALTHY).main
SOURCE, SINK = MAIN.tensors[MAIN.inputs[0]], MAIN.tensors[MAIN.outputs[0]]
RAW = SOURCE.quantization.quantize(X, "int8")
LSTM_OUTPUT = MAIN.operators[0].outputs[0]


def device(raw=RAW, reset=True, tensor=MAIN.outputs[0], run=run_tflm, model=HEALTHY):
    graph = read_model(model)
    graph.main.outputs, graph.signatures = [tensor], []
    last = max(n for n, op in enumerate(graph.main.operators) if tensor in op.outputs)
    del graph.main.operators[last + 1 :]
    return run(serialize(graph), [raw], reset)[0]


def joined(values, form="{}", separator=", "):
    return separator.join(map(form.format, values.ravel()))


LOGS = {
    "bare": lambda n, row: joined(row, separator=" "),
    "labelled": lambda n, row: f"12:00:{n:02}.120 -> output[{n}]: [{joined(row)}]\r\ntook 412 us",
    "coloured": lambda n, row: f"\x1b[0;32mI ({n}31) main: scores {joined(row)}\x1b[0m",
    "one a line": lambda n, row: "\n".join(f"y[{i}] = {v}" for i, v in enumerate(row.ravel())),
    "by class": lambda n, row: "\n".join(map("{}: {}".format, ("cw", "ccw", "ru", "ur"), row[0])),
    "hexadecimal": lambda n, row: joined(row.view("uint8"), "0x{:02X}"),
    "real": lambda n, row: joined(SINK.quantization.dequantize(row), "{:.2f}"),
}


@pytest.mark.medium(quick=2)
@pytest.mark.parametrize("style", LOGS)
def test_numbers_pasted_from_a_serial_log(tmp_path, style):
    def result(outputs):
        lines = ["Booting v1.2", "Arena used: 2048", *map(LOGS[style], range(12), outputs)]
        (tmp_path / "log.txt").write_text("\n".join(lines))
        return compare(HEALTHY, X, dump=tmp_path / "log.txt")

    outputs = device()
    same = result(outputs)
    assert (same.same, same.samples, same.first, same.cause) == (True, 12, None, None)
    outputs[5, 0, 2] ^= 16
    other = result(outputs)
    assert (other.first.sample, other.first.element, other.differing_samples) == (5, 2, 1)
    assert other.cause.kind == "unknown"


def test_arrays_and_raw_files_which_may_stop_early(tmp_path):
    outputs = device()[:5]
    np.save(tmp_path / "a.npy", outputs)
    np.save(tmp_path / "real.npy", SINK.quantization.dequantize(outputs))
    np.savez(tmp_path / "a.npz", out0=outputs, in0=RAW)
    outputs.tofile(tmp_path / "a.bin")
    for dump in (outputs, *tmp_path.iterdir()):
        assert compare(HEALTHY, X, dump=dump).same
    assert compare(HEALTHY, X, dump=outputs).samples == 5


def test_a_missing_reset_and_an_unwanted_one():
    result = compare(HEALTHY, X, dump=device(reset=False))
    assert result.cause.kind == "state_not_reset"
    assert (result.first.sample, result.first.op_index, result.first.time_step) == (1, 0, 0)
    assert compare(HEALTHY, X, dump=device(reset=False), stream=True).same
    assert compare(HEALTHY, X, dump=device(), stream=True).cause.kind == "state_lost"


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (X.astype("int8"), "cast to integers"),
        (np.round(X / SOURCE.scale).clip(-128, 127).astype("int8"), "without the zero point"),
        ((X / SOURCE.scale + SOURCE.zero_point).clip(-128, 127).astype("int8"), "truncated"),
        (X.reshape(12, -1).view("int8")[:, :72].reshape(X.shape), "bytes of floats"),
    ],
)
@pytest.mark.parametrize("reset", [True, False])
def test_an_input_that_was_not_quantized(raw, words, reset):
    result = compare(HEALTHY, X, dump=device(raw, reset))
    assert (result.cause.kind, result.first.op_index) == ("input_not_quantized", None)
    assert words in result.cause.message
    assert ("not reset" in result.cause.message) != reset


def test_another_arithmetic_is_recognised_and_followed_to_its_gate():
    theirs = device(tensor=LSTM_OUTPUT, run=run_litert)
    result = compare(HEALTHY, X, dump=theirs, tensor=LSTM_OUTPUT)
    assert (result.cause.kind, result.cause.arithmetic) == ("other_arithmetic", "litert")
    assert result.first == compare(HEALTHY, X, against="litert").first
    assert (result.first.time_step, result.first.gate, result.first.stage) == (0, "input", "gate")
    assert compare(HEALTHY, X, dump=theirs, tensor=LSTM_OUTPUT, arithmetic="litert").same
    assert compare(SICK, X, against="tflm").same


@each_case(where=lambda case: case.name.startswith("lstm") and "one_out0" in case.arrays)
def test_two_arithmetics_differ_where_their_recordings_do(case):
    result = compare(case.model_path, tuple(case.inputs), against="one", stream=True)
    gaps = np.abs(case.arrays["one_out0"].astype(int) - case.arrays["out0"])
    assert result.differing_samples == sum(gap.any() for gap in gaps)
    assert result.largest_difference == gaps.max()


def test_an_input_with_a_scale_for_each_channel():
    content, raw = per_channel_input()
    real = raw / [2, 4, 8]
    assert compare(content, raw, dump={"in0": real, "out0": real}).same
    assert compare(content, raw, dump=real + 1).cause.kind == "unknown"


def hook_log(tensors, form="{}"):
    return [
        f"[{sample}.5] luci op=0 tensor={index} at={at} {joined(row[at : at + 32], form, ' ')}"
        for sample in range(len(X))
        for index, array in tensors.items()
        for row in [array[sample].ravel()]
        for at in range(0, row.size, 32)
    ]


def test_the_trace_of_an_export_gives_the_operator_and_time_step(tmp_path):
    def result(lines, model=HEALTHY):
        (tmp_path / "log").write_text("\n".join(["luci invoke", *lines]))
        return compare(model, X, dump=tmp_path / "log")

    tensors = {0: RAW, LSTM_OUTPUT: device(tensor=LSTM_OUTPUT), MAIN.outputs[0]: device()}
    lines = hook_log(tensors)
    assert result(lines).same
    assert result(lines[:-5]).same
    with pytest.raises(InputError, match="lost or cut"):
        result(lines[:5] + lines[6:])
    tensors[LSTM_OUTPUT][3, 0, 7:, 2] ^= 1
    tensors[MAIN.outputs[0]][3] ^= 1
    first = result(hook_log(tensors)).first
    assert (first.sample, first.op_index, first.time_step, first.element) == (3, 0, 7, 2)

    (floats,) = run_litert(Path(FLOAT).read_bytes(), [X], reset=True)
    output = read_model(FLOAT).main.outputs[0]
    assert result(hook_log({output: floats.view("uint32")}, "0x{:08x}"), FLOAT).same
    assert not result(hook_log({output: (floats * 1.01).view("uint32")}, "0x{:08x}"), FLOAT).same


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "expected one thing to compare with"),
        ({"against": "one", "dump": RAW}, "expected one thing"),
        ({"against": "npu"}, "no arithmetic 'npu'"),
        ({"dump": np.zeros(7)}, r"expected 4 numbers a sample.*\[7\]"),
        ({"dump": np.zeros((13, 4))}, "12 samples, but it holds 13"),
        ({"dump": np.zeros(4), "tensor": "z"}, "expected a tensor"),
        ({"dump": np.zeros(72), "tensor": MAIN.operators[0].inputs[1]}, "is neither"),
        ({"dump": b"1 2", "tensor": MAIN.operators[0].intermediates[0]}, "is neither"),
        ({"dump": "absent.log"}, "cannot read"),
        ({"dump": b"hello"}, "expected 4 numbers"),
        ({"dump": b"a: 1 2 3 4\nb: 5 6 7 8"}, "several kinds of line"),
        ({"dump": b"luci op=0 tensor=999 1"}, "expected a tensor"),
        ({"dump": f"luci op=3 tensor={MAIN.outputs[0]} 1 2 x 4".encode()}, "'x'"),
    ],
)
def test_bad_input(tmp_path, options, message):
    if isinstance(options.get("dump"), bytes):
        (tmp_path / "log").write_bytes(options["dump"])
        options = {**options, "dump": tmp_path / "log"}
    with pytest.raises(InputError, match=message):
        compare(HEALTHY, X, **options)


def test_a_difference_in_a_gru_has_a_time_step():
    graph, x = quantized_gru()
    dump = Interpreter(model_content=serialize(graph)).run_many(x[:1], reset=True)
    dump[0, 0, 2, 1] ^= 1
    first = compare(graph, x, dump=dump).first
    assert (first.op_index, first.time_step, first.element) == (0, 2, 1)
    assert "operator 0 (GRU)" in first.message
