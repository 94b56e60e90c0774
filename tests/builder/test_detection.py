"""Prior boxes and the three detection kernels, against OpenVINO."""

import numpy as np
import pytest

from luci_py import Interpreter, InvokeError, LuciError
from luci_py.builder import Builder
from luci_py.formats import read_model
from luci_py.runtime.session import Session
from tests.export.host import Built, needs
from tests.support.openvino import nchw, nhwc, opset, run_openvino
from tests.support.oracles import covers, run_litert, seeded

floats = pytest.mark.parametrize("dtype", ["float32"])


def one_node(type, inputs, **parameters):
    builder = Builder()
    for n, x in enumerate(inputs):
        builder.add("input", f"x{n}", shape=x.shape)
    builder.add(type, "y", builder.ids(), **parameters)
    return builder


def distinct_scores(rng, *shape):
    return (rng.permutation(np.prod(shape)).reshape(shape) + 1).astype("f") / np.prod(shape)


@pytest.mark.parametrize(
    ("step", "flip", "clip", "max_sizes", "variances"),
    [(None, True, False, [60.0, 90.0], [0.1, 0.1, 0.2, 0.2]), (16.0, False, True, [], [0.3])],
)
def test_prior_box(step, flip, clip, max_sizes, variances):
    x, sizes, ratios = np.zeros((1, 3, 5, 2), "f"), [30.0, 50.0], [2.0, 1.0, 3.0]
    attributes = {"min_size": sizes, "max_size": max_sizes, "aspect_ratio": ratios, "flip": flip}
    attributes |= {"clip": clip, "step": step or 0.0, "offset": 0.5, "variance": variances}

    def oracle(_):
        return opset(8).prior_box(
            *map(opset(13).constant, np.array([[3, 5], [60, 80]])), attributes
        )

    given = {"step": step, "flip": flip, "clip": clip, "variances": variances}
    given |= {"min_sizes": sizes, "max_sizes": max_sizes, "aspect_ratios": ratios}
    builder = one_node("prior_box", [x], image_size=(60, 80), **given)
    wanted = run_openvino(oracle, x)[0].reshape(2, -1, 4)
    np.testing.assert_allclose(builder.run(x), wanted, 0, 1e-6)
    np.testing.assert_allclose(run_litert(builder.to_bytes(), [x[None]])[0][0], wanted, 0, 1e-6)


@covers("LUCI_ROI_POOLING")
@floats
@pytest.mark.parametrize("mode", ["max", "bilinear"])
@seeded
def test_roi_pooling(seed, dtype, mode):
    rng = np.random.default_rng(seed)
    x, size = rng.standard_normal((2, *rng.integers(3, 12, 3)), dtype), rng.integers(1, 5, 2)
    corners = np.sort(rng.uniform(-0.1, 1.1, (9, 2, 2)), axis=1).reshape(9, 4)
    scale = 0.25 if mode == "max" else 1.0
    corners *= 40 if mode == "max" else 1
    regions = np.hstack([rng.integers(2, size=(9, 1)), corners]).astype(dtype)
    (wanted,) = run_openvino(
        lambda *p: opset(2).roi_pooling(*p, size.tolist(), scale, mode), nchw(x), regions
    )
    builder = one_node("roi_pooling", [x, regions], size=size, spatial_scale=scale, mode=mode)
    np.testing.assert_allclose(builder.run(x, regions), nhwc(wanted), 1e-5, 1e-5)


def random_proposal(rng):
    cells = (2, *rng.integers(2, 7, 2))
    image = np.array([70, 90, 1.5, 0.75][: rng.integers(3, 5)], "f")
    deltas = rng.standard_normal((*cells, 24), "f") / 3
    shared = {
        name: bool(rng.integers(2)) for name in ("clip_before_nms", "clip_after_nms", "normalize")
    }
    shared |= {"base_size": 8, "min_size": 4, "box_size_scale": 2.0, "box_coordinate_scale": 1.5}
    own = {"ratios": [0.5, 1.0, 2.0], "scales": [2.0, 5.0], "stride": 12}
    # OpenVINO crashed with a pre_nms_top_n of 7, so it stays above 8.
    own |= {"nms_threshold": rng.uniform(0.2, 0.8), "pre_nms_top_n": int(rng.integers(9, 40))}
    own |= {"post_nms_top_n": int(rng.integers(1, 20))}
    names = "ratio scale feat_stride nms_thresh pre_nms_topn post_nms_topn"
    theirs = shared | dict(zip(names.split(), own.values(), strict=True))
    theirs = {name: np.uint32(v) if type(v) is int else v for name, v in theirs.items()}
    return [distinct_scores(rng, *cells, 12), deltas, image], shared | own, theirs


@covers("LUCI_PROPOSAL")
@floats
@seeded
def test_proposal(seed, dtype):
    inputs, ours, theirs = random_proposal(np.random.default_rng(seed))
    outputs = one_node("proposal", inputs, **ours).run(*inputs)
    for n, (own, own_scores) in enumerate(zip(*(np.split(y, 2) for y in outputs), strict=True)):
        images = (nchw(x[n : n + 1]) for x in inputs[:2])
        wanted = run_openvino(lambda *p: opset(4).proposal(*p, theirs), *images, inputs[2])
        # It marks only the first unused row.
        is_used = (wanted[0][:, 0] >= 0).cumprod() > 0
        np.testing.assert_allclose(own[is_used] - [n, 0, 0, 0, 0], wanted[0][is_used], 1e-5, 1e-4)
        np.testing.assert_array_equal(own_scores[is_used], wanted[1][is_used])
        assert (own[~is_used] == [-1, 0, 0, 0, 0]).all()
        assert not own_scores[~is_used].any()


def random_detection(rng):
    count, classes, planes = int(rng.integers(5, 60)), int(rng.integers(2, 6)), rng.integers(1, 3)
    is_shared = bool(rng.integers(2))
    centres, halves = rng.random((count, 2)), rng.uniform(0.15, 0.3, (count, 2))
    boxes = np.hstack([centres - halves, centres + halves])
    priors = np.array([boxes, rng.uniform(0.1, 1, boxes.shape)], "f")[:planes]
    locations = rng.uniform(-0.1, 0.1, (2, count * 4 * (1 if is_shared else classes))).astype("f")
    shared = {name: bool(rng.integers(2)) for name in ("clip_before_nms", "clip_after_nms")}
    shared |= {"top_k": int(rng.integers(1, 40)), "nms_threshold": rng.uniform(0.2, 0.7)}
    keep, background = int(rng.integers(1, 50)), int(rng.integers(-1, 2))
    code, threshold = rng.choice(["corner", "center_size"]), rng.uniform(0, 0.9)
    ours = {
        "keep_top_k": keep,
        "background": background,
        "code": code,
        "score_threshold": threshold,
    }
    theirs = {"keep_top_k": [keep], "background_label_id": background, "normalized": True}
    theirs |= {"code_type": f"caffe.PriorBoxParameter.{code.upper()}", "share_location": is_shared}
    theirs |= {"confidence_threshold": threshold, "variance_encoded_in_target": bool(planes == 1)}
    inputs = [locations, distinct_scores(rng, 2, count * classes), priors]
    return inputs, shared | ours, shared | theirs


@covers("LUCI_DETECTION_OUTPUT")
@floats
@seeded
def test_detection_output(seed, dtype):
    inputs, ours, theirs = random_detection(np.random.default_rng(seed))
    got = one_node("detection_output", inputs, **ours).run(*inputs)
    priors = inputs[2].reshape(1, len(inputs[2]), -1)
    (wanted,) = run_openvino(lambda *p: opset(8).detection_output(*p, theirs), *inputs[:2], priors)
    is_used = (wanted[0, 0, :, 0] >= 0).cumprod() > 0
    np.testing.assert_allclose(got[is_used], wanted[0, 0, is_used], 1e-5, 1e-5)
    assert (got[~is_used] == [-1, 0, 0, 0, 0, 0, 0]).all()


def two_stages(rng):
    """Proposals that feed ROI pooling, beside a detection output."""
    (first, proposing, _), (second, detecting, _) = random_proposal(rng), random_detection(rng)
    builder = Builder(["pooled", "sampled", "found"])
    for n, x in enumerate([*first, *second]):
        builder.add("input", f"x{n}", shape=x.shape)
    builder.add("proposal", "regions", ["x0", "x1", "x2"], **proposing)
    builder.add("roi_pooling", "pooled", ["x1", "regions"], size=2, spatial_scale=1 / 12)
    builder.add("roi_pooling", "sampled", ["x1", "regions"], size=3, mode="bilinear")
    builder.add("detection_output", "found", ["x3", "x4", "x5"], **detecting)
    return builder.to_bytes(), [x.astype("f") for x in (*first, *second)]


@needs("cc")
def test_they_are_exported(tmp_path):
    content, inputs = two_stages(np.random.default_rng(3))
    wanted, built = Interpreter(content).run(*inputs), Built(content, tmp_path)
    assert all(x.any() for x in (wanted[0], wanted[2][:, 2]))
    for got, want in zip(built.invoke(inputs, wanted), wanted, strict=True):
        np.testing.assert_allclose(got, want, 1e-6, 1e-6)


@seeded
def test_wild_inputs_stay_in_bounds(seed):
    """Most of use under the sanitizers."""
    rng = np.random.default_rng(seed)
    content, inputs = two_stages(rng)
    for x in inputs:
        wild = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, 0], x.shape)
        np.copyto(x, wild, where=rng.random(x.shape) < 0.2)
    found = Session.compile(read_model(content)).run(inputs)[2]
    assert set(found[:, 0]) <= {-1, 0, 1}


def test_corner_size_offsets_are_in_units_of_the_prior():
    priors = np.array([[[0.1, 0.2, 0.5, 1.0]], [[0.5, 0.5, 0.25, 0.25]]], "f")
    inputs = [np.array([[1, 1, 1, -1]], "f"), np.array([[0.1, 0.9]], "f"), priors]
    found = one_node("detection_output", inputs, code="corner_size", keep_top_k=1).run(*inputs)
    np.testing.assert_allclose(found, [[0, 1, 0.9, 0.3, 0.6, 0.6, 0.8]], 1e-6)


def test_a_region_of_no_image_is_an_error_or_unused():
    x, regions = np.ones((1, 4, 4, 1), "f"), np.array([[-1, 0, 0, 3, 3], [0, 0, 0, 3, 3]], "f")
    it = one_node("roi_pooling", [x, regions], size=1).interpreter()
    assert it.run(x, regions).ravel().tolist() == [0, 1]
    with pytest.raises(InvokeError, match="index is out of range"):
        it.run(x, regions + 1)


@pytest.mark.parametrize(
    ("type", "shapes", "parameters", "message"),
    [
        ("roi_pooling", [(1, 4, 4, 1), (2, 4)], {"size": 2}, "4 columns"),
        ("roi_pooling", [(1, 0, 4, 1), (2, 5)], {"size": 2}, "empty"),
        ("proposal", [(1, 2, 2, 18), (1, 2, 2, 35), (3,)], {}, "2 and 4 channels"),
        ("proposal", [(1, 2, 2, 18), (1, 2, 2, 36), (2,)], {}, "1 or 2 scales"),
        ("detection_output", [(1, 12), (1, 7), (2, 3, 4)], {}, "do not fit 3 priors"),
    ],
)
def test_shapes_that_do_not_fit(type, shapes, parameters, message):
    with pytest.raises(LuciError, match=message):
        one_node(type, [*map(np.zeros, shapes)], **parameters).to_bytes()
