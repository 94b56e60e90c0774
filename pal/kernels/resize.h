/* Bilinear resizing of images laid out as [batch][row][column][depth]. */
#ifndef PAL_KERNELS_RESIZE_H
#define PAL_KERNELS_RESIZE_H

#include "pal.h"

#define PAL_RESIZE_ONE 1024

typedef struct {
  int32_t input_length, output_length;
  int32_t fixed_step; /* input pixels per output pixel, times PAL_RESIZE_ONE */
  float step;         /* the same, for the float and uint8 kernels */
} PalResizeAxis;

typedef struct {
  PalRef input, output;
  int32_t batches, depth, half_pixel_centers;
  PalResizeAxis rows, columns;
} PalResizeParams;

PAL_KERNEL pal_resize_bilinear_s8(const PalMemory *memory, const PalResizeParams *p);
PAL_KERNEL pal_resize_bilinear_s16(const PalMemory *memory, const PalResizeParams *p);
/* TFLite defines this one in floating point. */
PAL_KERNEL pal_resize_bilinear_u8(const PalMemory *memory, const PalResizeParams *p);
PAL_KERNEL pal_resize_bilinear_f32(const PalMemory *memory, const PalResizeParams *p);

#endif
