"""Sound through the commands."""

import re
import runpy

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

from luci_py.formats import serialize
from luci_py.graph import Graph
from luci_py.runtime import file_runs
from tests.support.examples import MODELS, luci, luci_json
from tests.support.making import const, op, subgraph, tensor
from tests.support.sounds import PCM, read_wav, write_wav

pytest.importorskip("soundfile")
pytest.importorskip("soxr")


@pytest.fixture
def save(tmp_path):
    def save(*ops, rate=b"16000", **ends):
        graph = Graph([subgraph(ops, **ends)], metadata={"sample_rate": rate} if rate else {})
        (tmp_path / "model.tflite").write_bytes(serialize(graph))
        return tmp_path / "model.tflite"

    return save


@pytest.fixture
def clip(tmp_path):
    return write_wav(tmp_path / "clips" / "a.wav")


def copy(*kind):
    shape = const([100], "int32")
    return op("RESHAPE", [tensor((1, 100), *kind), shape], [tensor((100,), *kind)])


def running_sum():
    handle, (x, old, new) = tensor((), "resource"), (tensor((1, 100)) for _ in range(3))
    return (
        op("VAR_HANDLE", [], [handle], shared_name="sum"),
        op("READ_VARIABLE", [handle], [old]),
        op("ADD", [old, x], [new]),
        op("ASSIGN_VARIABLE", [handle, new], []),
        op("ABS", [new], [tensor((1, 100))]),
    )


@pytest.mark.parametrize("flags", [[], ["--dequantize"]])
@pytest.mark.parametrize(
    ("kind", "error"),
    [
        (["int16"], 0),
        (["int16", 1.0], 0),
        (["int16", 2**-15], 0),
        (["float32"], 0),
        (["int8", 2**-6, 5], 256),
    ],
)
def test_sound_comes_back_as_a_wav(save, clip, tmp_path, kind, error, flags):
    luci("run", save(copy(*kind)), clip, "-o", tmp_path / "out.WAV", *flags)
    rate, pcm = read_wav(tmp_path / "out.WAV")
    assert rate == 16000
    assert_allclose(pcm.astype(int), PCM, atol=error, rtol=0)


def test_the_wav_has_the_rate_that_the_model_got(save, clip, tmp_path):
    for recorded, expected in (b"8000", (8000, 500)), (None, (16000, 1000)):
        luci("run", save(copy("int16"), rate=recorded), clip, "-o", tmp_path / "out.wav")
        rate, pcm = read_wav(tmp_path / "out.wav")
        assert (rate, len(pcm)) == expected


def test_a_loud_output_is_clipped_with_a_note(save, clip, tmp_path):
    x, twice, peak = tensor((1, 100)), tensor((1, 100)), tensor((1,))
    ops = op("ADD", [x, x], [twice]), op("REDUCE_MAX", [x, const([1], "int32")], [peak])
    result = luci_json("run", save(*ops, outputs=[peak, twice]), clip, "-o", tmp_path / "out.wav")
    doubled = 2 * PCM.astype(int)
    assert_array_equal(read_wav(tmp_path / "out.wav")[1], doubled.clip(-32768, 32767))
    assert f"clips {np.sum(abs(doubled) > 32768)} of" in result["notes"][0]


def test_what_cannot_be_a_wav_leaves_the_old_file(save, clip, tmp_path):
    (out := tmp_path / "out.wav").write_bytes(b"old")
    model = save(copy("int16"), rate=None)
    for arguments, message in [
        ([clip, "--hop", 50, "-o", out], "50 values for each hop"),
        (["-o", out], "needs a sample rate"),
        ([clip, "-o", out.with_suffix(".mp3")], "saved as .wav"),
        ([clip.parent, "-o", clip], "also an input"),
        ([clip, "--hop", 1, "--limit", "data_bytes=9000", "-o", out.with_suffix(".npy")], "output"),
    ]:
        assert message in luci("run", model, *arguments, status=2).stderr
    root = save(op("SQRT", [tensor((1, 100))], [tensor((1, 100))]))
    assert "NaN" in luci("run", root, clip, "-o", out, status=2).stderr
    assert out.read_bytes() == b"old"


@pytest.mark.parametrize("stream", [False, True])
def test_state_follows_each_file(save, clip, tmp_path, stream, monkeypatch):
    monkeypatch.setattr(file_runs, "_CHUNK_VALUES", 300)
    write_wav(clip.with_name("b.wav"), PCM[:450])
    model, out = save(*running_sum()), tmp_path / "out.npy"
    result = luci_json("run", model, clip.parent, "-o", out, *["--stream"] * stream)
    files = [pcm.reshape(-1, 1, 100) / 32768 for pcm in (PCM, PCM[:400])]
    streams = [np.concatenate(files)] if stream else files
    assert_array_equal(np.load(out), abs(np.concatenate([s.cumsum(axis=0) for s in streams])))
    assert any("reset before each file" in note for note in result["notes"]) != stream


def test_peaks_have_their_time(save, tmp_path):
    pcm = np.zeros(16000)
    pcm[8000] = 16384
    model = save(op("REDUCE_MAX", [tensor((1, 100)), const([1], "int32")], [tensor((1,))]))
    shown = luci("run", model, write_wav(tmp_path / "a.wav", pcm), "--stream").output
    assert ["80", "0.50", "0", "0.5", "0.50", "to", "0.50"] in map(str.split, shown.splitlines())
    files = write_wav(tmp_path / "quiet.wav", pcm[:2000]), tmp_path / "a.wav"
    rows = map(str.split, luci("run", model, *files, "--stream").output.splitlines())
    assert ["100", str(files[1]), "0.50"] in (row[:3] for row in rows)


@pytest.mark.parametrize("names", ["click", "other,click"])
def test_a_single_score_takes_its_name(save, tmp_path, names):
    model = save(op("REDUCE_MAX", [tensor((1, 100)), const([1], "int32")], [tensor((1,))]))
    clip = write_wav(tmp_path / "a.wav", np.eye(1, 16000, 8000)[0] * 16384)
    shown = luci("run", model, clip, "--stream", "--classes", names).output
    assert ["80", "0.50", "click"] in (row.split()[:3] for row in shown.splitlines())
    assert "not used" not in shown


@pytest.mark.parametrize("flags", [[], ["--streaming"]])
def test_fed_back_state_follows_each_file(save, clip, tmp_path, flags):
    write_wav(clip.with_name("b.wav"), PCM[:400])
    x, old, new, size = (tensor((1, 100)) for _ in range(4))
    ops = op("ADD", [x, old], [new]), op("ABS", [new], [size])
    model, out = save(*ops, inputs=[x, old], outputs=[size, new]), tmp_path / "out.npy"
    assert "`luci run` takes --feedback" in luci("run", model, clip, status=2).stderr
    luci("run", model, clip.parent, "--feedback", "1=1", "-o", out, *flags)
    files = [pcm.reshape(-1, 1, 100) / 32768 for pcm in (PCM, PCM[:400])]
    assert_array_equal(np.load(out), abs(np.concatenate([f.cumsum(axis=0) for f in files])))


@pytest.mark.parametrize("rate", [b"8000", None])
def test_the_header_gives_the_rate(save, tmp_path, rate):
    luci("export", save(copy("int16"), rate=rate), "-o", tmp_path / "c")
    found = re.findall(r"#define MODEL_SAMPLE_RATE (.*)", (tmp_path / "c/model.h").read_text())
    assert found == (["8000"] if rate else [])


def test_the_example_hears_each_whistle_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(MODELS / "whistles.py"))
    played = re.findall(r"(\w+) at (\d+) s", CliRunner().invoke(script["main"], "record").output)
    luci("frontend", "micro", "--bands", 16, "-o", "front.tflite")
    luci("join", "front.tflite", MODELS / "whistles_int8.tflite", "-o", "whistle.tflite")
    luci("run", "whistle.tflite", "long.wav", "--dequantize", "-o", "scores.npy")
    hops, _, classes = np.nonzero(np.load("scores.npy") >= 0.8)
    found = {(script["CLASSES"][n], round(hop / 50)) for hop, n in zip(hops, classes, strict=True)}
    assert len(played) == 6
    assert {each for each in found if each[0] != "noise"} == {(n, int(s)) for n, s in played}


def test_the_other_tools_take_sound(save, tmp_path):
    floats = save(op("TANH", [tensor((1, 100))], [tensor((1, 100))]), rate=b"8000")
    clip, small = write_wav(tmp_path / "a.wav", np.tile(PCM // 2, 4)), tmp_path / "int8.tflite"
    luci("quantize", floats, "--data", clip, "-o", small)
    shown = luci("validate", small, "--float", floats, "--data", clip).output
    assert "resampled" in shown
    assert "give --stream" in " ".join(shown.split())  # Notes are wrapped.
    compare = ["compare", small, "--data", clip, "--against", "tflm"]
    assert luci_json(*compare)["samples"] == 20
    assert luci_json("validate", small, "--data", clip, "--steps", 2)["samples"] == 10
    assert "resampled" in luci("bench", small, clip, "--seconds", 0).output


def test_an_export_passes_over_a_rate_in_another_form(save, tmp_path):
    luci("export", save(copy("int16"), rate=b"16000.0"), "-o", tmp_path / "c")
    assert "SAMPLE_RATE" not in (tmp_path / "c/model.h").read_text()
