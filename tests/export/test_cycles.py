"""The estimate of cycles, on loops whose counts follow from the cores' manuals."""

import json
import re
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from luci_py import ToolError
from luci_py.cli import main
from luci_py.export import emulate_model
from luci_py.export.cycles.profile import profile
from luci_py.export.cycles.qemu_log import LOG_FLAGS, runs_in
from luci_py.export.toolchain import Toolchain
from luci_py.plan.c_files import BOARDS
from tests.export.host import GESTURES, needs, needs_cores
from tests.support.making import model, op, tensor

pytestmark = needs_cores

TURNS = 100
# Each body is followed by the cycles of its instructions, once the loop is under way.
LOOPS = {
    "cortex-m4": [
        ("smlad r2, r3, r4, r2; mla r3, r4, r4, r3; smlal r2, r3, r4, r4", 1 + 1 + 1),
        (
            "ldr r2, [r1]; ldrb r3, [r1]; ldrsh r4, [r1]; str r2, [r1]; ldr r2, [r1]",
            2 + 1 + 1 + 1 + 2,
        ),
        ("ldrd r2, r3, [r1]; ldr r4, [r1]; strd r2, r3, [r1]", 3 + 2 + 3),
        ("ldm r1, {r2-r5}; push {r2, r3}; pop {r2, r3}", 5 + 3 + 3),
        ("vldr s0, [r1]; vldr s1, [r1]; vfma.f32 s2, s0, s1; vmul.f32 s3, s0, s1", 2 + 1 + 3 + 1),
        (
            "vldm r1, {d0-d1}; vldm r1, {s0-s2}; vdiv.f32 s2, s0, s1; sdiv r2, r1, r0",
            5 + 4 + 14 + 7,
        ),
        # A float result holds up only the next instruction, and only if that reads it.
        ("vmul.f32 s2, s0, s1; vadd.f32 s3, s2, s3; vstr s3, [r1]", 1 + 2 + 2),
        ("vmul.f32 s2, s0, s1; vmul.f32 s2, s0, s0; vmul.f32 s21, s0, s1; vadd.f32 s3, s2, s3", 4),
        ("vfma.f32 s2, s0, s1; vfma.f32 s2, s0, s1; vmov r2, s2", 3 + 4 + 2),
        ("cmp r0, #0; beq 2f; bne 2f; nop; 2: it ne; movne r2, r3", 1 + 1 + 3 + 1 + 1),
    ],
    "cortex-m0plus": [
        ("ldr r2, [r1]; ldrb r3, [r1]; muls r2, r3; str r2, [r1]", 2 + 2 + 1 + 2),
        ("mov r2, r1; ldm r2!, {r3, r4, r5}; push {r3}; pop {r3}", 1 + 4 + 2 + 2),
        ("bl 2f; b 3f; 2: bx lr; 3:", 3 + 2 + 2),
    ],
    "cortex-m55": [
        # Loads and products take turns, so each starts while the other finishes.
        ("vldrb.8 q0, [r1]; vmladava.s8 r2, q0, q1; vldrb.8 q0, [r1]; vmladava.s8 r4, q0, q1", 4),
        ("vldrb.8 q0, [r1]; vmladava.s8 r2, q0, q1; vmladava.s8 r4, q0, q2", 1 + 2 + 1),
        ("vldrw.32 q0, [r1]; vldrw.32 q1, [r1]; vstrw.32 q2, [r1]", 2 + 2 + 2),
        ("vadd.i32 q0, q1, q2; vmul.i32 q3, q1, q2; vsub.i32 q4, q1, q2; vmul.i32 q5, q1, q2", 4),
        # A product is ready after two cycles, and a narrowed result after three.
        ("vmul.i32 q0, q1, q2; vadd.i32 q3, q0, q2", 2 + 1),
        ("vqmovnb.s32 q0, q1; vstrw.32 q0, [r1]", 3 + 1),
        ("vldrw.32 q0, [r1]; add.w r2, r2, #1; vldrw.32 q1, [r1]; add.w r3, r3, #1", 4),
        ("ldr.w r2, [r1]; add.w r3, r2, #1", 2 + 1),
        ("eors r2, r3; adds r4, #1; eors r2, r3; movs r5, #0", 1 + 1),
    ],
    "rv32imc": [
        ("lb t0, 0(a1); lb t1, 1(a1); mul t0, t0, t0; add t1, t1, t0", 4),
        ("lw t0, 0(a1); mul t0, t0, t0; lw t1, 0(a1); sw t1, 0(a1)", 1 + 2 + 1 + 2),
        ("mulh t0, a0, a0; j 2f; nop; 2: beqz a0, 3f; 3:", 5 + 2 + 1),
    ],
}
# The code around a body, and its cycles in each turn. The M55's loop has none.
_THUMB = "push {{r4-r7, lr}}; 1: {}; subs r0, #1; bne 1b; pop {{r4-r7, pc}}"
FRAMES = {
    "cortex-m4": (_THUMB, 1 + 3),
    "cortex-m0plus": (_THUMB, 1 + 2),
    "cortex-m55": ("push {{r4-r7, lr}}; dls lr, r0; 1: {}; le lr, 1b; pop {{r4-r7, pc}}", 0),
    "rv32imc": ("1: {}; addi a0, a0, -1; bnez a0, 1b; ret", 1 + 3),
}
PROGRAM = """
#include "board.h"
%s
static void (*const loops[])(int, void *) = {%s};
static uint32_t data[16];
__attribute__((noipa)) void entry(int loop, int turns) { loops[loop](turns, data); }
__attribute__((noipa)) void measure(int loop, int turns) {
  entry(loop, turns);
  board_ticks();
}
void harness_fail(const char *message) { board_ask_host(0x18, message); }
void harness_main(void) {
  for (unsigned i = 0; i < 2 * sizeof loops / sizeof *loops; ++i) measure(i / 2, 10 + i %% 2 * %d);
  board_ask_host(0x18, (const void *)0x20026);
}
"""


def built(core, folder, timeout=120):
    frame = ("" if core == "rv32imc" else ".syntax unified; ") + FRAMES[core][0]
    functions = [
        f"__attribute__((naked)) void loop{n}(int, void *);\n"
        f'void loop{n}(int turns, void *data) {{ __asm__("{frame.format(body)}"); }}'
        for n, (body, _) in enumerate(LOOPS[core])
    ]
    names = ", ".join(f"loop{n}" for n in range(len(functions)))
    (folder / "loops.c").write_text(PROGRAM % ("\n".join(functions), names, TURNS))
    tools = Toolchain(core, "gcc", folder, timeout)
    tools.run("-I", str(BOARDS), "loops.c")
    return tools


@pytest.mark.parametrize("core", LOOPS)
def test_a_turn_of_each_loop_takes_the_cycles_of_the_manual(core, tmp_path):
    """Each loop runs twice, for different numbers of turns, so that its start cancels."""
    calls = range(2 * len(LOOPS[core]))
    lines = profile(built(core, tmp_path), "entry", calls)
    cycles = [sum(line.cycles for line in lines[call]) for call in calls]
    turns = [(long - short) / TURNS for short, long in zip(cycles[::2], cycles[1::2], strict=True)]
    assert turns == [wanted + FRAMES[core][1] for _, wanted in LOOPS[core]]


# Plain `llvm-mca` may be too old to have a model of the M55, as on Debian 12.
MCA = next(filter(shutil.which, (f"llvm-mca-{n}" for n in range(30, 15, -1))), "llvm-mca-22")


@needs(MCA)
@pytest.mark.parametrize(
    ("body", "cycles"), [loop for loop in LOOPS["cortex-m55"] if loop[0][0] == "v"]
)
def test_llvm_agrees_with_the_helium_loops(body, cycles):
    command = [MCA, "-mtriple=thumbv8.1m.main", "-mcpu=cortex-m55", f"-iterations={TURNS}"]
    text = body.replace("; ", "\n").replace("vldrb.8", "vldrb.u8").replace("vldrw.32", "vldrw.u32")
    report = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert round(int(re.search(r"Total Cycles: +(\d+)", report)[1]) / TURNS) == cycles


@pytest.mark.medium(quick=1)
@pytest.mark.parametrize(
    "options",
    [{"target": "cortex-m55"}, {"target": "rv32imc", "streaming": True}, {"interpreter": True}],
    ids=str,
)
def test_the_log_has_the_instructions_that_the_boards_counter_saw(options):
    result = emulate_model(GESTURES, self_test=False, **options)
    calls = result.time_steps or 1
    for count, lines in zip(result.operators, result._profile, strict=True):
        # The counter leaves out what an empty function takes, which is 2 instructions.
        assert 0 < sum(line.runs for line in lines) - count.instructions <= 2 * calls
    assert result.cycles == sum(count.cycles for count in result.operators) > result.instructions
    assert abs(max(count.stack_bytes for count in result.operators) - result.stack_bytes) <= 64


def test_the_command_prints_cycles_unless_told_not_to():
    def emulate(*flags):
        return CliRunner().invoke(main, ["emulate", str(GESTURES), "--samples", "1", *flags]).stdout

    assert re.search(r"Cycles +[\d,]+ \(an estimate", emulate())
    found = json.loads(emulate("--json", "--no-cycles"))
    assert {found["cycles"], *(count["cycles"] for count in found["operators"])} == {None}


def test_a_model_that_needs_no_step_takes_no_cycles():
    content = model(op("RESHAPE", [tensor((1, 6))], [tensor((2, 3))], new_shape=[2, 3]))
    result = emulate_model(content, target="cortex-m55")
    assert (result.matches, result.cycles) == (True, 0)


def test_a_block_that_qemu_left_at_once_is_not_counted():
    def block(address):
        return [b"OP:", b" ---- %x 0" % (address & 0x3FF), trace(address)]

    def trace(address):
        return b"Trace 0: 0x7f00 [00000000/%08x/00000000/00000000] name" % address

    stopped = b"Stopped execution of TB chain before 0x7f00 [00000502] name"
    log = [*block(0x500), *block(0x502), stopped, trace(0x502), trace(0x502), *block(0x600)]
    first, second = (0x500,), (0x502,)
    assert [*runs_in(log, 0x500, 0x600)] == [
        {((), first): 1, (first, second): 1, (second, second): 1}
    ]


def test_a_log_that_takes_too_long_names_the_way_out(tmp_path):
    tools = built("cortex-m4", tmp_path)
    tools.timeout = 0.001
    with pytest.raises(ToolError, match=r"took over 0\.001 s.*--no-cycles"):
        list(tools.log(LOG_FLAGS))
