#ifndef PAL_KERNELS_GRID_H
#define PAL_KERNELS_GRID_H

#include "pal.h"

/* Makes a float kernel imitate one quantization: values are clamped to [low, high] and rounded to
 * multiples of `step`. Nothing happens unless `is_on`, and no rounding if `step` is 0. */
typedef struct {
  int32_t is_on;
  float step, low, high;
} PalGrid;

#endif
