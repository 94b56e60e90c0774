"""Runs the manual: each page's `sh` and `python` blocks, in order, in a folder with models/.

A `c` block is compiled against the headers that the page has written by then. A shell command that
is meant to fail ends with the comment `# exit status N`.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys

import click
import pytest

from luci_py.cli import main
from tests.support.corpus import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python|c)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ANY_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
PAGE = re.compile(r"docs/[\w-]+\.md")
FLAG = re.compile(r"--[a-z][\w-]*")
SCRIPT_FLAG = re.compile(r'(?:add_argument|addoption)\(\s*(?:"-\w", )?"(--[\w-]+)')
SOURCES = {".py", ".c", ".h", ".in", ".j2"}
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
        elif language == "c":
            flags = "-fsyntax-only -Wall -Werror $(printf -- '-I%s ' */)"
            script.append(f"cc {flags} -x c - <<'C_BLOCKS'\n{code}\nC_BLOCKS")
        else:
            script.append(FAILING.sub(r"s=0; \1 || s=$?; test $s = \2", code))
    return "\n".join(script)


@pytest.mark.parametrize(
    "page",
    [
        PAGES[0],
        *(
            pytest.param(p, marks=pytest.mark.medium)
            for p in PAGES[1:]
            if BLOCK.search(p.read_text())
        ),
    ],
    ids=lambda page: page.name,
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


def prose_of(page):
    return ANY_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives to the page's headings."""
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "models/README.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), f"there is no {path}"
        assert not anchor or anchors_of(target).count(anchor) == 1, f"there is no {path}#{anchor}"


def test_the_readme_lists_every_page():
    contents = PAGES[0].read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in contents] == []


def test_the_sources_name_only_pages_that_exist():
    folders = "benchmarks", "csrc", "device", "luci_py", "models", "pal", "tests"
    sources = [p for name in folders for p in (ROOT / name).rglob("*") if p.suffix in SOURCES]
    named = {(s.name, page) for s in sources for page in PAGE.findall(s.read_text("utf-8"))}
    assert named and [(name, page) for name, page in named if not (ROOT / page).exists()] == []


def test_the_manual_and_the_commands_have_the_same_options():
    context = click.Context(main)
    commands = [main, *(main.get_command(context, name) for name in main.list_commands(context))]
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    flags = {flag for flag in flags if flag.startswith("--")} | {"--help"}
    text = "\n".join(page.read_text() for page in PAGES)
    assert flags - set(FLAG.findall(text)) <= {"--verbose", "--version"}
    quoted = re.findall(r"`((?:luci |--)[^`]*)`", ANY_BLOCK.sub("", text))
    scripts = [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tests/**/*.py")]
    flags |= {flag for script in scripts for flag in SCRIPT_FLAG.findall(script.read_text("utf-8"))}
    assert set(FLAG.findall(" ".join(quoted))) - flags <= {"--specs"}  # That one is GCC's.
