/* A core's peak rate: a platform's dot-product steps on registers alone. PLATFORM names its header.
 */
#include PLATFORM

#define SUMS 12

#ifdef __x86_64__
#define FORGET(value) __asm__ volatile("" : "+v"(value))
#else
#define FORGET(value) __asm__ volatile("" : "+w"(value))
#endif

/* Returns how many multiply-accumulates it did. */
PAL_INLINE int64_t repeat(int32_t layout, int64_t rounds) {
  PalVSum sums[SUMS];
  PalV x = pal_v_splat(0);
  memset(sums, 0, sizeof sums);
  for (int64_t round = 0; round < rounds; ++round) {
    PAL_V_UNROLLED
    for (int32_t i = 0; i < SUMS; ++i) {
      FORGET(x);
      pal_v_dot(layout, &sums[i], x, x);
    }
  }
  PAL_V_UNROLLED
  for (int32_t i = 0; i < SUMS; ++i) {
    if (layout == PAL_V_FLOATS) {
      FORGET(sums[i].reals);
    } else {
      FORGET(sums[i].integers);
    }
  }
  return rounds * SUMS * PAL_V_BYTES / pal_v_staged_bytes(layout);
}

int64_t peak_quads(int64_t rounds) { return repeat(PAL_V_QUADS, rounds); }

int64_t peak_pairs(int64_t rounds) { return repeat(PAL_V_PAIRS, rounds); }

int64_t peak_floats(int64_t rounds) { return repeat(PAL_V_FLOATS, rounds); }
