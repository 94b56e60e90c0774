"""TFLite_Detection_PostProcess."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from luci_py.errors import LuciError, ModelError
from luci_py.formats import read_model, serialize
from luci_py.graph import Graph
from luci_py.runtime.session import Session
from tests.support.making import const, op, subgraph, tensor
from tests.support.oracles import assert_matches, covers, run_litert, run_tflm, seeded

KIND = "TFLite_Detection_PostProcess"
SCALES = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}


def random_case(rng, dtype, **changes):
    """A model's bytes and inputs. Every type stands for the same real numbers, with many ties."""
    count, classes = int(rng.integers(1, 60)), int(rng.integers(1, 6))
    options = {
        "max_detections": int(rng.integers(1, 12)),
        "max_classes_per_detection": 1,
        "detections_per_class": int(rng.integers(1, 5)),
        "use_regular_nms": bool(rng.integers(2)),
        "nms_score_threshold": rng.choice([0, 0.5, 0.9]).item(),
        "nms_iou_threshold": rng.uniform(0.05, 0.9),
        "num_classes": classes,
        **SCALES,
        **changes,
    }
    raw = [
        rng.integers(0, 256, (1, 1, count, 4 + rng.integers(3))),
        rng.integers(0, 16, (1, 1, count, classes + rng.integers(2))) * 17,
        rng.integers(20, 256, (count, 4)),
    ]
    arrays, quantizations = [], []
    for array, (scale, zero) in zip(raw, [(1 / 32, 120), (1 / 256, 0), (1 / 256, 3)], strict=True):
        shift = 128 * (dtype == "int8")
        is_float = dtype == "float32"
        arrays.append(((array - zero) * scale if is_float else array - shift).astype(dtype))
        quantizations.append(() if is_float else (scale, zero - shift))
    operands = [tensor(arrays[n].shape[1:], dtype, *quantizations[n]) for n in (0, 1)]
    rows = options["max_detections"] * options["max_classes_per_detection"]
    outputs = [tensor(shape) for shape in ((1, rows, 4), (1, rows), (1, rows), (1,))]
    main = subgraph([op(KIND, [*operands, const(arrays[2], dtype, *quantizations[2])], outputs)])
    main.operators[0].is_custom = True
    main.operators[0].custom_options = bytes(flexbuffers.Dumps(options))
    return serialize(Graph([main])), arrays[:2]


def with_unused_rows_zeroed(results, used):
    """The peers leave those rows as they find them."""
    for rows in results[:3]:
        rows[0, 0, ~used(np.arange(rows.shape[2]), results[3].item())] = 0
    return results


@covers(KIND)
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
@seeded
def test_detection(seed, dtype):
    peer = run_tflm(*random_case(np.random.default_rng(seed), "float32"))
    expected = with_unused_rows_zeroed(peer, lambda row, count: row < count)
    assert_matches(*random_case(np.random.default_rng(seed), dtype), lambda *_: expected)


@seeded
def test_several_classes_for_each_detection(seed):
    rng = np.random.default_rng(seed)
    content, inputs = random_case(
        rng, "float32", max_classes_per_detection=3, use_regular_nms=False
    )
    # LiteRT's order of equal classes is its sort's whim.
    inputs[1] = rng.random(inputs[1].shape, np.float32)
    options = flexbuffers.Loads(read_model(content).main.operators[0].custom_options)
    expected = with_unused_rows_zeroed(
        run_litert(content, inputs),
        lambda row, count: (row // 3 < count) & (row % 3 < options["num_classes"]),
    )
    assert_matches(content, inputs, lambda *_: expected)


@pytest.mark.parametrize(
    "change",
    [{"num_classes": 99}, {"nms_iou_threshold": 0.0}, {"y_scale": "ten"}, {"max_detections": 0}],
    ids=str,
)
def test_bad_options_are_refused(change):
    with pytest.raises(ModelError, match=r"option|99 classes"):
        Session.compile(read_model(random_case(np.random.default_rng(0), "float32", **change)[0]))


def test_damaged_options_never_raise_another_error():
    graph = read_model(random_case(np.random.default_rng(0), "float32")[0])
    sound, refused = graph.main.operators[0].custom_options, 0
    for position in range(len(sound)):
        graph.main.operators[0].custom_options = sound[:position] + b"\xf3" + sound[position + 1 :]
        try:
            Session.compile(graph)
        except LuciError:
            refused += 1
    assert refused > len(sound) // 4
