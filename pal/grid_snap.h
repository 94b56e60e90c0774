#ifndef PAL_GRID_SNAP_H
#define PAL_GRID_SNAP_H

#include <math.h>

#include "kernels/grid.h"

static inline void pal_snap_to_grid(const PalGrid *grid, float *values, int32_t count) {
  if (!grid->is_on) return;
  const float step = grid->step, low = grid->low, high = grid->high;
  for (int32_t i = 0; i < count; ++i) values[i] = pal_clamp_f32(values[i], low, high);
  if (step == 0.0f) return;
  for (int32_t i = 0; i < count; ++i) values[i] = nearbyintf(values[i] / step) * step;
}

#endif
