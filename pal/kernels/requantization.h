/* The last stage of a quantized kernel. */
#ifndef PAL_KERNELS_REQUANTIZATION_H
#define PAL_KERNELS_REQUANTIZATION_H

#include "kernels/multiplier.h"

/* raw = clamp(value * multiplier + zero_point, low, high) */
typedef struct {
  PalMultiplier multiplier;
  int32_t zero_point, low, high;
} PalRequantization;

#endif
