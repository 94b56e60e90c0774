/* Moving bytes, whatever their type. */
#ifndef PAL_KERNELS_COPY_H
#define PAL_KERNELS_COPY_H

#include "pal.h"

typedef struct {
  PalRef input, output;
  int32_t bytes;
} PalCopyParams;

typedef struct {
  int32_t count;
  int32_t input_stride, output_stride; /* in bytes; may be zero or negative */
} PalCopyAxis;

/* Copies a run of bytes at each point of a grid. */
typedef struct {
  PalRef input, output; /* the first point's run */
  int32_t run_bytes;
  int32_t rank;
  PalCopyAxis axes[PAL_MAX_RANK]; /* innermost first */
} PalStridedCopyParams;

typedef struct {
  PalRef output;
  int32_t count, item_bytes;
  uint8_t item[8];
} PalFillParams;

PAL_KERNEL pal_copy(const PalMemory *memory, const PalCopyParams *p);
PAL_KERNEL pal_strided_copy(const PalMemory *memory, const PalStridedCopyParams *p);
PAL_KERNEL pal_fill(const PalMemory *memory, const PalFillParams *p);

#endif
