"""The desktop benchmark's bookkeeping. Its figures are not judged here."""

import subprocess
import sys
import time

import pytest

from benchmarks.desktop import Figure
from benchmarks.desktop_timing import medians, multiply_accumulates
from tests.support.corpus import ROOT, Case, needs_corpus


@needs_corpus
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("bench_lstm_64", 49 * 4 * 64 * (40 + 64)),
        ("kws_int8", 125 * 64 * (40 + 4 * (9 + 64)) + 64 * 12),
    ],
)
def test_work_is_counted_from_the_shapes(name, count):
    assert multiply_accumulates(Case(name).model_path.read_bytes()) == count


def test_a_goal_is_a_floor_or_a_ceiling():
    figures = [Figure("", "", "", value, 3, kind) for kind in (False, True) for value in (2, 4)]
    assert [figure.is_met for figure in figures] == [False, True, True, False]


@needs_corpus
def test_it_replaces_only_the_marked_tables(tmp_path):
    pytest.importorskip("tflite_micro")
    page, frame = tmp_path / "page.md", "a\n<!-- figures -->\n{}<!-- end of figures -->\nb\n"
    page.write_text(frame.format("old\n"))
    arguments = ["-m", "benchmarks.desktop", "ad_int8", "--seconds", "0", "--update", page]
    printed = subprocess.check_output([sys.executable, *arguments], cwd=ROOT, encoding="utf-8")
    assert "`ad_int8`" in printed
    assert page.read_text("utf-8") == frame.format(printed)


def test_a_clock_that_is_too_coarse_gives_no_time_of_zero():
    def coarse():
        return time.perf_counter() // 0.01 * 0.01

    assert medians({"sum": lambda: sum(range(100))}, 0, coarse)["sum"] > 0
