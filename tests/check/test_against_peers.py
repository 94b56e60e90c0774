"""`check` says what TFLite Micro and LiteRT really do."""

import numpy as np
import pytest

from luci_py.formats import read_model
from luci_py.validate import check
from tests.check.sweep import RECIPES, TYPES, Trial
from tests.support.corpus import each_case
from tests.support.lstms import VARIANTS, random_lstm
from tests.support.making import random_inputs

pytest.importorskip("tflite_micro")
pytest.importorskip("ai_edge_litert")


def outcome(results, is_right):
    return "refused" if isinstance(results, str) else "right" if is_right() else "wrong"


def are_close(results, wanted, slack):
    samples = zip(results, wanted, strict=True)
    pairs = (pair for sample in samples for pair in zip(*sample, strict=True))
    return all(
        got.size == want.size and np.allclose(got.ravel(), want.ravel(), 1e-3, slack)
        for got, want in pairs
    )


def by_sample(arrays, count=2):
    return [[np.array(array[n]) for array in arrays] for n in range(min(count, len(arrays[0])))]


@each_case(where=lambda case: case.model_path.suffix == ".tflite")
def test_tflm_on_the_corpus(peer, case):
    for path in sorted(case.folder.glob("*.tflite")):
        content, graph = path.read_bytes(), read_model(path)
        count = len(graph.main.outputs)
        if path == case.model_path and case.info["group"] != "refuse":
            samples, wanted = by_sample(case.inputs), by_sample(case.outputs)
        else:
            noise = random_inputs(np.random.default_rng(0), graph)
            samples = by_sample([x if x.dtype.kind == "f" else 0 * x for x in noise])
            wanted = peer.run("litert", content, samples, count)
        results = peer.run("tflm", content, samples, count)
        seen = outcome(results, lambda r=results, w=wanted: are_close(r, w, 1e-3))
        assert check(path, "tflm").outcome == seen, path


@each_case(where=lambda case: case.model_path.suffix == ".tflite" and "lstm" in case.name)
def test_litert_on_the_corpus_lstms(peer, case):
    if case.info["group"] == "refuse":
        assert check(case.model_path, "litert").outcome == "refused"
        return
    samples, wanted = by_sample(case.inputs), by_sample(case.outputs)
    results = peer.run("litert", case.model_path.read_bytes(), samples, len(case.outputs))
    slack = 0.01 if case.outputs[0].dtype.kind == "f" else 8
    seen = outcome(results, lambda: are_close(results, wanted, slack))
    # On these two the recording is TFLite Micro's, which saturates early or pins the cell.
    if case.name in ("lstm_int8_saturating_gates", "lstm_int8_clip_below_step"):
        assert seen == "wrong"
        seen = "right"
    assert check(case.model_path, "litert").outcome == seen


def is_unusual(name, dtype):
    """Weights of a type that no converter pairs with these activations."""
    return (name.endswith(("-w4", "-w16", "-w8")) and dtype != "int8") or name.endswith("-w16")


@pytest.mark.medium(quick=50)
@pytest.mark.parametrize("runtime", ["tflm", pytest.param("litert", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", RECIPES)
def test_each_operator_in_each_type(peer, name, runtime):
    said, seen = {}, {}
    for dtype in TYPES:
        if runtime == "litert" and is_unusual(name, dtype):
            continue
        if (runtime, name, dtype) == ("tflm", "GREATER", "int16"):
            continue  # Its result depends on memory that was never written.
        trial = Trial(name, dtype)
        count = len(trial.outputs)
        results = peer.run(runtime, trial.content, trial.samples, count)

        def is_right(trial=trial, results=results, count=count):
            wanted = peer.run("litert", trial.reference, trial.real_samples, count)
            return trial.is_right(results, wanted)

        report = check(trial.content, runtime)
        # Mismatched scales are the model's fault, so they are a warning.
        is_warned = report.outcome == "right" and report.findings
        said[dtype], seen[dtype] = (
            "wrong" if is_warned else report.outcome,
            outcome(results, is_right),
        )
    assert said == seen


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
@pytest.mark.parametrize("variant", [None, *VARIANTS])
def test_lstm_variants(peer, dtype, variant):
    rng = np.random.default_rng(0)
    content = random_lstm(rng, dtype, size=(1, 3, 4, 4), variants=[variant], cell_scale=2**-11)
    samples = by_sample(random_inputs(rng, read_model(content)))
    for runtime in ("tflm", "litert"):
        if (said := check(content, runtime).outcome) != "wrong":  # That may overrun memory.
            assert (said == "refused") == isinstance(peer.run(runtime, content, samples, 1), str)


@pytest.mark.parametrize("activation", ["TANH", "RELU", "RELU6"])
def test_lstm_activations(peer, activation):
    rng = np.random.default_rng(0)
    content = random_lstm(rng, "float32", cell_clip=0.0, fused_activation_function=activation)
    samples = by_sample(random_inputs(rng, read_model(content)))
    results, wanted = (peer.run(runtime, content, samples, 1) for runtime in ("tflm", "litert"))
    assert check(content).outcome == outcome(results, lambda: are_close(results, wanted, 1e-4))
