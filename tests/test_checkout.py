"""A checkout whose extension is missing or out of date says so."""

import shutil
import subprocess
import sys

import pytest

from tests.support.corpus import ROOT


def change_a_kernel(root):
    with (root / "pal" / "pal.h").open("a") as header:
        header.write("\n")


def remove_the_extension(root):
    for built in root.glob("luci_py/_native.*"):
        built.unlink()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda _: None, None),
        (change_a_kernel, "have changed"),
        (remove_the_extension, "not built"),
    ],
)
def test_import(tmp_path, edit, message):
    for folder in ("luci_py", "pal", "csrc"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    edit(tmp_path)
    # An editable install's finder would supply the real checkout's extension.
    unhook = "sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in repr(f)]"
    program = f"import sys; {unhook}; import luci_py"
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode == 0) == (message is None), result.stderr
    assert message is None or (message in result.stderr and "pip install -e" in result.stderr)
