"""Runs the manual: each page's `sh` and `python` blocks, in order, in a folder with models/.

A shell command that is meant to fail ends with the comment `# exit status N`.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.corpus import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FAILING = re.compile(r"^(.*\S)\s+# exit(?: status|s with|s)? (\d)\b.*$", re.MULTILINE)


def commands_of(page):
    """One script. Python blocks build on each other, so each run of them repeats the earlier."""
    script = ['luci() { "$PYTHON" -m luci_py "$@"; }', 'python() { "$PYTHON" "$@"; }']
    python = ""
    for language, blocks in itertools.groupby(BLOCK.findall(page.read_text()), lambda b: b[0]):
        code = "\n".join(code for _, code in blocks)
        if language == "python":
            python += code
            script.append(f"python - <<'PYTHON_BLOCKS'\n{python}\nPYTHON_BLOCKS")
        else:
            script.append(FAILING.sub(r"s=0; \1 || s=$?; test $s = \2", code))
    return "\n".join(script)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_commands_run(page, tmp_path):
    script = commands_of(page)
    if "luci emulate" in script and not shutil.which("qemu-system-arm"):
        pytest.skip("needs QEMU")
    shutil.copytree(ROOT / "models", tmp_path / "models")
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    command = ["bash", "-euo", "pipefail", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]


def test_links_lead_somewhere():
    texts = {page: page.read_text() for page in PAGES}
    for page, text in texts.items():
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", text)):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    for page in PAGES[1:]:
        assert f"(docs/{page.name})" in texts[PAGES[0]], f"the README does not list {page.name}"
    for source in ROOT.glob("luci_py/**/*.py"):
        for target in re.findall(r"docs/[\w-]+\.md", source.read_text()):
            assert (ROOT / target).exists(), f"{source.name} names {target}"
