/* The integer LSTM with everything that the plain one leaves out: CIFG, peepholes, a projection,
 * layer normalization, and the arithmetics of CMSIS-NN and LiteRT. */
#ifndef PAL_KERNELS_LSTM_GENERAL_H
#define PAL_KERNELS_LSTM_GENERAL_H

#include "kernels/lstm.h"

/* A record is as in a plain LSTM's trace, but its vectors are as long as the greater of `cells` and
 * `state_dimension`, and padded with zeros. A row is computed in its record. */
typedef struct {
  PalRef input, output, hidden, cell;
  PalRef records;                    /* the trace, or scratch for one record */
  PalRef input_half, recurrent_half; /* scratch for one row */
  PalRef unprojected;                /* likewise; absent if there is no projection */
  int32_t is_traced, keeps_sequence;
  int32_t cells;
  int32_t first_gate; /* 1 for CIFG, whose matrices have no input gate */
  LstmSizeInfo size;
} PalLstmGeneralLayer;

/* Vectors of `cells` values, or absent. The two of the norm come together. */
typedef struct {
  PalRef peephole, norm_weights, norm_bias;
} PalLstmGateVectors;

typedef struct {
  PalMultiplier recurrent, peephole, norm;
  int32_t variance_floor;
} PalLstmGateScales;

#define PAL_LSTM_CMSIS_NN 0
#define PAL_LSTM_LITERT 1
#define PAL_LSTM_LITERT_DEFECTIVE 2 /* at cell scale 2^-16: no tanh of the cell, and a wrap */

typedef struct {
  PalLstmGeneralLayer layer;
  PalMatrix from_input;  /* gives int16 */
  PalMatrix from_hidden; /* gives its sums, since this half does not saturate on its own */
  PalMatrix projection;
  PalLstmGateVectors vectors[4]; /* int16, but for the int32 bias */
  PalLstmGateScales scales[4];
  PalLstmCell update; /* its "hidden" is what the projection takes, if there is one */
  int32_t arithmetic;
} PalLstmGeneralParams;

PAL_KERNEL pal_lstm_general_s8(const PalMemory *memory, const PalLstmGeneralParams *p);
PAL_KERNEL pal_lstm_general_s16(const PalMemory *memory, const PalLstmGeneralParams *p);

#endif
