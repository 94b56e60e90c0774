"""Simulated recordings of four hand gestures from a three-axis accelerometer, in units of g.

The gestures come in pairs that hold the same motions in opposite orders, and the hand is at rest
again before the window ends. So a classifier needs both the order of the steps and a memory.
"""

import numpy as np
from numpy.typing import NDArray

LABELS = ("clockwise", "anticlockwise", "right_then_up", "up_then_right")
STEPS = 24
AXES = 3

_GRAVITY = np.array([0.0, 0.0, 1.0])
_NOISE_G = 0.45
_COUNTS_PER_G = 128


def _pulse(phase: NDArray[np.float64]) -> NDArray[np.float64]:
    """Acceleration of one stroke over phases 0 to 1: speed up, then brake."""
    return np.where((phase > 0) & (phase < 1), np.sin(2 * np.pi * phase), 0.0)


def _motion(label: int, phase: NDArray[np.float64]) -> NDArray[np.float64]:
    """Unit acceleration [steps, 3] of a gesture that runs over phases 0 to 1."""
    if LABELS[label] == "clockwise":
        right, up = _pulse(1.25 * phase - 0.25), _pulse(1.25 * phase)
    elif LABELS[label] == "anticlockwise":
        right, up = _pulse(1.25 * phase), _pulse(1.25 * phase - 0.25)
    elif LABELS[label] == "right_then_up":
        right, up = _pulse(2 * phase), _pulse(2 * phase - 1)
    else:
        right, up = _pulse(2 * phase - 1), _pulse(2 * phase)
    return np.stack([right, np.zeros_like(phase), up], axis=1)


def _grip(rng: np.random.Generator) -> NDArray[np.float64]:
    """A modest random rotation, by the Cayley transform: nobody holds the sensor level."""
    skew = np.cross(np.eye(AXES), rng.normal(0, 0.12, AXES))
    return (np.eye(AXES) + skew) @ np.linalg.inv(np.eye(AXES) - skew)


def record(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Return balanced, shuffled windows [count, STEPS, AXES] and their indices into LABELS."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count, dtype=np.int32) % len(LABELS))
    windows = np.empty((count, STEPS, AXES), np.float32)
    for window, label in zip(windows, labels, strict=True):
        duration = rng.uniform(10, 18)
        start = rng.uniform(0, STEPS - 4 - duration)
        motion = rng.uniform(0.5, 2.0) * _motion(label, (np.arange(STEPS) - start) / duration)
        motion += rng.normal(0, _NOISE_G, motion.shape)
        reading = (motion + _GRAVITY) @ _grip(rng)
        window[:] = np.round(reading * _COUNTS_PER_G) / _COUNTS_PER_G
    return windows, labels
