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

PAL_INLINE PalVS16 pal_v_gate(const int16_t *a, const int16_t *b, int32_t at) {
  return pal_v_add_s16((PalVS16)pal_v_load(a + at), (PalVS16)pal_v_load(b + at));
}

/* Two passes, each with a short chain of dependent steps, so that blocks overlap in time. */
PAL_V_NOINLINE void pal_v_lstm_cell(const PalLstmCell *u, const int16_t *a, const int16_t *b,
                                    int16_t *cell, void *hidden, int32_t units,
                                    int32_t hidden_bytes) {
  const PalVScale forget = pal_v_splat_scale(u->forget), input = pal_v_splat_scale(u->input);
  const PalVS16 low = pal_v_splat_s16(u->cell_min), high = pal_v_splat_s16(u->cell_max);
  for (int32_t n = 0; n < units; n += PAL_V_BLOCK) {
    const PalVS16 i = pal_v_sigmoid_q15(pal_v_gate(a, b, n));
    const PalVS16 f = pal_v_sigmoid_q15(pal_v_gate(a, b, units + n));
    const PalVS16 g = pal_v_tanh_q15(pal_v_gate(a, b, 2 * units + n), 0);
    const PalVS16 old = (PalVS16)pal_v_load(cell + n);
    const PalVS16 c = pal_v_add_s16(pal_v_scaled_product(f, old, &forget, pal_v_splat(0)),
                                    pal_v_scaled_product(i, g, &input, pal_v_splat(0)));
    pal_v_store_first(cell + n, (PalV)pal_v_clamp_s16(c, low, high), 2 * (units - n));
  }
  const PalVScale output = pal_v_splat_scale(u->output);
  const PalV zero_point = pal_v_splat(u->hidden_zero_point);
  const int32_t shift = u->cell_shift;
  for (int32_t n = 0; n < units; n += PAL_V_BLOCK) {
    const PalVS16 o = pal_v_sigmoid_q15(pal_v_gate(a, b, 3 * units + n));
    const PalVS16 squashed = pal_v_tanh_q15((PalVS16)pal_v_load(cell + n), shift);
    const PalVS16 h = pal_v_scaled_product(o, squashed, &output, zero_point);
    if (hidden_bytes == 1) {
      pal_v_store_first_s8((int8_t *)hidden + n, pal_v_narrow_s8(h), units - n);
    } else {
      pal_v_store_first((int16_t *)hidden + n, (PalV)h, 2 * (units - n));
    }
  }
}

#undef PAL_LOOP_LSTM_CELL
#define PAL_LOOP_LSTM_CELL pal_v_lstm_cell

#endif
