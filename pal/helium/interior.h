/* The outputs along one axis whose taps all fall on the input. */
#ifndef PAL_HELIUM_INTERIOR_H
#define PAL_HELIUM_INTERIOR_H

#include "kernels/window.h"

/* Outputs [first, end). The range may be empty or reversed. */
typedef struct {
  int32_t first, end;
} PalInterior;

PAL_INLINE PalInterior pal_interior(const PalWindowAxis *axis) {
  const int32_t room = axis->input + axis->pad - (axis->taps - 1) * axis->dilation;
  const PalInterior interior = {(axis->pad + axis->stride - 1) / axis->stride,
                                pal_min((room + axis->stride - 1) / axis->stride, axis->output)};
  return interior;
}

#endif
