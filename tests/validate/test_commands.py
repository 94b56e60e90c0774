import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pytest
from click.testing import CliRunner

from luci_py import ToolError
from luci_py.cli import main
from luci_py.formats import read_model, write_model
from luci_py.validate import validate
from tests.support import networks as nets
from tests.support.examples import luci, luci_unchecked
from tests.support.networks import FLOAT, HEALTHY, SICK, TEST


def test_validate_prints_the_verdict_and_exits_by_it():
    healthy = luci_unchecked("validate", HEALTHY, "--float", FLOAT, "--data", TEST)
    assert (healthy.exit_code, healthy.output[:4]) == (0, "PASS")
    sick = luci_unchecked("validate", SICK, "--float", FLOAT, "--data", TEST)
    assert sick.exit_code == 1
    assert re.search(r"FAIL.*1\. input_clipping.*Fix: .*forget gate", sick.output, re.S)
    luci("validate", HEALTHY, "--data", TEST, "--min-accuracy", 0.99, status=1)


def test_validate_prints_json_beside_a_page(tmp_path):
    page = tmp_path / "report.html"
    run = luci_unchecked(
        "validate", SICK, "--float", FLOAT, "--data", TEST, "--json", "--html", page
    )
    report = json.loads(run.output)
    assert (report["verdict"], report["samples"]) == ("fail", 400)
    assert report["accuracy"] == {"float": 0.9725, "quantized": 0.5325}
    assert {"kind", "op_index", "gate", "tensor_role", "message", "fix"} <= {*report["findings"][0]}
    assert not re.search(r"https?:|<script|<link|src=|url\(", page.read_text())


def test_compare_exits_by_its_result(tmp_path):
    arguments = "compare", HEALTHY, "--data", TEST
    luci(*arguments, "--against", "tflm")
    run = luci_unchecked(*arguments, "--against", "litert")
    assert run.exit_code == 1
    assert "time step 0, the input gate" in " ".join(run.output.split())
    np.save(tmp_path / "dump.npy", np.zeros((3, 4), "int8"))
    result = json.loads(
        luci_unchecked(*arguments, "--dump", tmp_path / "dump.npy", "--json").output
    )
    assert (result["verdict"], result["first"]["op_index"]) == ("fail", 3)


@pytest.mark.parametrize("command", ["validate", "check", "compare"])
def test_names_and_paths_stay_text(tmp_path, command):
    name = "\x1b[2J[red]\nPASS: \u202e<b>"
    graph = read_model(SICK)
    for tensor in graph.main.tensors:
        tensor.name = name
    if command == "check":
        graph.main.operators[1] = replace(
            graph.main.operators[1], kind=name, is_custom=True, options={}
        )
    path = tmp_path / ("odd.tflite" if os.name == "nt" else name)
    write_model(graph, path)
    np.save(tmp_path / "dump.npy", np.zeros(4, "int8"))
    options = {
        "validate": ["--data", TEST, "--diagnosis-samples", 4, "-v", "--html", tmp_path / "page"],
        "check": [],
        "compare": ["--data", TEST, "--dump", tmp_path / "dump.npy", "--tensor", "out0"],
    }[command]
    run = CliRunner().invoke(main, [*map(str, [command, path, *options])], color=True)
    assert run.exit_code == 1
    assert not re.search(r"\x1b\[2J|\u202e|^PASS", run.output, re.M)
    assert json.loads(luci_unchecked(command, path, *options, "--json").output)["verdict"] == "fail"
    assert command != "validate" or "<b>" not in re.sub(
        "<b>Fix", "", (tmp_path / "page").read_text("utf-8")
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ("validate", SICK, "--data", TEST, "--html", TEST),
        ("validate", SICK, "--data", TEST, "--feedback", "1"),
        ("validate", SICK, "--data", TEST, "--float", HEALTHY),
        ("validate", SICK, "--data", TEST, "--html", ""),
        ("compare", SICK, "--data", TEST),
    ],
)
def test_bad_usage_exits_with_2(arguments):
    luci(*arguments, status=2)


def test_the_page_says_which_package_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ToolError, match=r"pip install -e '\.\[report\]'"):
        validate(HEALTHY, TEST, diagnosis_samples=1).to_html()


@pytest.mark.parametrize("steps", [1, 300])
def test_a_page_of_any_length_of_sequence_stays_small(steps):
    rng = np.random.default_rng(0)
    twin = nets.recurrent_network(rng, steps, 3, [4])
    data = nets.samples_for(rng, twin, 4)
    page = validate(nets.quantized(twin, data), data, twin).to_html()
    assert page.count("<title>forget gate, step") == min(steps, 100)
    assert len(page) < 200_000


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(tmp_path):
    model = read_model(SICK)
    model.origin = model.main.tensors[0].name = "<img src=x>`</title>{{7*7}}"
    page = validate(model, TEST, FLOAT, diagnosis_samples=32).to_html()
    # The page allows no script, so the one that measures it comes before the policy.
    measure = """<script>onload = () => document.title = JSON.stringify({
        parts: [...document.querySelectorAll("header, article, section")].map(e => {
            const box = e.getBoundingClientRect();
            return [e.className || e.tagName, box.top, box.height, box.right];
        }),
        cells: document.querySelectorAll(".heat-map rect").length,
        images: document.images.length,
        heading: escape(document.querySelector("h1").innerText),
        overflow: document.documentElement.scrollWidth - innerWidth,
    })</script>"""
    (tmp_path / "page.html").write_text(page.replace("<head>", f"<head>{measure}"))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom window-size=1200,900"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(re.search(r"<title>(\{.*?\})</title>", dom)[1])
    names, tops, heights, _ = zip(*seen["parts"], strict=True)
    order = ["HEADER", "reset", "error", "confusion", "facts", "over-time", "heat-map", "ranges"]
    order += ["experiments", "worst"]
    assert [*dict.fromkeys(name.split()[0] for name in names)] == order
    assert [*tops] == sorted(tops) and min(heights) > 30
    assert (seen["cells"], seen["images"]) == (6 * 24, 0)
    assert unquote(seen["heading"]) == model.origin
    assert seen["overflow"] <= 0
