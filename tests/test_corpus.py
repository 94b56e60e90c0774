"""Every recorded case, on every platform."""

import zlib

from luci_py.formats import read_model
from luci_py.runtime.session import Session
from tests.support.corpus import each_case


@each_case("core", "coverage", "signal")
def test_outputs(case, platform):
    session = Session.compile(read_model(case.model_path))
    case.check(session.run_many(case.inputs, reset=False))


@each_case("core", "coverage", "signal", where=lambda case: (case.folder / "layers.npz").exists())
def test_every_operators_output(case, platform):
    layers = case.load("layers.npz")
    session = Session.compile(read_model(case.model_path), keep_tensors=True)
    graph = read_model(case.model_path)
    indices = layers["tensor_index"].tolist()
    computed = [k for k, index in enumerate(indices) if (0, index) in session.plan.kept]
    # The others are folded into constants, or are the handles of variables.
    for k in set(range(len(indices))) - set(computed):
        assert graph.main.tensors[indices[k]].dtype in ("resource", "int32")
    slots = [session.plan.kept[0, indices[k]] for k in computed]
    tensors = session.run_many(case.inputs, reset=False, capture=slots + session.plan.main.outputs)
    case.check(tensors[len(slots) :])
    for k, slot, values in zip(computed, slots, tensors, strict=False):
        checksums = [zlib.crc32(sample.tobytes()) for sample in values]
        assert checksums == layers["crc32"][:, k].tolist(), slot.name
