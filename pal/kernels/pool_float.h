/* Float pooling. */
#ifndef PAL_KERNELS_POOL_FLOAT_H
#define PAL_KERNELS_POOL_FLOAT_H

#include "kernels/window.h"

typedef struct {
  PalRef input, output;
  PalWindow window;
  float low, high;
} PalPoolFloatParams;

PAL_KERNEL pal_average_pool_f32(const PalMemory *memory, const PalPoolFloatParams *p);
PAL_KERNEL pal_max_pool_f32(const PalMemory *memory, const PalPoolFloatParams *p);

#endif
