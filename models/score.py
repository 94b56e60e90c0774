"""Print the test accuracy of each example model in TFLite Micro, from fresh state per sample."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tflite_micro.python.tflite_micro import runtime

FOLDER = Path(__file__).parent


def accuracy(model: Path, x: NDArray[np.float32], y: NDArray[np.int32]) -> float:
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=1 << 20)
    details = interpreter.get_input_details(0)
    if details["dtype"] == np.int8:
        quantization = details["quantization_parameters"]
        x = np.clip(np.round(x / quantization["scales"]) + quantization["zero_points"], -128, 127)
    guesses = []
    for sample in x.astype(details["dtype"]):
        interpreter.reset()
        interpreter.set_input(sample[None], 0)
        interpreter.invoke()
        guesses.append(interpreter.get_output(0).argmax())
    return float(np.mean(np.array(guesses) == y))


def main() -> None:
    data = np.load(FOLDER / "gestures_test.npz")
    for model in sorted(FOLDER.glob("*.tflite")):
        print(f"{model.name:32} {accuracy(model, data['x'], data['y']):.2%}")


if __name__ == "__main__":
    main()
