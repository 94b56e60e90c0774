"""The range check refuses a plan that the compiler should never have made."""

import pytest

from luci_py import Limits, LuciError
from luci_py.compiler import check_plan, compile_graph
from luci_py.formats import read_model
from luci_py.ops.registry import footprints
from luci_py.plan.native import ffi, kernels
from luci_py.plan.steps import CONSTANT_BIT
from tests.support.making import const, model, op, tensor


@pytest.fixture
def plan():
    dense = op(
        "FULLY_CONNECTED", [tensor([1, 4]), const([[1] * 4] * 2, "float32")], [tensor([1, 2])]
    )
    return compile_graph(read_model(model(dense)))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p, plan: {"rows": 3}, "outside|overwrite"),
        (lambda p, plan: {"rows": -1}, "inconsistent"),
        (lambda p, plan: {"output": plan.arena_bytes - 4}, "outside"),
        (lambda p, plan: {"output": CONSTANT_BIT}, "outside"),
        (lambda p, plan: {"output": p.input}, "overwrite"),
        (lambda p, plan: {"input": CONSTANT_BIT + 1}, "misaligned"),
        (lambda p, plan: {"input": CONSTANT_BIT + plan.constants.size - 12}, "outside"),
    ],
)
def test_an_edited_step_is_refused(plan, edit, message):
    assert len(check_plan(plan, Limits())) == 1
    p = plan.steps[0].struct()
    for field, value in edit(p, plan).items():
        setattr(p, field, value)
    edited = plan._replace(steps=[plan.steps[0]._replace(params=bytes(ffi.buffer(p)))])
    with pytest.raises(LuciError, match=f"FULLY_CONNECTED.*({message})"):
        check_plan(edited, Limits())


def test_jumps_ranges_and_tensors_must_be_inside(plan):
    outside = plan.main._replace(inputs=[plan.main.inputs[0]._replace(ref=plan.arena_bytes)])
    for changes in (
        {"steps": [plan.steps[0]._replace(jump=2)]},
        {"reset": range(2)},
        {"entries": {0: outside}},
    ):
        with pytest.raises(LuciError, match="plan"):
            check_plan(plan._replace(**changes), Limits())


def test_every_kernel_has_a_footprint():
    assert set(footprints()) == set(kernels())
