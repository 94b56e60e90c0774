import gc
import os
import zlib
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, Phase, settings

from luci_py.plan.native import platforms
from tests.support.corpus import CORPUS


def pytest_addoption(parser):
    parser.addoption("--medium", action="store_true", help="run the sweeps that CI runs too")
    parser.addoption("--slow", action="store_true", help="run all sweeps too")
    parser.addoption("--examples", type=int, help="per property test; 10, or 25 with the sweeps")


def pytest_configure(config):
    if os.environ.get("CI") and not CORPUS.is_dir():
        raise pytest.UsageError(f"CI needs the corpus at {CORPUS}")
    options = config.option
    options.medium |= options.slow
    options.examples = options.examples or (25 if options.medium else 10)
    # Workers and the commands that tests start inherit these. Each core already has a worker, and
    # without cached bytecode every command would compile the package anew.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if options.dist == "load":
            options.dist = "worksteal"  # Otherwise one worker is left with a run of long tests.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The tests draw a seed, which there is no point in shrinking.
    settings.register_profile(
        "seeded",
        max_examples=options.examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    sweeps = defaultdict(list)
    for item in items:
        if item.get_closest_marker("slow"):
            if not config.option.slow:
                item.add_marker(pytest.mark.skip(reason="needs --slow"))
        elif (mark := item.get_closest_marker("medium")) and not config.option.medium:
            sweeps[item.function, mark.kwargs.get("quick", 0)].append(item)
    for (_, quick), cases in sweeps.items():
        # A checksum mixes the parameters, and picks the same cases in every run.
        cases.sort(key=lambda item: zlib.crc32(item.name.encode()))
        for item in cases[quick:]:
            item.add_marker(pytest.mark.skip(reason="needs --medium or --slow"))


def pytest_collection_finish():
    """The collected tests live to the end, so the garbage collector need not visit them."""
    gc.freeze()


@pytest.fixture(params=platforms())
def platform(request, monkeypatch):
    """Each platform of this machine in turn, forced as a user would force it."""
    monkeypatch.setenv("LUCI_PAL", request.param)
    return request.param


@pytest.fixture
def librosa(monkeypatch):
    """Its first import compiles ufuncs for half a minute. These tests call none of them."""
    numba = pytest.importorskip("numba")
    for decorator in ("vectorize", "guvectorize"):
        monkeypatch.setattr(numba, decorator, lambda *_, **__: lambda function: function)
    return pytest.importorskip("librosa")
