/* The float LSTM with CIFG, peepholes, a projection, layer normalization or another activation. */
#ifndef PAL_KERNELS_LSTM_GENERAL_FLOAT_H
#define PAL_KERNELS_LSTM_GENERAL_FLOAT_H

#include "kernels/lstm_float.h"
#include "kernels/lstm_general.h"

typedef struct {
  PalLstmGeneralLayer layer;
  PalLstmGateVectors vectors[4];
  PalLstmFloatCell update;
  int32_t is_tanh; /* or else the activation of the cell gate and the cell is this clamp */
  float activation_min, activation_max;
} PalLstmFloatSteps;

typedef struct {
  PalLstmFloatSteps steps;
  PalMatrix from_input, from_hidden, projection;
} PalLstmGeneralFloatParams;

PAL_KERNEL pal_lstm_general_f32(const PalMemory *memory, const PalLstmGeneralFloatParams *p);

#endif
