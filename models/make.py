"""Train the example models and write them, with their data, beside this script."""

from pathlib import Path
from types import ModuleType
from typing import Any

import gestures
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from numpy.typing import NDArray

FOLDER = Path(__file__).parent
UNITS = 24
EPOCHS = 20
BATCH = 100
TRAINING_SAMPLES = 6000
SAVED_SAMPLES = 400


def build(api: ModuleType, batch_size: int | None) -> Any:
    """The classifier, in `keras` or `tf_keras`. Only a fixed batch converts to builtins."""
    window = api.Input((gestures.STEPS, gestures.AXES), batch_size=batch_size, name="acceleration")
    last_step = api.layers.LSTM(UNITS, name="lstm")(window)
    scores = api.layers.Dense(len(gestures.LABELS), activation="softmax", name="gesture")(last_step)
    return api.Model(window, scores, name="gestures")


def train(x: NDArray[np.float32], y: NDArray[np.int32]) -> list[NDArray[np.float32]]:
    """Fit the classifier and return its weights, which suit both Keras versions."""
    model = build(tf_keras, None)
    rate = tf_keras.optimizers.schedules.CosineDecay(0.01, EPOCHS * len(x) // BATCH)
    model.compile(
        tf_keras.optimizers.Adam(rate, clipnorm=1.0),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    model.fit(x, y, batch_size=BATCH, epochs=EPOCHS, verbose=2)
    return list(model.get_weights())


def convert(model: Any, calibration: NDArray[np.float32] | None = None) -> bytes:
    """A float model, or with calibration samples one that is int8 from input to output."""
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if calibration is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample[None]] for sample in calibration)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main() -> None:
    tf_keras.utils.set_random_seed(0)
    tf.config.experimental.enable_op_determinism()

    x, y = gestures.record(TRAINING_SAMPLES, seed=1)
    test_x, test_y = gestures.record(SAVED_SAMPLES, seed=2)
    # The planted mistake: converting from m/s^2 to g when the data are already in g.
    quiet_x = x[:SAVED_SAMPLES] / np.float32(9.81)
    np.savez_compressed(FOLDER / "gestures_train.npz", x=x[:SAVED_SAMPLES], y=y[:SAVED_SAMPLES])
    np.savez_compressed(FOLDER / "gestures_test.npz", x=test_x, y=test_y)

    weights = train(x, y)
    fused, looped = build(tf_keras, 1), build(keras, 1)
    fused.set_weights(weights)
    looped.set_weights(weights)
    (FOLDER / "gestures_float.tflite").write_bytes(convert(fused))
    (FOLDER / "gestures_int8.tflite").write_bytes(convert(fused, x[:SAVED_SAMPLES]))
    (FOLDER / "gestures_sick_int8.tflite").write_bytes(convert(fused, quiet_x))
    (FOLDER / "gestures_keras3_float.tflite").write_bytes(convert(looped))


if __name__ == "__main__":
    main()
