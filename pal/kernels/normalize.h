/* Quantized functions of whole rows. Both may work in place. */
#ifndef PAL_KERNELS_NORMALIZE_H
#define PAL_KERNELS_NORMALIZE_H

#include "kernels/multiplier.h"

/* The output has scale 1/16 and zero point 127. */
typedef struct {
  PalRef input, output;
  int32_t rows, depth;
  PalRef exps; /* as for softmax */
  int32_t last_exp;
  PalMultiplier multiplier; /* from a distance below the row's maximum to Q5.26 */
  int32_t radius;           /* greater distances give the lowest output */
} PalLogSoftmaxParams;

/* The output has scale 1/128 and zero point 0. */
typedef struct {
  PalRef input, output;
  int32_t rows, depth, zero_point;
  int32_t gain; /* 1, or 128 to apply the output's scale first, which rounds as uint8 does */
} PalL2NormalizeParams;

PAL_KERNEL pal_log_softmax_s8(const PalMemory *memory, const PalLogSoftmaxParams *p);
PAL_KERNEL pal_l2_normalize_s8(const PalMemory *memory, const PalL2NormalizeParams *p);

#endif
