#ifndef PAL_KERNELS_MULTIPLIER_H
#define PAL_KERNELS_MULTIPLIER_H

#include "pal.h"

/* The real number significand * 2^(exponent - 31). The significand is 0 or at least 2^30, and
 * the exponent is in [-31, 30]. */
typedef struct {
  int32_t significand;
  int32_t exponent;
} PalMultiplier;

#endif
