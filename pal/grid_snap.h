/* What float kernels do with a PalGrid. */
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

/* The same, noting in `clipped[first...]`, unless that is NULL, which values were out of range. */
static inline void pal_snap_and_mark(const PalGrid *grid, float *values, int32_t count,
                                     uint8_t *clipped, int32_t first) {
  if (!grid->is_on) return;
  const float low = grid->low, high = grid->high;
  for (int32_t i = 0; clipped && i < count; ++i)
    clipped[first + i] = (uint8_t)((values[i] < low) | (values[i] > high));
  pal_snap_to_grid(grid, values, count);
}

/* a += b, for the halves of a gate. The grid acts on both and on their sum, as int16 does. */
static inline void pal_join_halves(const PalGrid *grid, float *a, float *b, int32_t count,
                                   uint8_t *clipped, int32_t first) {
  pal_snap_to_grid(grid, a, count);
  pal_snap_to_grid(grid, b, count);
  for (int32_t i = 0; i < count; ++i) a[i] += b[i];
  pal_snap_and_mark(grid, a, count, clipped, first);
}

/* A gradient goes straight through rounding, and stops where the value was clipped. */
static inline void pal_stop_where_clipped(const PalGrid *grid, float *gradient, int32_t count,
                                          const uint8_t *clipped) {
  if (!grid->is_on) return;
  for (int32_t i = 0; i < count; ++i) gradient[i] = clipped[i] ? 0.0f : gradient[i];
}

#endif
