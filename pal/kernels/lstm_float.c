#include "kernels/lstm_float.h"

#include "grid_snap.h"
#include "lstm_walk.h"
#include "portable/sigmoid_float.h"

static inline void pal_lstm_snap_gates(const PalLstmFloatCell *update, float *gates,
                                       int32_t units) {
  for (int32_t gate = 0; gate < 4; ++gate)
    pal_snap_to_grid(&update->gates[gate], gates + gate * units, units);
}

/* One short loop for each stage, so that each vectorises. */
static inline void pal_lstm_update_f32(const void *context, const PalLstmRow *row) {
  const PalLstmFloatCell *update = context;
  const int32_t units = row->units;
  const size_t vector_bytes = (size_t)units * sizeof(float);
  const float limit = update->cell_limit;
  float *before = row->input_half, *after = row->recurrent_half;
  float *cell = row->cell, *hidden = row->hidden, *trace = row->trace;
  float *i = after, *f = after + units, *g = after + 2 * units, *o = after + 3 * units;

  pal_lstm_snap_gates(update, before, units);
  pal_lstm_snap_gates(update, after, units);
  for (int32_t n = 0; n < 4 * units; ++n) before[n] += after[n];
  pal_lstm_snap_gates(update, before, units);
  PAL_LOOP_SIGMOID_F32(before, i, 2 * units);
  PAL_LOOP_TANH_F32(before + 2 * units, g, units);
  PAL_LOOP_SIGMOID_F32(before + 3 * units, o, units);
  for (int32_t n = 0; n < units; ++n)
    cell[n] = pal_clamp_f32(f[n] * cell[n] + i[n] * g[n], -limit, limit);
  pal_snap_to_grid(&update->cell, cell, units);
  PAL_LOOP_TANH_F32(cell, hidden, units);
  for (int32_t n = 0; n < units; ++n) hidden[n] *= o[n];
  pal_snap_to_grid(&update->hidden, hidden, units);
  if (trace) {
    memcpy(trace, before, 4 * vector_bytes);
    memcpy(trace + 4 * units, after, 4 * vector_bytes);
    memcpy(trace + 8 * units, cell, vector_bytes);
    memcpy(trace + 9 * units, hidden, vector_bytes);
  }
}

PAL_KERNEL pal_lstm_f32(const PalMemory *memory, const PalLstmFloatParams *p) {
  const PalLstmWidths bytes = {4, 4, 4};
  pal_lstm_walk(memory, &p->layer, bytes, PAL_LOOP_MATRIX_F32, pal_lstm_update_f32, &p->update);
  return PAL_OK;
}
