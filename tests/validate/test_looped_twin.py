"""A twin that is a WHILE loop serves as well as a fused one."""

from dataclasses import replace

import numpy as np

from luci_py.formats import read_model
from luci_py.validate import validate
from tests.support.corpus import ROOT

MODELS = ROOT / "models"
LOOPED, DATA = MODELS / "gestures_keras3_float.tflite", MODELS / "gestures_test.npz"


def test_the_weights_inside_the_loop_are_matched():
    model = read_model(MODELS / "gestures_int8.tflite")
    weights = model.main.tensors[model.main.operators[0].inputs[6]]
    weights.quantization = replace(weights.quantization, scales=np.float32([4 * weights.scale]))
    fused, looped = (
        validate(model, DATA, twin, diagnosis_samples=32)
        for twin in (MODELS / "gestures_float.tflite", LOOPED)
    )
    assert looped.verdict == "fail"
    assert looped.accuracy == fused.accuracy
    causes = [[(f.kind, f.tensor_role) for f in report.findings] for report in (fused, looped)]
    assert causes[0] == causes[1]
    assert ("scale_mismatch", "recurrent_to_forget_weights") in causes[1]
    assert looped.notes == fused.notes
    assert read_model(LOOPED).main.operators[looped.twin_operators[0]].kind == "WHILE"
