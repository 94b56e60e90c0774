"""Recurrent cells in float64, straight from their equations, and finite differences."""

import numpy as np

GRU_FORMS = [(False, False), (True, False), (False, True), (True, True)]
"""Whether it is linear before reset, and whether it has attention."""


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def unchanged(name, values):
    return values


def gru(x, h0, W, R, b, attention=None, snap=unchanged):
    """Linear before reset if `b` has four rows."""
    h, outputs = h0, []
    for t, step in enumerate(x):
        u = sigmoid(step @ W[0].T + h @ R[0].T + b[0])
        r = sigmoid(step @ W[1].T + h @ R[1].T + b[1])
        recurrent = r * (h @ R[2].T + b[3]) if len(b) == 4 else (r * h) @ R[2].T
        n = np.tanh(step @ W[2].T + b[2] + recurrent)
        if attention is not None:
            u = u * (1 - attention[t, :, None])
        h = snap("hidden_state", u * h + (1 - u) * n)
        outputs.append(h)
    return np.array(outputs)


def lstm(x, h0, c0, W, R, b, snap=unchanged):
    """The outputs, and the last cell state."""
    h, c, outputs = h0, c0, []
    for step in x:
        i, f, g, o = (step @ W[n].T + h @ R[n].T + b[n] for n in range(4))
        c = snap("cell_state", sigmoid(f) * c + sigmoid(i) * np.tanh(g))
        h = snap("hidden_state", sigmoid(o) * np.tanh(c))
        outputs.append(h)
    return np.array(outputs), c


def random_cell(rng, size, gates, biases, attends=False):
    """The arguments of `gru` or, but for c0, of `lstm`: doubles that float32 holds exactly."""
    steps, batch, inputs, units = size
    values = {
        "x": rng.standard_normal((steps, batch, inputs)),
        "h0": rng.uniform(-1, 1, (batch, units)),
        "W": rng.standard_normal((gates, units, inputs)) / inputs**0.5,
        "R": rng.standard_normal((gates, units, units)) / units**0.5,
        "b": rng.standard_normal((biases, units)) / 2,
        **({"attention": rng.random((steps, batch))} if attends else {}),
    }
    return {name: value.astype(np.float32).astype(float) for name, value in values.items()}


def finite_differences(loss, array, step=1e-6):
    """The gradient of `loss()` with respect to a float64 array that it reads."""
    gradient = np.empty_like(array)
    for index in np.ndindex(array.shape):
        value = array[index]
        array[index] = value + step
        above = loss()
        array[index] = value - step
        gradient[index] = (above - loss()) / (2 * step)
        array[index] = value
    return gradient
