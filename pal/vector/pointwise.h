/* Quantized sums, products and tables. Whole vectors go here, and the rest to the portable loops.
 */
#ifndef PAL_VECTOR_POINTWISE_H
#define PAL_VECTOR_POINTWISE_H

#include "portable/binary.h"
#include "portable/lookup.h"
#include "vector/finish.h"

typedef struct {
  int32_t finish;
  PalVFactor factors[2];
  PalVBounds bounds;
} PalVRequantization;

PAL_INLINE int pal_v_is_rectified(PalRequantization to) {
  return to.low >= to.zero_point && to.multiplier.exponent < 0;
}

PAL_INLINE PalVRequantization pal_v_requantization(int32_t finish, PalRequantization to) {
  PalVFactor factor = {pal_v_splat_scale(to.multiplier)};
  PalVBounds bounds = {pal_v_splat(to.zero_point), (PalV)pal_v_splat_s16(to.low),
                       (PalV)pal_v_splat_s16(to.high)};
  if (finish == PAL_V_TO_RECTIFIED_S8) {
    const int32_t right = -to.multiplier.exponent;
    const PalVU64 term = (PalVU64){0} + ((UINT64_C(1) << (30 + right)) + (1u << 30));
    const PalVAffine affine = {pal_v_splat(to.multiplier.significand), pal_v_splat(right - 1), term,
                               term};
    factor.affine = affine;
    bounds.zero_point = (PalV)pal_v_splat_s16(to.zero_point);
  }
  const PalVRequantization vectors = {finish, {factor, factor}, bounds};
  return vectors;
}

/* Items `at` and on, less their zero point. */
PAL_INLINE PalVU32 pal_v_load_centred(const void *items, int32_t at, int32_t item_bytes,
                                      int32_t zero_point) {
  const uint8_t *from = (const uint8_t *)items + at * item_bytes;
  const PalV values = item_bytes == 1 ? pal_v_extend_s8(from) : pal_v_extend_s16(from);
  return (PalVU32)values - (uint32_t)zero_point;
}

PAL_INLINE void pal_v_store_requantized(const PalV values[2], const PalVRequantization *to,
                                        void *items, int32_t at, int32_t item_bytes) {
  pal_v_finish_block(to->finish, values, to->factors, &to->bounds,
                     (uint8_t *)items + at * item_bytes, PAL_V_BLOCK);
}

/* These two return how many items they did. */
PAL_INLINE int32_t pal_v_add_blocks(const void *a, const void *b, void *output, int32_t count,
                                    const PalAddParams *p, int32_t finish) {
  const int32_t item_bytes = pal_v_output_bytes(finish);
  const int32_t shift = item_bytes == 1 ? PAL_ADD_SHIFT_S8 : PAL_ADD_SHIFT_S16;
  const int32_t a_zero = p->a_zero_point, b_zero = p->b_zero_point;
  const uint32_t a_weight = (uint32_t)p->a_sign << (shift - 1), b_sign = (uint32_t)p->b_sign;
  const PalVScale b_scale = pal_v_splat_scale(p->b_multiplier);
  const PalVRequantization to = pal_v_requantization(finish, p->output);
  int32_t done = 0;
  for (; done + PAL_V_BLOCK <= count; done += PAL_V_BLOCK) {
    PalV sums[2];
    PAL_V_UNROLLED
    for (int32_t i = 0; i < 2; ++i) {
      const int32_t at = done + i * PAL_V_LANES;
      const PalV fine =
          pal_v_scale((PalV)(pal_v_load_centred(b, at, item_bytes, b_zero) << shift), &b_scale);
      sums[i] =
          (PalV)(pal_v_load_centred(a, at, item_bytes, a_zero) * a_weight + (PalVU32)fine * b_sign);
    }
    pal_v_store_requantized(sums, &to, output, done, item_bytes);
  }
  return done;
}

PAL_INLINE int32_t pal_v_mul_blocks(const void *a, const void *b, void *output, int32_t count,
                                    const PalProductParams *p, int32_t finish) {
  const int32_t item_bytes = pal_v_output_bytes(finish);
  const int32_t a_zero = p->a_zero_point, b_zero = p->b_zero_point;
  const PalVRequantization to = pal_v_requantization(finish, p->output);
  int32_t done = 0;
  for (; done + PAL_V_BLOCK <= count; done += PAL_V_BLOCK) {
    PalV products[2];
    PAL_V_UNROLLED
    for (int32_t i = 0; i < 2; ++i) {
      const int32_t at = done + i * PAL_V_LANES;
      products[i] = (PalV)(pal_v_load_centred(a, at, item_bytes, a_zero) *
                           pal_v_load_centred(b, at, item_bytes, b_zero));
    }
    pal_v_store_requantized(products, &to, output, done, item_bytes);
  }
  return done;
}

#define PAL_V_BINARY_LOOP(name, suffix, T, Params)                                        \
  PAL_V_NOINLINE void pal_v_##name##_##suffix##_run(const T *a, const T *b, T *output,    \
                                                    int32_t count, const Params *p) {     \
    const int32_t done =                                                                  \
        sizeof(T) == 2 ? pal_v_##name##_blocks(a, b, output, count, p, PAL_V_TO_S16)      \
        : pal_v_is_rectified(p->output)                                                   \
            ? pal_v_##name##_blocks(a, b, output, count, p, PAL_V_TO_RECTIFIED_S8)        \
            : pal_v_##name##_blocks(a, b, output, count, p, PAL_V_TO_S8);                 \
    pal_portable_##name##_##suffix(a + done, b + done, output + done,                     \
                                   (int32_t)((uint32_t)(count - done) % PAL_V_BLOCK), p); \
  }
PAL_V_BINARY_LOOP(add, s8, int8_t, PalAddParams)
PAL_V_BINARY_LOOP(add, s16, int16_t, PalAddParams)
PAL_V_BINARY_LOOP(mul, s8, int8_t, PalProductParams)
PAL_V_BINARY_LOOP(mul, s16, int16_t, PalProductParams)

PAL_V_NOINLINE void pal_v_lookup_u8(const uint8_t *input, uint8_t *output, int32_t count,
                                    const uint8_t *table) {
  int32_t done = 0;
  for (; done + PAL_V_BYTES <= count; done += PAL_V_BYTES) {
    pal_v_store(output + done, pal_v_look_up(table, pal_v_load(input + done)));
  }
  pal_portable_lookup_u8(input + done, output + done, count - done, table);
}

#undef PAL_LOOP_ADD_S8
#undef PAL_LOOP_ADD_S16
#undef PAL_LOOP_MUL_S8
#undef PAL_LOOP_MUL_S16
#undef PAL_LOOP_LOOKUP_U8
#define PAL_LOOP_ADD_S8 pal_v_add_s8_run
#define PAL_LOOP_ADD_S16 pal_v_add_s16_run
#define PAL_LOOP_MUL_S8 pal_v_mul_s8_run
#define PAL_LOOP_MUL_S16 pal_v_mul_s16_run
#define PAL_LOOP_LOOKUP_U8 pal_v_lookup_u8

#endif
