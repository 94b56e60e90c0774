"""The operator table is whole, tested and documented.

`python -m tests.test_operator_table` rewrites the table in docs/operators.md.
"""

import importlib

from luci_py.ops.registry import ANY_TYPE, operators
from tests.support.corpus import ROOT

PAGE = ROOT / "docs" / "operators.md"
HEADER = "| Operator | Types | Notes |\n|---|---|---|\n"


def page_with_current_table():
    rows = [
        (kind, "any" if set(e.types) == set(ANY_TYPE.split()) else " ".join(e.types), e.notes)
        for kind, e in sorted(operators().items())
    ]
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(f"| {x} |\n" for x in lines)


def test_the_manual_has_the_current_table():
    assert PAGE.read_text() == page_with_current_table(), __doc__


def parameter_values(marks, name):
    for mark in (mark for mark in marks if mark.name == "parametrize"):
        names, rows = mark.args
        names = [n.strip() for n in names.split(",")] if isinstance(names, str) else list(names)
        for row in rows if name in names else ():
            values = row.values if hasattr(row, "marks") else row if len(names) > 1 else [row]
            yield values[names.index(name)]


def test_every_operator_and_type_is_compared_with_an_oracle():
    covered = set()
    for path in (ROOT / "tests").rglob("test_*.py"):
        if "covers(" in path.read_text():
            module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            for test in vars(module).values():
                marks = getattr(test, "pytestmark", ())
                kinds = [kind for mark in marks if mark.name == "covers" for kind in mark.args]
                dtypes = [None, *parameter_values(marks, "dtype")]
                covered.update((kind, dtype) for kind in kinds for dtype in dtypes)
    needed = {(kind, dtype) for kind, e in operators().items() for dtype in e.types or [None]}
    assert sorted(needed - covered, key=str) == []


if __name__ == "__main__":
    PAGE.write_text(page_with_current_table())
