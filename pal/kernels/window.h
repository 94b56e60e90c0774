#ifndef PAL_KERNELS_WINDOW_H
#define PAL_KERNELS_WINDOW_H

#include "pal.h"

/* How a filter slides along one axis. Tap t of output o reads input
 * o * stride - pad + t * dilation, which is padding if it is outside [0, input). */
typedef struct {
  int32_t input, output, taps, stride, dilation, pad;
} PalWindowAxis;

/* A filter sliding over images [batch, y, x, channel]. */
typedef struct {
  int32_t batches, channels;
  PalWindowAxis y, x;
} PalWindow;

#endif
