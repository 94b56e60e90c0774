"""What a user does with a file. Anything but a result or a LuciError is a fault."""

import contextlib
import os
import random
import warnings
import zlib

import numpy as np

from luci_py import Interpreter, LuciError
from luci_py.plan.settings import ARITHMETICS
from tests.fuzz.model_damage import odd_values

MAX_SECONDS = 10
_SMALL = 1 << 20


@contextlib.contextmanager
def on_platform(name):
    before = os.environ.get("LUCI_PAL", "")
    os.environ["LUCI_PAL"] = name
    try:
        yield
    finally:
        os.environ["LUCI_PAL"] = before


def exercise(content, platform, **options):
    """Load, describe and run it. Returns "refused", "stopped" (while running) or "ran"."""
    rng = random.Random(zlib.crc32(content))
    if not content.startswith(b"LUCIPLAN"):
        options.setdefault("arithmetic", rng.choice(ARITHMETICS))
        options.setdefault("experimental_preserve_all_tensors", rng.random() < 0.2)
    with on_platform(platform), warnings.catch_warnings():
        warnings.simplefilter("error")
        outcome = "refused"
        with contextlib.suppress(LuciError):
            it = Interpreter(model_content=content, **options)
            outcome = "stopped"
            _describe(it, rng)
            _run(it, rng)
            outcome = "ran"
    return outcome


def _describe(it, rng):
    # A saved plan runs even if the model inside it is damaged.
    with contextlib.suppress(LuciError):
        for details in (*it.get_input_details(), *it.get_output_details()):
            it.get_tensor(details["index"])
        it.get_signature_list()
        if rng.random() < 0.2:
            it.get_tensor_details(rng.randrange(it.num_subgraphs()))
            it._get_ops_details()


def _extreme(rng, slot):
    count = slot.nbytes // np.dtype(slot.dtype).itemsize
    return odd_values(rng, slot.dtype, count).reshape(slot.shape)


def _run(it, rng):
    plan = it._session.plan
    it.invoke()
    inputs = [_extreme(rng, slot) for slot in plan.main.inputs]
    it.run(*inputs)
    if plan.arena_bytes > _SMALL:
        return
    it.set_state([_extreme(rng, slot) for slot in plan.states])
    stacks = [np.stack([_extreme(rng, s), _extreme(rng, s)]) for s in plan.main.inputs]
    it.run_many(*stacks, reset=rng.random() < 0.5, dequantize=True)
    for key, names in it.get_signature_list().items():
        runner = it.get_signature_runner(key)
        details = runner.get_input_details()
        if all(np.prod(details[name]["shape"], dtype=float) < _SMALL for name in names["inputs"]):
            runner(**{name: np.ones(d["shape"], d["dtype"]) for name, d in details.items()})
    it.run(*(np.full(s.shape, rng.choice([1.0, 1e30])) for s in plan.main.inputs))
