/* A place between two entries of the sigmoid table. */
#ifndef PAL_SCALAR_INTERPOLATION_H
#define PAL_SCALAR_INTERPOLATION_H

#include "portable/sigmoid.h"

#define PAL_INTERPOLATE(magnitude, bits, addend) (pal_sigmoid_lookup(magnitude, bits) + (addend))
#define PAL_SATURATE_S16 pal_scalar_saturate_s16
#define PAL_CAP_S16(magnitude) pal_min(magnitude, 32767)

PAL_INLINE int32_t pal_scalar_saturate_s16(int32_t value) {
  return (int16_t)value == value ? value : (value >> 31) ^ 32767;
}

#endif
