"""Times training against oneDNN, and the int8 GRUs against the int8 LSTM, on one thread.

Run from the project's root: python -m benchmarks.recurrent. LUCI_PAL chooses the platform.
"""

import time

import numpy as np

from luci_py import rnn
from luci_py.formats import read_model
from luci_py.plan.native import default_platform
from luci_py.runtime.session import Session
from tests.support import onednn
from tests.support.cells import GRU_FORMS, gru_graph, random_cell
from tests.support.lstms import random_lstm
from tests.support.making import random_inputs

STEPS, BATCH, INPUTS, UNITS = 50, 32, 64, 128


def best_times(calls, rounds):
    """The shortest time of each call, in seconds. They take turns, so all meet the same machine."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            call()
            start = time.perf_counter()
            call()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def report(form, ours, theirs):
    is_linear, attends = form
    name = ("AUGRU" if attends else "GRU") + (", linear before reset" if is_linear else "")
    print(f"{name:32} {ours * 1e6:8.1f} {theirs * 1e6:10.1f} {theirs / ours:12.2f}")


def time_training(rng, is_linear, attends):
    """Ours starts from NumPy arrays and ends in new ones. oneDNN works in place, on weights that
    it has already reordered."""
    values = random_cell(rng, (STEPS, BATCH, INPUTS, UNITS), 3, 3 + is_linear, attends)
    values = {name: value.astype(np.float32) for name, value in values.items()}
    dy = rng.standard_normal((STEPS, BATCH, UNITS), np.float32)
    cell = rnn.GRU(values["W"], values["R"], values["b"], is_linear)
    peer = onednn.OneDnnGru(values, dy)

    def ours():
        y, tape = cell.forward(values["x"], values["h0"], values.get("attention"))
        return y, cell.backward(tape, dy).x

    def theirs():
        return peer.forward(), peer.backward()

    # oneDNN's AUGRU gradients disagree with finite differences, so only its outputs are compared.
    for got, want in list(zip(ours(), theirs(), strict=True))[: 1 if attends else 2]:
        np.testing.assert_allclose(got, want, atol=1e-4)
    return best_times([ours, theirs], 20)


def invoker(rng, graph):
    session = Session.compile(graph)
    session.run([sample[0] for sample in random_inputs(rng, graph, 1)])
    return lambda: session.machine.run(session.plan.main.steps)


def time_inference(rng, batch):
    """The LSTM, then each form of GRU."""
    size = (STEPS, batch, INPUTS, UNITS)
    lstm = random_lstm(
        rng, "int8", size=(batch, STEPS, INPUTS, UNITS), time_major=True, cell_scale=2.0**-11
    )
    cells = [random_cell(rng, size, 3, 3 + is_linear, attends) for is_linear, attends in GRU_FORMS]
    graphs = [read_model(lstm), *(gru_graph(values, "int8", True) for values in cells)]
    return best_times([invoker(rng, graph) for graph in graphs], 40)


def main():
    rng = np.random.default_rng(0)
    print(f"{default_platform()}: {STEPS} steps, {INPUTS} inputs, {UNITS} units")
    if onednn.library():
        print(f"\n{f'Forward and backward, batch {BATCH}':32}  ours us  oneDNN us  speed ratio")
        for form in GRU_FORMS:
            report(form, *time_training(rng, *form))
    else:
        print("\nTraining is not timed: oneDNN 2 is not installed.")
    for batch in (1, BATCH):
        lstm, *grus = time_inference(rng, batch)
        print(f"\n{f'int8 inference, batch {batch}':32}   GRU us    LSTM us  speed ratio")
        for form, gru in zip(GRU_FORMS, grus, strict=True):
            report(form, gru, lstm)


if __name__ == "__main__":
    main()
