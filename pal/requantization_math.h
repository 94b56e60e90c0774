/* Rounding that the pointwise and reducing kernels share. */
#ifndef PAL_REQUANTIZATION_MATH_H
#define PAL_REQUANTIZATION_MATH_H

#include "fixed_point.h"
#include "kernels/requantization.h"

PAL_INLINE int32_t pal_offset_and_clamp(int32_t scaled, PalRequantization to) {
  return pal_clamp(pal_wrap_add(scaled, to.zero_point), to.low, to.high);
}

PAL_INLINE int32_t pal_requantized(int32_t value, PalRequantization to) {
  return pal_offset_and_clamp(pal_scale(value, to.multiplier), to);
}

/* pal_scale for an exponent that is not positive. */
PAL_INLINE int32_t pal_scale_down(int32_t value, PalMultiplier m) {
  return pal_round_shift(pal_multiply_high(value, m.significand), -m.exponent);
}

#endif
