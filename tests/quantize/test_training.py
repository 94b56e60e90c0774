"""Fine-tuning, its gradients and its loader."""

import numpy as np
import pytest

from luci_py import InputError
from luci_py.evaluation.opening import open_model
from luci_py.evaluation.runner import Routine, Runner
from luci_py.evaluation.samples import load_samples
from luci_py.formats import read_model, serialize
from luci_py.graph.values import real_data
from luci_py.limits import DEFAULT_LIMITS
from luci_py.quantize import FineTuning, quantize, repair
from luci_py.quantize.calibration.statistics import collect_statistics
from luci_py.quantize.finetuning.network import Network
from luci_py.quantize.finetuning.training import Loader
from luci_py.quantize.float_model import FloatModel
from luci_py.quantize.integer.conversion import initial_model
from luci_py.quantize.integer.retyping import Types
from luci_py.validate import validate
from tests.quantize import looped
from tests.quantize.subjects import TEST, TRAIN, TRAIN_SET, accuracy, gru_model, normal
from tests.support.examples import FLOAT, luci
from tests.support.making import const, model, op, tensor

_UNITS = np.array([1, 1, 1000], np.float32)


def in_mixed_units():
    """The gestures with one axis in milli-g, beside which one int8 scale loses the other two."""
    graph = read_model(FLOAT)
    for index in graph.main.operators[0].inputs[1:5]:
        graph.main.tensors[index].data = graph.main.tensors[index].data / _UNITS
    return serialize(graph), *({"x": d["x"] * _UNITS, "y": d["y"]} for d in (TRAIN, TEST))


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize("targets", ["labels", "float"])
def test_fine_tuning_wins_back_what_calibration_cannot(targets):
    twin, train, test = in_mixed_units()
    calibrated = quantize(twin, train).content
    settings = FineTuning(targets=targets)
    if targets == "labels":
        result = quantize(twin, train, finetune=settings)
    else:
        result = repair(calibrated, {"x": train["x"]}, twin, finetune=settings)
    assert result.changes[-1].kind == "finetuning"
    assert accuracy(result.content, test) >= accuracy(calibrated, test) + 0.05


def branches():
    x, hidden, gate = tensor((1, 3, 4)), tensor((1, 3, 5)), tensor((1, 1, 5))
    product, joined, less, y = (
        tensor((1, 3, 5)),
        tensor((1, 6, 5)),
        tensor((1, 6, 5)),
        tensor((1, 5)),
    )
    weights = [const(normal(5, 4) / 2), const(normal(5))]
    return model(
        op("FULLY_CONNECTED", [x, *weights], [hidden], keep_num_dims=True),
        op("MEAN", [hidden, const([1], "int32")], [gate], keep_dims=True),
        op("MUL", [hidden, gate], [product]),
        op("CONCATENATION", [product, hidden], [joined], axis=1),
        op("SUB", [joined, gate], [less]),
        op("MEAN", [less, const([1], "int32")], [y]),
    )


@pytest.mark.parametrize(
    "content",
    [
        *(FLOAT.read_bytes(), gru_model(3)[0], gru_model(4, time_major=True)[0], branches()),
        *(looped.sequence("rnn", counts_down=True), looped.sequence("lstm_peephole", batch=2)),
        looped.sequence("gru_normalized"),
    ],
    ids=[
        *("lstm", "gru", "time-major gru", "branches", "backward loop", "loop with two states"),
        "layer normalization",
    ],
)
def test_gradients_match_finite_differences(content):
    routine = Routine()
    graph = FloatModel.of(open_model(content, routine), DEFAULT_LIMITS, True, precise=False).graph
    [first], [last] = graph.main.inputs, graph.main.outputs
    x = normal(16, *graph.main.tensors[first].shape) / 2
    statistics = collect_statistics(graph, load_samples(x, graph, routine, "auto"), routine)
    network = Network(initial_model(graph, statistics, Types("int16")), [last])
    constants = {i: network.main.tensors[i] for i in network.given if i != first}
    given = {i: np.broadcast_to(real_data(t), (len(x), *t.shape)) for i, t in constants.items()}
    values, tape = network.forward({first: x, **given})
    slope = normal(*values[last].shape, seed=4)
    network.backward(tape, {last: slope})
    for index, gradient in network.parameters.gradients.items():
        length = np.linalg.norm(gradient)

        def loss(distance, index=index, direction=gradient / length):
            moved = graph.copy()
            for other, value in network.parameters.values.items():
                moved.main.tensors[other].data = (
                    value + distance * direction if other == index else value
                )
            return np.sum(Runner(moved, routine).outputs([x[:, None]])[0][:, 0] * slope)

        assert (loss(1e-3) - loss(-1e-3)) / 2e-3 == pytest.approx(length, rel=0.03)
    assert len(network.parameters.gradients) == len(network.parameters.values) > 1
    assert network.parameters.model.by_weights.keys() <= network.parameters.gradients.keys()


def test_the_loader_is_seeded_shuffled_and_split():
    loader, again, other = (Loader(50, 16, seed) for seed in (1, 1, 2))
    first, second = [*loader], [*loader]
    assert [len(batch) for batch in first] == [16, 16, 8] and len(loader) == 3
    assert sorted([*np.concatenate(first), *loader.validation]) == [*range(50)]
    assert np.array_equal(np.concatenate(first), np.concatenate([*again]))
    assert not np.array_equal(first[0], second[0])
    assert not np.array_equal(loader.validation, other.validation)


def test_a_seed_gives_one_file_and_progress_is_told():
    twin, train, _ = in_mixed_units()
    heard = []
    options = {"finetune": FineTuning(epochs=2), "progress": lambda *args: heard.append(args)}
    assert quantize(twin, train, **options).content == quantize(twin, train, **options).content
    assert (16, 16, "Fine-tuning, epoch 2") in heard


def test_bad_options(tmp_path):
    command = "quantize", FLOAT, "--data", TRAIN_SET, "-o", tmp_path / "out.tflite"
    assert "needs --finetune" in luci(*command, "--epochs", 3, status=2).output
    assert "epochs" in luci(*command, "--finetune", "--epochs", 0, status=2).output
    assert "--stream" in luci(*command, "--finetune", "--stream", status=2).output
    with pytest.raises(InputError, match="learning rate"):
        FineTuning(learning_rate="0.1")


def test_a_spare_operand_is_ignored():
    graph = read_model(branches())
    subtraction, mean = graph.main.operators[-2:]
    subtraction.inputs.append(mean.inputs[1])
    assert quantize(graph, normal(32, 3, 4), finetune=FineTuning(epochs=1)).report.sqnr_db > 15


def test_a_hybrid_layer_is_neither_trained_nor_advised_to_be():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(64, 1, 8)).astype("f"), rng.uniform(-1, 1, (8, 8))
    exact, rounded = const(weights, "float32"), const(np.round(weights * 127), "int8", 1 / 127)
    source, real, result = (tensor([1, 8]) for _ in range(3))
    raw, raw_result = tensor([1, 8], "int8", 0.05), tensor([1, 8], "int8", 0.1)

    def dense(*operands):
        return op("FULLY_CONNECTED", operands[:2], operands[2:])

    twin = model(dense(source, exact, real), dense(real, exact, result))
    first = dense(source, rounded, real)
    mixed = model(first, op("QUANTIZE", [real], [raw]), dense(raw, rounded, raw_result))
    assert not repair(mixed, x, twin, finetune=FineTuning(epochs=1)).report.misses_threshold
    findings = validate(model(first, dense(real, rounded, result)), x, twin, min_sqnr=80).findings
    assert findings[0].kind == "weight_resolution" and "--finetune" not in findings[0].fix
