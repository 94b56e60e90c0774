"""Passes a damaged model that loads through the commands, which must end in a status."""

import signal
import tempfile
import warnings
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from luci_py import Interpreter, LuciError
from luci_py.cli import main
from tests.fuzz.exercise import MAX_SECONDS


def try_commands(content, _platforms):
    try:
        inputs = Interpreter(model_content=content)._session.plan.main.inputs
    except LuciError:
        return "refused"
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error")
        model = str(Path(folder, "m.tflite"))
        Path(model).write_bytes(content)
        commands = [["inspect", model], ["inspect", model, "--json"]]
        commands.append(["export", model, "-o", str(Path(folder, "out"))])
        if sum(slot.nbytes for slot in inputs) < 1 << 20:
            rng = np.random.default_rng(0)
            samples = [rng.integers(0, 3, (4, *slot.shape)).astype(slot.dtype) for slot in inputs]
            commands.append(["validate", model, "--float", model])
            for number, array in enumerate(samples):
                np.save(Path(folder, f"{number}.npy"), array)
                commands[-1] += ["--data", str(Path(folder, f"{number}.npy"))]
            commands.append([word for n, word in enumerate(commands[-1]) if n not in (2, 3)])
        statuses = []
        for command in commands:
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            statuses.append(CliRunner().invoke(main, command, catch_exceptions=False).exit_code)
            signal.setitimer(signal.ITIMER_PROF, 0)
    return "stopped" if statuses[-1] == 2 else "ran"
