import os
import signal
import subprocess
import sys

import pytest

from tests.support.corpus import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")


def campaign(*arguments):
    command = [sys.executable, "-m", "tests.fuzz.campaign", *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return {" ".join(line.split()[:-1]) for line in result.stdout.splitlines()}


@pytest.mark.parametrize(
    ("first", "count"), [(0, 575), pytest.param(575, 1150, marks=pytest.mark.medium)]
)
def test_damaged_files_give_results_or_luci_errors(first, count):
    outcomes = campaign("--first", first, "--count", count)
    for kind in ("schema", "saved plan", "bytes", "C array", "ONNX"):
        assert {f"{kind} ran", f"{kind} refused"} <= outcomes


@pytest.mark.parametrize("count", [8, pytest.param(30, marks=pytest.mark.slow)])
def test_the_commands_take_damaged_models(count):
    assert "schema ran" in campaign("--commands", "--count", count)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("attempt", "fault"),
    [
        (lambda *_: [][0], "IndexError"),
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "status -9"),
        (lambda *_: os.kill(os.getpid(), signal.SIGPROF), "time cap"),
        (lambda *_: bytes(3 << 30), "MemoryError"),
    ],
)
def test_each_kind_of_fault_is_noticed(attempt, fault):
    from tests.fuzz.campaign import IS_SANITIZED, Files, run

    if IS_SANITIZED and fault == "MemoryError":
        pytest.skip("addresses are not capped under the sanitizers")
    rows = run(Files(), range(2), attempt)
    assert [fault in row[3] for row in rows] == [True, True]
