/* Reductions of floats. */
#ifndef PAL_KERNELS_REDUCE_FLOAT_H
#define PAL_KERNELS_REDUCE_FLOAT_H

#include "kernels/reduce.h"

PAL_KERNEL pal_reduce_sum_f32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_mean_f32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_prod_f32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_max_f32(const PalMemory *memory, const PalReduceParams *p);
PAL_KERNEL pal_reduce_min_f32(const PalMemory *memory, const PalReduceParams *p);

#endif
