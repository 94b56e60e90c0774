/* Convolutions. Padding stands for the real value 0. */
#ifndef PAL_KERNELS_CONV_H
#define PAL_KERNELS_CONV_H

#include "kernels/matrix.h"
#include "kernels/window.h"

/* One group of a convolution: it reads window.channels of each input pixel and writes
 * matrix.channels of each output pixel. */
typedef struct {
  PalRef input, output;
  PalRef patches; /* scratch; absent if the input pixels are already the matrix's rows */
  int32_t tile;   /* output pixels gathered at a time */
  int32_t input_pixel_stride, output_pixel_stride;
  PalWindow window;
  PalMatrix matrix;
} PalConvParams;

/* filter.depth counts the taps, and filter.channels is a multiple of window.channels. */
typedef struct {
  PalRef input, output;
  PalWindow window;
  PalMatrix filter;
} PalDepthwiseParams;

PAL_KERNEL pal_conv_s8(const PalMemory *memory, const PalConvParams *p);
PAL_KERNEL pal_conv_s16(const PalMemory *memory, const PalConvParams *p);
PAL_KERNEL pal_conv_f32(const PalMemory *memory, const PalConvParams *p);
PAL_KERNEL pal_depthwise_s8(const PalMemory *memory, const PalDepthwiseParams *p);
PAL_KERNEL pal_depthwise_s16(const PalMemory *memory, const PalDepthwiseParams *p);
PAL_KERNEL pal_depthwise_f32(const PalMemory *memory, const PalDepthwiseParams *p);

#endif
