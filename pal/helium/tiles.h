/* Eight sums of products at a time: of one row and eight channels, or two rows and four.
 *
 * VMLADAVA adds into an even register, so these take all eight of them. The odd ones hold the rows
 * (r1, r5), the weights (r7), the sums (r3) and the counts of tiles (r9) and of steps (r11).
 * A tile's weights are its int32 biases, then [step][channel][a vector's worth of depth]. */
#ifndef PAL_HELIUM_TILES_H
#define PAL_HELIUM_TILES_H

#include "cortex_m/assembly.h"
#include "scalar/compiler.h"

/* Writes sums [tile][row][channel]. With one row, `second` is unused. */
#define PAL_TILES(name, code)                                                    \
  PAL_ASSEMBLY name(PAL_UNUSED const void *first, PAL_UNUSED const void *second, \
                    PAL_UNUSED const int8_t *weights, PAL_UNUSED int32_t *sums,  \
                    PAL_UNUSED int32_t tiles, PAL_UNUSED int32_t steps) {        \
    __asm__(code);                                                               \
  }

// clang-format off
#define PAL_SUMS "r0, r2, r4, r6, r8, r10, r12, lr"
#define PAL_BIASES_1 "ldm r7!, {" PAL_SUMS "}\n"
#define PAL_BIASES_2 "ldm r7, {r0, r2, r4, r6}\n ldm r7!, {r8, r10, r12, lr}\n"
#define PAL_NEXT_TILE "stm r3!, {" PAL_SUMS "}\n subs r9, r9, #1\n bne 1b\n"

#define PAL_WEIGHTS_s8(w) "vldrb.u8 " w ", [r7], #16\n"
#define PAL_WEIGHTS_s16(w) "vldrb.s16 " w ", [r7], #8\n"
#define PAL_INPUTS_s8 "vldrb.u8 "
#define PAL_INPUTS_s16 "vldrh.u16 "

/* One vector of depth, from the rows in `a` and `b`. The weights pass through `w`. */
#define PAL_STEP_1(type, a, b, w) \
  ".irp sum, " PAL_SUMS "\n" PAL_WEIGHTS_##type(w) "vmladava." #type " \\sum, " w ", " a "\n.endr\n"
#define PAL_PAIR(type, a, b, w, sum_a, sum_b) \
  PAL_WEIGHTS_##type(w) \
  "vmladava." #type " " sum_a ", " w ", " a "\n vmladava." #type " " sum_b ", " w ", " b "\n"
#define PAL_STEP_2(type, a, b, w) \
  PAL_PAIR(type, a, b, w, "r0", "r8") PAL_PAIR(type, a, b, w, "r2", "r10") \
  PAL_PAIR(type, a, b, w, "r4", "r12") PAL_PAIR(type, a, b, w, "r6", "lr")

/* For any depth: one step and two steps as the count's low bits say, then four at a time. */
#define PAL_LOADED_STEPS(times, rows, type) \
  ".rept " #times "\n" \
  PAL_INPUTS_##type "q0, [r1], #16\n" \
  ".if " #rows " == 2\n" PAL_INPUTS_##type "q1, [r5], #16\n.endif\n" \
  PAL_STEP_##rows(type, "q0", "q1", "q2") \
  ".endr\n"
#define PAL_LOOPED_TILES(rows, type) PAL_TILES(pal_tiles_##rows##_##type, \
  "push {r0, r1, r4-r11, lr}\n mov r7, r2\n ldr r9, [sp, #44]\n" \
  "1: ldrd r1, r5, [sp]\n ldr r11, [sp, #48]\n" PAL_BIASES_##rows \
  "lsrs r11, r11, #1\n bcc 2f\n" PAL_LOADED_STEPS(1, rows, type) \
  "2: lsrs r11, r11, #1\n bcc 3f\n" PAL_LOADED_STEPS(2, rows, type) \
  "3: beq 5f\n" \
  "4:\n" PAL_LOADED_STEPS(4, rows, type) "subs r11, r11, #1\n bne 4b\n" \
  "5:\n" PAL_NEXT_TILE \
  "pop {r0, r1, r4-r11, pc}\n")

/* For a short int8 row there is no loop over the depth, and as much of it as fits stays in q0 to
 * q6. The pointers are moved up, since an offset only reaches 127. */
#define PAL_FETCH_1(a, b) "vldrb.u8 " a ", [r1, #16 * \\n - 64]\n"
#define PAL_FETCH_2(a, b) PAL_FETCH_1(a, b) "vldrb.u8 " b ", [r5, #16 * \\n - 64]\n"
#define PAL_EACH(list, steps, code) ".irp n, " list "\n.if \\n < " #steps "\n" code ".endif\n.endr\n"
#define PAL_HOLD_1(steps) PAL_EACH("0, 1, 2, 3, 4, 5, 6", steps, PAL_FETCH_1("q\\n", ""))
#define PAL_HOLD_2(steps) \
  PAL_EACH("0", steps, PAL_FETCH_2("q0", "q1")) PAL_EACH("1", steps, PAL_FETCH_2("q2", "q3")) \
  PAL_EACH("2", steps, PAL_FETCH_2("q4", "q5"))
#define PAL_DEPTH_1(steps) \
  PAL_EACH("0, 1, 2, 3, 4, 5", steps, PAL_STEP_1(s8, "q\\n", "", "q7")) \
  PAL_EACH("6, 7, 8", steps, \
           ".if " #steps " > 7\n" PAL_FETCH_1("q6", "") ".endif\n" PAL_STEP_1(s8, "q6", "", "q7"))
#define PAL_DEPTH_2(steps) \
  PAL_STEP_2(s8, "q0", "q1", "q7") PAL_EACH("1", steps, PAL_STEP_2(s8, "q2", "q3", "q7")) \
  PAL_EACH("2, 3, 4, 5, 6, 7, 8", steps, \
           ".if " #steps " > 3\n" PAL_FETCH_2("q4", "q5") ".endif\n" \
           PAL_STEP_2(s8, "q4", "q5", "q7"))
#define PAL_UNROLLED_TILES(rows, steps) PAL_TILES(pal_tiles_##rows##_by_##steps, \
  "push {r4-r11, lr}\n ldr r9, [sp, #36]\n vpush {d8-d15}\n" \
  "mov r7, r2\n add r5, r1, #64\n add r1, r0, #64\n" PAL_HOLD_##rows(steps) \
  "1:\n" PAL_BIASES_##rows PAL_DEPTH_##rows(steps) PAL_NEXT_TILE \
  "vpop {d8-d15}\n pop {r4-r11, pc}\n")

#define PAL_SHORT_DEPTHS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9)
#define PAL_BOTH_UNROLLED(steps) PAL_UNROLLED_TILES(1, steps) PAL_UNROLLED_TILES(2, steps)
PAL_SHORT_DEPTHS(PAL_BOTH_UNROLLED)
PAL_LOOPED_TILES(1, s8)
PAL_LOOPED_TILES(2, s8)
PAL_LOOPED_TILES(1, s16)
PAL_LOOPED_TILES(2, s16)
// clang-format on

typedef void PalTiles(const void *first, const void *second, const int8_t *weights, int32_t *sums,
                      int32_t tiles, int32_t steps);

/* An unrolled routine is only chosen, and so only linked, for a depth that the compiler knows. */
PAL_INLINE PalTiles *pal_helium_tiles(int32_t rows, int32_t steps, int32_t item_bytes) {
  if (item_bytes == 2) return rows == 1 ? pal_tiles_1_s16 : pal_tiles_2_s16;
#define PAL_IF_KNOWN(n) \
  if (PAL_KNOWN(steps == n)) return rows == 1 ? pal_tiles_1_by_##n : pal_tiles_2_by_##n;
  PAL_SHORT_DEPTHS(PAL_IF_KNOWN)
  (void)steps;
  return rows == 1 ? pal_tiles_1_s8 : pal_tiles_2_s8;
}

#endif
