#include "gru_walk.h"
#include "portable/sigmoid.h"

/* One short loop in 32 bits for each stage, so that each vectorises. */

PAL_INLINE int32_t pal_gru_product(int32_t a, int32_t b) { return (a * b + (1 << 14)) >> 15; }

/* From Q0.15 to the activation type. */
static inline void pal_gru_requantize(const PalGruCell *cell, const int16_t *restrict values,
                                      void *restrict output, int32_t count, int32_t item_bytes) {
  const int16_t factor = (int16_t)cell->factor;
  const int32_t shift = cell->shift, half = 1 << (shift - 1), zero = cell->zero_point;
  if (item_bytes == 1) {
    for (int32_t n = 0; n < count; ++n) {
      const int32_t raw = ((values[n] * factor + half) >> shift) + zero;
      ((int8_t *)output)[n] = (int8_t)pal_clamp(raw, -128, 127);
    }
    return;
  }
  for (int32_t n = 0; n < count; ++n)
    ((int16_t *)output)[n] =
        (int16_t)pal_saturate_s16(((values[n] * factor + half) >> shift) + zero);
}

static inline void pal_gru_join(int16_t *restrict a, const int16_t *restrict b, int32_t count) {
  for (int32_t n = 0; n < count; ++n) a[n] = (int16_t)pal_saturate_s16(a[n] + b[n]);
}

static inline void pal_gru_apply_gate(const int16_t *restrict gate, const int16_t *values,
                                      int16_t *output, int32_t count) {
  for (int32_t n = 0; n < count; ++n) output[n] = (int16_t)pal_gru_product(gate[n], values[n]);
}

static inline void pal_gru_blend(const int16_t *restrict update, const int16_t *restrict candidate,
                                 int16_t *restrict state, int32_t count) {
  for (int32_t n = 0; n < count; ++n)
    state[n] = (int16_t)(candidate[n] + pal_gru_product(update[n], state[n] - candidate[n]));
}

static inline void pal_gru_begin(const void *context, const PalGruRow *row) {
  pal_gru_requantize(context, row->state, row->hidden, row->units, row->item_bytes);
}

static inline void pal_gru_open(const void *context, const PalGruRow *row) {
  const int32_t units = row->units;
  int16_t *gates = row->input_half, *spare = row->recurrent_half;
  pal_gru_join(gates, spare, 2 * units);
  if (row->trace) memcpy(row->trace, gates, 2 * (size_t)units * sizeof(int16_t));
  PAL_LOOP_SIGMOID_S16(gates, gates, 2 * units);
  if (!row->reset_hidden) return;
  pal_gru_apply_gate(gates + units, row->state, spare, units);
  pal_gru_requantize(context, spare, row->reset_hidden, units, row->item_bytes);
}

static inline void pal_gru_attend(const PalGruCell *cell, const PalGruRow *row) {
  const int32_t raw =
      row->item_bytes == 1 ? *(const int8_t *)row->attention : *(const int16_t *)row->attention;
  const int32_t attention = pal_scale(raw - cell->attention_zero_point, cell->attention);
  const int32_t kept = 32768 - pal_clamp(attention, 0, 32768), units = row->units;
  int16_t *update = row->input_half;
  for (int32_t n = 0; n < units; ++n) update[n] = (int16_t)pal_gru_product(update[n], kept);
}

static inline void pal_gru_close(const void *context, const PalGruRow *row) {
  const int32_t units = row->units;
  const size_t vector_bytes = (size_t)units * sizeof(int16_t);
  int16_t *gates = row->input_half, *candidate = gates + 2 * units, *trace = row->trace;
  int16_t *recurrent = (int16_t *)row->recurrent_half + 2 * units;
  if (!row->reset_hidden) pal_gru_apply_gate(gates + units, recurrent, recurrent, units);
  pal_gru_join(candidate, recurrent, units);
  if (trace) memcpy(trace + 2 * units, candidate, vector_bytes);
  PAL_LOOP_TANH_S16(candidate, candidate, units);
  if (trace) memcpy(trace + 3 * units, gates, 3 * vector_bytes);
  if (row->attention) pal_gru_attend(context, row);
  pal_gru_blend(gates, candidate, row->state, units);
  if (trace) memcpy(trace + 6 * units, row->state, vector_bytes);
  pal_gru_begin(context, row);
}

PAL_KERNEL pal_gru_s8(const PalMemory *memory, const PalGruParams *p) {
  pal_gru_walk(memory, &p->layer, 1, PAL_LOOP_MATRIX_S8, pal_gru_begin, pal_gru_open, pal_gru_close,
               &p->update);
  return PAL_OK;
}

PAL_KERNEL pal_gru_s16(const PalMemory *memory, const PalGruParams *p) {
  pal_gru_walk(memory, &p->layer, 2, PAL_LOOP_MATRIX_S16, pal_gru_begin, pal_gru_open,
               pal_gru_close, &p->update);
  return PAL_OK;
}
