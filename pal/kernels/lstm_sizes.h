/* The shape of an LSTM's loop, and a cursor over it. */
#ifndef PAL_KERNELS_LSTM_SIZES_H
#define PAL_KERNELS_LSTM_SIZES_H

#include "pal.h"

typedef struct {
  int32_t time_major;
  int32_t batch_size, time_steps, input_dimension, state_dimension;
} LstmSizeInfo;

/* Offsets count elements. */
typedef struct {
  LstmSizeInfo size;
  int32_t current_time, current_batch;
  int32_t input_offset, output_offset, hidden_state_offset, cell_state_offset;
} LstmStepManager;

#endif
