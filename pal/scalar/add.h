/* Sums of int8 tensors, whose 29 bits suit the bounded requantization. */
#ifndef PAL_SCALAR_ADD_H
#define PAL_SCALAR_ADD_H

#include "portable/binary.h"
#include "scalar/finish.h"

PAL_INLINE void pal_scalar_add_s8(const int8_t *a, const int8_t *b, int8_t *output, int32_t count,
                                  const PalAddParams *p) {
  const PalMultiplier m = p->b_multiplier;
  const PalRequantization to = p->output;
  if (m.significand < 1 << 30 || to.multiplier.significand < 1 << 30) {
    pal_portable_add_s8(a, b, output, count, p);
    return;
  }
  const int32_t a_zero = p->a_zero_point, b_zero = p->b_zero_point, b_sign = p->b_sign;
  const int32_t a_weight = p->a_sign * (1 << (PAL_ADD_SHIFT_S8 - 1));
  const uint32_t doubled = 2 * (uint32_t)m.significand;
  PAL_UNROLL(2)
  for (int32_t i = 0; i < count; ++i) {
    const int32_t wide = (b[i] - b_zero) * (1 << PAL_ADD_SHIFT_S8);
    const int32_t fine = m.exponent == 0
                             ? PAL_HALVES(wide, doubled, 0, 0)
                             : (PAL_HALVES(wide, doubled, wide >> 31, ~m.exponent) + 1) >> 1;
    const int32_t sum = (a[i] - a_zero) * a_weight + fine * b_sign;
    output[i] = (int8_t)pal_scale_bounded(sum, to.multiplier, to.zero_point, to.low, to.high);
  }
}

#undef PAL_LOOP_ADD_S8
#define PAL_LOOP_ADD_S8 pal_scalar_add_s8

#endif
