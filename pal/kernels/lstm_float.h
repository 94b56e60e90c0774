/* The plain LSTM in float32. */
#ifndef PAL_KERNELS_LSTM_FLOAT_H
#define PAL_KERNELS_LSTM_FLOAT_H

#include "kernels/grid.h"
#include "kernels/lstm.h"

typedef struct {
  float cell_limit;
  PalGrid gates[4]; /* each acts on both halves of its gate and on their sum, as int16 does */
  PalGrid cell, hidden;
} PalLstmFloatCell;

typedef struct {
  PalLstmLayer layer;
  PalLstmFloatCell update;
} PalLstmFloatParams;

PAL_KERNEL pal_lstm_f32(const PalMemory *memory, const PalLstmFloatParams *p);

#endif
