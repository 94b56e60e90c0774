import numpy as np
import pytest

from luci_py.errors import InputError
from luci_py.runtime.lstm_steps import LstmSizeInfo, LstmStepManager


def offsets(steps):
    return (
        steps.input_offset,
        steps.output_offset,
        steps.hidden_state_offset,
        steps.cell_state_offset,
    )


def test_time_major_takes_all_rows_at_once():
    steps = LstmStepManager(LstmSizeInfo(True, 2, 3, 5, 7))
    assert (steps.input_shape, steps.state_shape) == ((2, 5), (2, 7))
    assert [offsets(step) for step in steps] == [(10 * t, 14 * t, 0, 0) for t in range(3)]


def test_batch_major_takes_one_row_after_another():
    steps = LstmStepManager(LstmSizeInfo(False, 2, 3, 5, 7))
    assert (steps.input_shape, steps.state_shape) == ((1, 5), (1, 7))
    visited = [(step.current_batch, step.current_time, *offsets(step)) for step in steps]
    assert visited == [
        (b, t, (3 * b + t) * 5, (3 * b + t) * 7, 7 * b, 7 * b) for b, t in np.ndindex(2, 3)
    ]
    for move in (steps.update_time, steps.update_batch):
        with pytest.raises(InputError, match="no further"):
            move()


@pytest.mark.parametrize("sizes", [(0, 1, 1, 1), (1, 1.5, 1, 1), (2**11, 2**11, 2**9, 1)])
def test_bad_sizes(sizes):
    with pytest.raises(InputError):
        LstmStepManager(LstmSizeInfo(True, *sizes))
