/* The table sigmoid and tanh in 16-bit lanes. Both are odd about their value at 0, so they work on
 * magnitudes. */
#ifndef PAL_VECTOR_SIGMOID_H
#define PAL_VECTOR_SIGMOID_H

#include "portable/sigmoid.h"
#include "vector/types.h"

/* Of values at scale 2^-12. Index and fraction are the two halves of 3 * 2^7 * |value|. */
PAL_INLINE PalVS16 pal_v_sigmoid_q15(PalVS16 value) {
  const PalVU16 magnitude = pal_v_abs_s16(value), factor = (PalVU16)pal_v_splat_s16(3 << 7);
  const PalVEntries entries = pal_v_sigmoid_entries(pal_v_multiply_high_u16(magnitude, factor));
  const PalVU16 upper =
      pal_v_average_u16(entries.value, pal_v_multiply_high_u16(magnitude * factor, entries.step));
  const PalVU16 sign = (PalVU16)(value >> 15);
  return (PalVS16)(((upper ^ sign) - sign) & 0x7FFF);
}

/* Of an argument whose magnitude is 256 * index + fraction / 256, and whose sign is `value`'s. */
PAL_INLINE PalVS16 pal_v_tanh_at(PalVU16 index, PalVU16 fraction, PalVS16 value) {
  const PalVS16 inside = pal_v_clamp_s16((PalVS16)index, pal_v_splat_s16(0), pal_v_splat_s16(255));
  const PalVEntries entries = pal_v_sigmoid_entries((PalVU16)inside);
  const PalVS16 rise = pal_v_multiply_q15((PalVS16)(fraction >> 1), (PalVS16)entries.step);
  const PalVU16 sign = (PalVU16)(value >> 15);
  return (PalVS16)((((entries.value ^ 0x8000) + (PalVU16)rise) ^ sign) - sign);
}

/* pal_tanh_q15(pal_table_argument(value, shift)) */
PAL_INLINE PalVS16 pal_v_tanh_q15(PalVS16 value, int32_t shift) {
  if (shift >= 0 && shift <= 6) {
    const PalVU16 magnitude = pal_v_abs_s16(value), factor = (PalVU16)pal_v_splat_s16(768 << shift);
    return pal_v_tanh_at(pal_v_multiply_high_u16(magnitude, factor), magnitude * factor, value);
  }
  PalV parts[2], indices[2];
  pal_v_multiply_s16(value, pal_v_splat_s16(3), parts);
  PAL_V_UNROLLED
  for (int32_t i = 0; i < 2; ++i) {
    const PalV argument =
        shift > 0 ? (PalV)((PalVU32)parts[i] << shift) : (parts[i] + (1 << (-shift - 1))) >> -shift;
    const PalV magnitude = (argument ^ (argument >> 31)) - (argument >> 31);
    indices[i] = magnitude >> 8, parts[i] = magnitude & 255;
  }
  return pal_v_tanh_at((PalVU16)pal_v_pack(indices[0], indices[1]),
                       (PalVU16)pal_v_pack(parts[0], parts[1]) << 8, value);
}

PAL_V_NOINLINE void pal_v_sigmoid_s16(const int16_t *input, int16_t *output, int32_t count) {
  for (int32_t i = 0; i < count; i += PAL_V_BLOCK) {
    const PalVS16 result = pal_v_sigmoid_q15((PalVS16)pal_v_load_first(input + i, 2 * (count - i)));
    pal_v_store_first(output + i, (PalV)result, 2 * (count - i));
  }
}

PAL_V_NOINLINE void pal_v_tanh_s16(const int16_t *input, int16_t *output, int32_t count) {
  for (int32_t i = 0; i < count; i += PAL_V_BLOCK) {
    const PalVS16 result = pal_v_tanh_q15((PalVS16)pal_v_load_first(input + i, 2 * (count - i)), 0);
    pal_v_store_first(output + i, (PalV)result, 2 * (count - i));
  }
}

#undef PAL_LOOP_SIGMOID_S16
#undef PAL_LOOP_TANH_S16
#define PAL_LOOP_SIGMOID_S16 pal_v_sigmoid_s16
#define PAL_LOOP_TANH_S16 pal_v_tanh_s16

#endif
