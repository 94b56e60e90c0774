/* Float functions of whole rows. All may work in place. */
#ifndef PAL_KERNELS_NORMALIZE_FLOAT_H
#define PAL_KERNELS_NORMALIZE_FLOAT_H

#include "pal.h"

typedef struct {
  PalRef input, output;
  int32_t rows, depth;
  float beta; /* for softmax */
} PalRowsFloatParams;

PAL_KERNEL pal_softmax_f32(const PalMemory *memory, const PalRowsFloatParams *p);
PAL_KERNEL pal_log_softmax_f32(const PalMemory *memory, const PalRowsFloatParams *p);
PAL_KERNEL pal_l2_normalize_f32(const PalMemory *memory, const PalRowsFloatParams *p);

#endif
