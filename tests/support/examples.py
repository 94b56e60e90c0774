"""The example models in models/, and the `luci` command."""

import json

import numpy as np
from click.testing import CliRunner

from luci_py.cli import main
from tests.support.corpus import ROOT

MODELS = ROOT / "models"
INT8 = MODELS / "gestures_int8.tflite"
FLOAT = MODELS / "gestures_float.tflite"
TEST_SET = MODELS / "gestures_test.npz"


def raw_samples(count):
    """Inputs for the int8 model, with a sample axis and a batch axis."""
    return np.random.default_rng(0).integers(-60, 30, (count, 1, 24, 3), np.int8)


def luci_unchecked(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


def luci(*arguments, status=0):
    result = luci_unchecked(*arguments)
    assert result.exit_code == status, result.output
    return result


def luci_json(*arguments, status=0):
    return json.loads(luci(*arguments, "--json", status=status).stdout)
