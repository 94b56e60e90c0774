import gc
import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from luci_py.plan.native import platforms
from tests.support.corpus import CORPUS


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the long sweeps too")
    parser.addoption("--examples", type=int, default=25, help="per property test")


def pytest_configure(config):
    if os.environ.get("CI") and not CORPUS.is_dir():
        raise pytest.UsageError(f"CI needs the corpus at {CORPUS}")
    # Workers and the commands that tests start inherit these. Each core already has a worker, and
    # without cached bytecode every command would compile the package anew.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The tests draw a seed, which there is no point in shrinking.
    settings.register_profile(
        "seeded",
        max_examples=config.getoption("--examples"),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="needs --slow"))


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
