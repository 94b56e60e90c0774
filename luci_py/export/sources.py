"""The C files that ship with luci-py, and the kernels of a plan as one text."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from luci_py.plan.native import kernels
from luci_py.plan.target import Target

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds them inside the package, and a checkout beside it.
_IS_WHEEL = (_PACKAGE / "_pal").is_dir()
PAL = _PACKAGE / "_pal" if _IS_WHEEL else _PACKAGE.parent / "pal"
BOARDS = _PACKAGE / "_boards" if _IS_WHEEL else _PACKAGE.parent / "csrc" / "boards"

_INCLUDE = re.compile(r'#\s*include "([^"]+)"')
_GUARD = re.compile(r"^#ifndef (\w+)\n#define \1$", re.MULTILINE)
_PROTOTYPE = re.compile(r"^PAL_KERNEL pal_(\w+)\([^)]*\);\n", re.MULTILINE)


def kernel_source(target: Target, used: Collection[str]) -> str:
    """The target's inner loops and the families of those kernels, with includes put in place."""
    families = sorted({kernels()[name].family for name in used})
    roots = ["pal.h", *filter(None, [target.header]), *(f"kernels/{f}.c" for f in families)]
    done: set[Path] = set()
    text = "\n".join(_expand(PAL / root, done) for root in roots)
    return _PROTOTYPE.sub(lambda m: m[0] if kernels()[m[1]].family in families else "", text)


def _expand(path: Path, done: set[Path]) -> str:
    """A guarded file is left out once it has been included outside any `#if`."""
    if path in done:
        return ""
    text = path.read_text(encoding="utf-8")
    is_guarded = bool(_GUARD.search(text))
    if is_guarded:
        done.add(path)
    depth, out = -is_guarded, []
    for line in text.splitlines():
        depth += line.startswith("#if") - line.startswith("#endif")
        if include := _INCLUDE.match(line):
            beside = path.parent / include[1]
            found = beside.resolve() if beside.is_file() else PAL / include[1]
            line = _expand(found, done if depth <= 0 else set(done))
        out.append(line)
    return "\n".join(out)
