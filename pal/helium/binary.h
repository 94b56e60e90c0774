/* Quantized sums and products, eight items at once. */
#ifndef PAL_HELIUM_BINARY_H
#define PAL_HELIUM_BINARY_H

#include "helium/finish.h"
#include "portable/binary.h"

/* Items less their zero point. */
PAL_INLINE PalEight pal_helium_centred(const void *items, int32_t at, int32_t item_bytes,
                                       int32_t zero_point) {
  const int16x8_t x = pal_helium_load((const uint8_t *)items + at * item_bytes, item_bytes);
  const PalEight wide = {vsubq_n_s32(vmovlbq_s16(x), zero_point),
                         vsubq_n_s32(vmovltq_s16(x), zero_point)};
  return wide;
}

PAL_INLINE void pal_helium_requantize(PalEight values, PalRequantization to, void *output,
                                      int32_t at, int32_t count, int32_t item_bytes) {
  const int is_down = to.multiplier.exponent < 0 && (item_bytes == 1 || to.zero_point == 0);
  const PalHeliumFinish f = {is_down ? PAL_HELIUM_DOWN : PAL_HELIUM_ANY, 8 * item_bytes,
                             to.zero_point, to.low, to.high};
  pal_helium_store((uint8_t *)output + at * item_bytes, f.bits,
                   PAL_KNOWN(count % 8 == 0) ? 8 : count - at,
                   pal_helium_finished(f, values, pal_same_multipliers(to.multiplier)));
}

PAL_INLINE int32x4_t pal_helium_sum(int32x4_t a, int32x4_t b, const PalAddParams *p,
                                    int32_t shift) {
  const PalMultiplier m = p->b_multiplier;
  int32x4_t fine = vmulq_n_s32(b, 1 << shift);
  fine = m.exponent == 0 ? vqrdmulhq_n_s32(fine, m.significand)
                         : pal_helium_scale(fine, vdupq_n_s32(m.significand),
                                            vdupq_n_s32(m.exponent), PAL_HELIUM_DOWN, 0);
  return vmlaq_n_s32(vmulq_n_s32(fine, p->b_sign), a, p->a_sign * (1 << (shift - 1)));
}

PAL_INLINE void pal_helium_add(const void *a, const void *b, void *output, int32_t count,
                               const PalAddParams *params, int32_t item_bytes) {
  const PalAddParams p = *params;
  const int32_t shift = item_bytes == 1 ? PAL_ADD_SHIFT_S8 : PAL_ADD_SHIFT_S16;
  for (int32_t i = 0; i < count; i += 8) {
    const PalEight x = pal_helium_centred(a, i, item_bytes, p.a_zero_point);
    const PalEight y = pal_helium_centred(b, i, item_bytes, p.b_zero_point);
    const PalEight sums = {pal_helium_sum(x.even, y.even, &p, shift),
                           pal_helium_sum(x.odd, y.odd, &p, shift)};
    pal_helium_requantize(sums, p.output, output, i, count, item_bytes);
  }
}

PAL_INLINE void pal_helium_mul(const void *a, const void *b, void *output, int32_t count,
                               const PalProductParams *params, int32_t item_bytes) {
  const PalProductParams p = *params;
  for (int32_t i = 0; i < count; i += 8) {
    const PalEight x = pal_helium_centred(a, i, item_bytes, p.a_zero_point);
    const PalEight y = pal_helium_centred(b, i, item_bytes, p.b_zero_point);
    const PalEight products = {vmulq_s32(x.even, y.even), vmulq_s32(x.odd, y.odd)};
    pal_helium_requantize(products, p.output, output, i, count, item_bytes);
  }
}

#undef PAL_LOOP_ADD_S8
#undef PAL_LOOP_ADD_S16
#undef PAL_LOOP_MUL_S8
#undef PAL_LOOP_MUL_S16
#define PAL_LOOP_ADD_S8(a, b, output, count, p) pal_helium_add(a, b, output, count, p, 1)
#define PAL_LOOP_ADD_S16(a, b, output, count, p) pal_helium_add(a, b, output, count, p, 2)
#define PAL_LOOP_MUL_S8(a, b, output, count, p) pal_helium_mul(a, b, output, count, p, 1)
#define PAL_LOOP_MUL_S16(a, b, output, count, p) pal_helium_mul(a, b, output, count, p, 2)

#endif
