/* Reductions of plain integers. Sums and products wrap around. */
#ifndef PAL_KERNELS_REDUCE_H
#define PAL_KERNELS_REDUCE_H

#include "pal.h"

/* Folds [outer, depth, inner] along its middle axis. */
typedef struct {
  PalRef input, output;
  int32_t outer, depth, inner;
} PalReduceParams;

PAL_KERNEL pal_reduce_min_s8(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_min_s16(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_max_s8(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_max_s16(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_sum_s32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_sum_s64(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_prod_s32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_prod_s64(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_max_s32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_max_s64(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_min_s32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_min_s64(const PalMemory *memory, const PalReduceParams *p);

#endif
