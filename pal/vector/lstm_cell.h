/* The integer LSTM's update of one row, a block of units at a time. */
#ifndef PAL_VECTOR_LSTM_CELL_H
#define PAL_VECTOR_LSTM_CELL_H

#include "vector/sigmoid.h"

#include "portable/lstm_cell.h"
#include "vector/finish.h"

/* saturate(scale(a * b) + offset) */
PAL_INLINE PalVS16 pal_v_scaled_product(PalVS16 a, PalVS16 b, const PalVScale *scale, PalV offset) {
  PalV products[2];
  pal_v_multiply_s16(a, b, products);
  return pal_v_pack(pal_v_wrap_add(pal_v_scale(products[0], scale), offset),
                    pal_v_wrap_add(pal_v_scale(products[1], scale), offset));
}

PAL_INLINE int pal_v_is_small_power_of_two(PalMultiplier m) {
  return m.significand == 1 << 30 && m.exponent < 0 && m.exponent > -30;
}

/* The same for such a multiplier, whose first rounding only moves the product 1 away from zero. */
PAL_INLINE PalVS16 pal_v_shifted_product(PalVS16 a, PalVS16 b, int32_t exponent) {
  PalV products[2];
  pal_v_multiply_s16(a, b, products);
  PAL_V_UNROLLED
  for (int32_t i = 0; i < 2; ++i) {
    const PalV nudged = products[i] + ((products[i] >> 31) | 1) + (1 << -exponent);
    products[i] = pal_v_shift_right(nudged, pal_v_splat(1 - exponent));
  }
  return pal_v_pack(products[0], products[1]);
}

PAL_INLINE PalVS16 pal_v_gate(const int16_t *a, const int16_t *b, int32_t at) {
  return pal_v_add_s16((PalVS16)pal_v_load(a + at), (PalVS16)pal_v_load(b + at));
}

/* Each stage is a short loop, so that the processor can overlap its blocks. The gates of `a` and
 * `b` are `stride` apart. */
PAL_INLINE void pal_v_lstm_units(const PalLstmCell *update, const int16_t *a, const int16_t *b,
                                 int32_t stride, int16_t *cell, uint8_t *hidden, int32_t units,
                                 int32_t hidden_bytes) {
  enum { INPUT, FORGET, CELL, OUTPUT };
  const PalLstmCell u = *update;
  const int32_t blocks = (units + PAL_V_BLOCK - 1) / PAL_V_BLOCK;
  PalVPlace places[PAL_V_PASS_BLOCKS][4];
  PalVS16 gates[PAL_V_PASS_BLOCKS][4];
  for (int32_t n = 0, at = 0; n < blocks; ++n, at += PAL_V_BLOCK) {
    PAL_V_UNROLLED
    for (int32_t gate = INPUT; gate <= OUTPUT; ++gate) {
      const PalVS16 sum = pal_v_gate(a, b, gate * stride + at);
      places[n][gate] = gate == CELL ? pal_v_tanh_place(sum, 0) : pal_v_sigmoid_place(sum);
    }
  }
  for (int32_t n = 0; n < blocks; ++n) {
    gates[n][INPUT] = pal_v_sigmoid_at(&places[n][INPUT]);
    gates[n][FORGET] = pal_v_sigmoid_at(&places[n][FORGET]);
    gates[n][CELL] = pal_v_tanh_at(&places[n][CELL]);
  }
  const PalVScale forget = pal_v_splat_scale(u.forget), input = pal_v_splat_scale(u.input);
  const int only_shifts =
      pal_v_is_small_power_of_two(u.forget) && pal_v_is_small_power_of_two(u.input);
  for (int32_t n = 0, at = 0; n < blocks; ++n, at += PAL_V_BLOCK) {
    const PalVS16 i = gates[n][INPUT], f = gates[n][FORGET], g = gates[n][CELL];
    PalVS16 c = (PalVS16)pal_v_load(cell + at);
    c = only_shifts ? pal_v_add_s16(pal_v_shifted_product(f, c, u.forget.exponent),
                                    pal_v_shifted_product(i, g, u.input.exponent))
                    : pal_v_add_s16(pal_v_scaled_product(f, c, &forget, pal_v_splat(0)),
                                    pal_v_scaled_product(i, g, &input, pal_v_splat(0)));
    c = pal_v_clamp_s16(c, pal_v_splat_s16(u.cell_min), pal_v_splat_s16(u.cell_max));
    pal_v_store_first(cell + at, (PalV)c, 2 * (units - at));
    places[n][CELL] = pal_v_tanh_place(c, u.cell_shift);
  }
  for (int32_t n = 0; n < blocks; ++n) {
    gates[n][OUTPUT] = pal_v_sigmoid_at(&places[n][OUTPUT]);
    gates[n][CELL] = pal_v_tanh_at(&places[n][CELL]);
  }
  const PalVScale output = pal_v_splat_scale(u.output);
  for (int32_t n = 0, at = 0; n < blocks; ++n, at += PAL_V_BLOCK) {
    const PalVS16 h = pal_v_scaled_product(gates[n][OUTPUT], gates[n][CELL], &output,
                                           pal_v_splat(u.hidden_zero_point));
    if (hidden_bytes == 1) {
      pal_v_store_first_s8(hidden + at, pal_v_narrow_s8(h), units - at);
    } else {
      pal_v_store_first(hidden + 2 * at, (PalV)h, 2 * (units - at));
    }
  }
}

PAL_V_NOINLINE void pal_v_lstm_cell(const PalLstmCell *update, const int16_t *a, const int16_t *b,
                                    int16_t *cell, void *hidden, int32_t units,
                                    int32_t hidden_bytes) {
  for (int32_t n = 0; n < units; n += PAL_V_PASS_ITEMS) {
    pal_v_lstm_units(update, a + n, b + n, units, cell + n, (uint8_t *)hidden + n * hidden_bytes,
                     pal_min(PAL_V_PASS_ITEMS, units - n), hidden_bytes);
  }
}

#undef PAL_LOOP_LSTM_CELL
#define PAL_LOOP_LSTM_CELL pal_v_lstm_cell

#endif
