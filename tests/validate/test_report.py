"""What a report holds besides the verdict and its causes."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

from luci_py import InputError, LimitError, Limits, __version__
from luci_py.evaluation import samples
from luci_py.evaluation.tasks import Task
from luci_py.formats import read_model
from luci_py.formats.data.loading import Dataset
from luci_py.validate import Metric, validate
from luci_py.validate.confusion import ConfusionCounter
from tests.support.examples import luci_unchecked
from tests.support.networks import FLOAT, HEALTHY, SICK, TEST, by_the_peers
from tests.validate.test_validation import X, Y
from tests.validate.test_verdicts import dense_pair, saved

pytestmark = pytest.mark.usefixtures("small_chunks")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(samples, "_CHUNK_VALUES", 4000)


@pytest.fixture(scope="module")
def outputs():
    return [o[:, 0] for o in by_the_peers(read_model(SICK), read_model(FLOAT), X[:, None])]


def test_the_confusion_matrix_is_that_of_the_peers(outputs):
    names = "<i>up", "down\x1b[2J", "{{7*7}}", "[red]still"
    data = Dataset([X[:, None]], Y, names, ("3 rows were <left> over.",))
    report = validate(SICK, data, FLOAT, diagnosis_samples=4)
    floats, ours = (output.argmax(-1) for output in outputs)
    matrix = [[np.sum((label == Y) & (ours == n)) for n in range(4)] for label in range(4)]
    assert report.confusion.matrix == matrix
    for n, row in enumerate(report.confusion.classes):
        recall = {"float": np.mean(floats[n == Y] == n), "quantized": np.mean(ours[n == Y] == n)}
        assert (row.name, row.count, row.recall) == (names[n], np.sum(n == Y), recall)
    page = report.to_html()
    assert "&lt;i&gt;up" in page and "{{7*7}}" in page and "<i>up" not in page
    assert "3 rows were &lt;left&gt; over." in page
    assert json.loads(json.dumps(report.to_dict()))["class_names"] == [*names]


def test_the_text_has_the_reset_warning_first_and_then_the_classes():
    printed = luci_unchecked("validate", HEALTHY, "--float", FLOAT, "--data", TEST).output
    assert printed.splitlines()[2].startswith("Warning: The model keeps state")
    assert printed.count("keeps state") == 1
    assert re.search(rf"^0 +{np.sum(Y == 0)} +[\d.]+% +[\d.]+%( +\d+){{4}}", printed, re.M)


@pytest.mark.parametrize("classes", [40, 1000])
def test_many_classes_stay_readable(tmp_path, classes):
    model, twin, x = dense_pair(classes)
    x = np.concatenate([x] * 3)
    y = np.arange(len(x)) % classes
    report = validate(model, {"x": x, "y": y}, twin)
    page = report.to_html()
    assert "These 16 of" in page and len(page) < 60_000
    assert (report.confusion.matrix is None) == (classes > 256)
    for row, counts in report.confusion.rows(report.confusion.worst(16)):
        assert sum(counts) == (row.count if classes <= 256 else 0)
    printed = luci_unchecked("validate", *saved(tmp_path, model, twin, x=x, y=y)).output
    assert "The 10 of" in printed and max(map(len, printed.splitlines()[1:])) <= 100


def test_classes_of_a_single_score_and_of_a_given_number():
    scores, y = np.array([0.9, 0.2, 0.7]).reshape(3, 1, 1), np.array([1, 1, 0])
    counter = ConfusionCounter(Task(classes=1), None)
    counter.add(scores, scores, y)
    assert counter.result().matrix == [[0, 1], [1, 1]]
    counter = ConfusionCounter(Task(classes=1, is_decided=True), None)
    counter.add(*[np.array([7, -1, 10**9]).reshape(3, 1, 1)] * 2, np.array([7, 7, 10**9]))
    assert counter.result().matrix == [[0, 0, 0], [1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(("units", "channels"), [(1, 1), (2, 2), (30, 1)])
def test_a_regression_has_curves_of_a_bounded_length(units, channels):
    model, twin, x = dense_pair(units)
    x = np.concatenate([x, -x])
    wanted, got = by_the_peers(model, twin, x)
    report = validate(model, {"x": x, "y": wanted[:, 0] + 0.5}, twin)
    assert len(report.curves) == channels and report.confusion is None
    for n, curve in enumerate(report.curves):
        drawn = curve.target, curve.float_output, curve.quantized_output
        for values, whole in zip(drawn, (wanted + 0.5, wanted, got), strict=True):
            assert values == pytest.approx(whole.ravel()[n::channels][:200], abs=1e-5)
    assert report.to_html().count("<polyline") == 3 * channels
    assert validate(model, x, twin).to_html().count("<polyline") == 2 * channels


def test_the_box_records_what_was_judged():
    report, content = validate(HEALTHY, X[:4]), Path(HEALTHY).read_bytes()
    facts, main = report.facts, read_model(HEALTHY).main
    assert (facts.file_bytes, facts.sha256) == (len(content), hashlib.sha256(content).hexdigest())
    assert (
        facts.arena_bytes
        == json.loads(luci_unchecked("inspect", HEALTHY, "--json").output)["arena_bytes"]
    )
    for found, (index,) in ((facts.inputs, main.inputs), (facts.outputs, main.outputs)):
        tensor = main.tensors[index]
        assert (found[0].scales, found[0].zero_points) == ([tensor.scale], [tensor.zero_point])
    for text in (facts.sha256, f"luci-py {__version__}", "pass on tflm", "scale 0.00390625"):
        assert text in report.to_html()


def worst_recall(labels, outputs):
    return min(np.mean(outputs[labels == n].argmax(-1) == n) for n in range(4))


def test_a_metric_of_ones_own_joins_the_verdict(outputs):
    def miss(labels, outputs):
        return 1 - outputs[np.arange(len(labels)), labels]

    metrics = [
        Metric("recall", worst_recall, at_least=0.9),
        Metric("miss", miss, at_most=1, per_sample=True),
    ]
    options = {"metrics": metrics, "diagnosis_samples": 32, "max_accuracy_drop": 1}
    report = validate(SICK, TEST, FLOAT, **options)
    assert [*report.metrics["recall"].values()] == [worst_recall(Y, o) for o in outputs]
    means = [miss(Y, o).mean() for o in outputs]
    assert [*report.metrics["miss"].values()] == pytest.approx(means, abs=1e-5)
    assert [c.name for c in report.checks if not c.passed] == ["min_metric_recall"]
    assert (report.findings[0].kind, report.findings[0].severity) == ("input_clipping", "error")
    assert validate(HEALTHY, TEST, FLOAT, **options).passed
    report = validate(HEALTHY, TEST, FLOAT, metrics=[Metric("recall", worst_recall, at_least=2)])
    assert (report.verdict, report.findings) == ("fail", [])


def test_a_metric_without_labels_compares_with_the_twin():
    metric = Metric("worst", lambda a, b: np.abs(a - b).max(), at_most=1)
    report = validate(SICK, X, FLOAT, metrics=[metric], diagnosis_samples=4)
    assert report.metrics["worst"] == {"float": 0, "quantized": pytest.approx(report.largest_error)}


def test_a_metric_keeps_outputs_only_up_to_the_limit():
    model, twin, x = dense_pair(1000)
    options = {"limits": Limits(data_bytes=100_000)}
    with pytest.raises(LimitError, match="not per_sample"):
        validate(model, x, twin, metrics=[Metric("m", lambda *_: 1, 0)], **options)
    metric = Metric("m", lambda a, b: np.ones(len(a)), 0, per_sample=True)
    assert validate(model, x, twin, metrics=[metric], **options).metrics["m"]["float"] == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Metric("m", worst_recall)], "at_least or at_most"),
        (lambda: [worst_recall], "a list such as"),
        (lambda: [Metric("m", worst_recall, 0)] * 2, "a name of its own"),
        (lambda: [Metric("m", lambda *_: np.nan, 0)], "one finite number"),
        (lambda: [Metric("m", lambda *_: None, 0)], "one finite number"),
        (lambda: [Metric("m", lambda *_: 1, 0, per_sample=True)], "for each sample"),
    ],
)
def test_bad_metrics(make, message):
    with pytest.raises(InputError, match=message):
        validate(HEALTHY, X[:8], FLOAT, metrics=make())
