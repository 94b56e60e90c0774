#include "kernels/lstm_general_float.h"

#include "grid_snap.h"
#include "hybrid.h"
#include "lstm_rows.h"
#include "portable/matrix.h"
#include "portable/sigmoid_float.h"

static inline void pal_lstm_normalize_f32(float *gate, int32_t count, const float *weights,
                                          const float *bias) {
  float sum = 0.0f, squares = 0.0f;
  for (int32_t n = 0; n < count; ++n) sum += gate[n];
  const float mean = sum / (float)count;
  for (int32_t n = 0; n < count; ++n) squares += (gate[n] - mean) * (gate[n] - mean);
  const float inverse = 1.0f / sqrtf(squares / (float)count + 1e-8f);
  for (int32_t n = 0; n < count; ++n) gate[n] = (gate[n] - mean) * inverse * weights[n] + bias[n];
}

static inline void pal_lstm_activate_f32(const PalLstmFloatSteps *p, const float *input,
                                         float *output) {
  if (p->is_tanh) {
    PAL_LOOP_TANH_F32(input, output, p->layer.cells);
    return;
  }
  for (int32_t n = 0; n < p->layer.cells; ++n)
    output[n] = pal_clamp_f32(input[n], p->activation_min, p->activation_max);
}

/* Fills in one gate of the record, before and after its activation. */
static inline void pal_lstm_general_gate_f32(const PalMemory *memory, const PalLstmFloatSteps *p,
                                             const PalLstmGeneralRow *row, int32_t gate) {
  const int32_t cells = p->layer.cells, first = (gate - p->layer.first_gate) * cells;
  const PalLstmGateVectors *vectors = &p->vectors[gate];
  const float *a = (const float *)pal_in(memory, p->layer.input_half) + first;
  const float *b = (const float *)pal_in(memory, p->layer.recurrent_half) + first;
  const float *peephole = pal_optional(memory, vectors->peephole), *cell = row->cell;
  float *before = (float *)row->record + gate * row->stride, *after = before + 4 * row->stride;
  for (int32_t n = 0; n < cells; ++n) before[n] = a[n] + b[n];
  for (int32_t n = 0; peephole && n < cells; ++n) before[n] += peephole[n] * cell[n];
  if (vectors->norm_weights != PAL_ABSENT) {
    pal_lstm_normalize_f32(before, cells, pal_in(memory, vectors->norm_weights),
                           pal_in(memory, vectors->norm_bias));
  }
  pal_snap_to_grid(&p->update.gates[gate], before, cells);
  if (gate == 2) {
    pal_lstm_activate_f32(p, before, after);
  } else {
    PAL_LOOP_SIGMOID_F32(before, after, cells);
  }
}

/* From the two halves to the new cell, and to what the projection or the hidden state takes. */
static inline void pal_lstm_general_update_f32(const PalMemory *memory, const PalLstmFloatSteps *p,
                                               const PalLstmGeneralRow *row) {
  const PalLstmGeneralLayer *layer = &p->layer;
  const int32_t cells = layer->cells, stride = row->stride;
  const float limit = p->update.cell_limit;
  float *record = row->record, *cell = row->cell;
  float *i = record + 4 * stride, *f = i + stride, *g = f + stride, *o = g + stride;
  float *result =
      layer->unprojected == PAL_ABSENT ? row->hidden : pal_out(memory, layer->unprojected);
  for (int32_t gate = layer->first_gate; gate < 3; ++gate)
    pal_lstm_general_gate_f32(memory, p, row, gate);
  for (int32_t n = 0; layer->first_gate && n < cells; ++n) {
    record[n] = -record[stride + n];
    i[n] = 1.0f - f[n];
  }
  for (int32_t n = 0; n < cells; ++n)
    cell[n] = pal_clamp_f32(f[n] * cell[n] + i[n] * g[n], -limit, limit);
  pal_snap_to_grid(&p->update.cell, cell, cells);
  /* Its peephole sees the new cell. */
  pal_lstm_general_gate_f32(memory, p, row, 3);
  pal_lstm_activate_f32(p, cell, result);
  for (int32_t n = 0; n < cells; ++n) result[n] *= o[n];
}

static inline void pal_lstm_general_finish_f32(const PalLstmFloatSteps *p,
                                               const PalLstmGeneralRow *row) {
  const int32_t width = p->layer.size.state_dimension;
  float *record = row->record;
  pal_snap_to_grid(&p->update.hidden, row->hidden, width);
  if (!p->layer.is_traced) return;
  memcpy(record + 8 * row->stride, row->cell, (size_t)p->layer.cells * sizeof(float));
  memcpy(record + 9 * row->stride, row->hidden, (size_t)width * sizeof(float));
}

static inline void pal_lstm_product_f32(const PalMemory *memory, const PalMatrix *m,
                                        const void *input, void *output) {
  const PalRows rows = {input, output, 1, m->depth, m->channels};
  PAL_LOOP_MATRIX_F32(memory, m, &rows);
}

static inline void pal_lstm_general_step_f32(const PalMemory *memory, const void *params,
                                             const PalLstmGeneralRow *row) {
  const PalLstmGeneralFloatParams *p = params;
  const PalLstmGeneralLayer *layer = &p->steps.layer;
  pal_lstm_product_f32(memory, &p->from_input, row->input, pal_out(memory, layer->input_half));
  pal_lstm_product_f32(memory, &p->from_hidden, row->hidden,
                       pal_out(memory, layer->recurrent_half));
  pal_lstm_general_update_f32(memory, &p->steps, row);
  if (layer->unprojected != PAL_ABSENT)
    pal_lstm_product_f32(memory, &p->projection, pal_in(memory, layer->unprojected), row->hidden);
  pal_lstm_general_finish_f32(&p->steps, row);
}

PAL_KERNEL pal_lstm_general_f32(const PalMemory *memory, const PalLstmGeneralFloatParams *p) {
  pal_lstm_each_row(memory, &p->steps.layer, 4, 4, pal_lstm_general_step_f32, p);
  return PAL_OK;
}

static inline void pal_lstm_hybrid_product(const PalMemory *memory, const PalLstmHybridParams *p,
                                           const PalLstmHybridProduct *product, const float *input,
                                           float *output) {
  const PalMatrix *m = &product->matrix;
  int8_t *rounded = pal_out(memory, p->rounded);
  int32_t *sums = pal_out(memory, p->sums);
  const int32_t *totals = pal_in(memory, product->weight_totals);
  const float *bias = pal_optional(memory, product->bias), limit = product->limit;
  const PalRowScale row = pal_quantize_row(input, m->depth, p->is_asymmetric, rounded);
  const PalRows rows = {rounded, sums, 1, m->depth, m->channels};
  PAL_LOOP_MATRIX_S8(memory, m, &rows);
  const int32_t run = m->channels / product->parts;
  for (int32_t part = 0; part < product->parts; ++part) {
    const float scale = row.scale * product->scales[part];
    for (int32_t n = part * run; n < (part + 1) * run; ++n) {
      const uint32_t sum = (uint32_t)sums[n] - (uint32_t)row.zero_point * (uint32_t)totals[n];
      output[n] =
          pal_clamp_f32((float)(int32_t)sum * scale + (bias ? bias[n] : 0.0f), -limit, limit);
    }
  }
}

static inline void pal_lstm_hybrid_step(const PalMemory *memory, const void *params,
                                        const PalLstmGeneralRow *row) {
  const PalLstmHybridParams *p = params;
  const PalLstmGeneralLayer *layer = &p->steps.layer;
  pal_lstm_hybrid_product(memory, p, &p->from_input, row->input,
                          pal_out(memory, layer->input_half));
  pal_lstm_hybrid_product(memory, p, &p->from_hidden, row->hidden,
                          pal_out(memory, layer->recurrent_half));
  pal_lstm_general_update_f32(memory, &p->steps, row);
  if (layer->unprojected != PAL_ABSENT)
    pal_lstm_hybrid_product(memory, p, &p->projection, pal_in(memory, layer->unprojected),
                            row->hidden);
  pal_lstm_general_finish_f32(&p->steps, row);
}

PAL_KERNEL pal_lstm_hybrid_f32(const PalMemory *memory, const PalLstmHybridParams *p) {
  pal_lstm_each_row(memory, &p->steps.layer, 4, 4, pal_lstm_hybrid_step, p);
  return PAL_OK;
}
