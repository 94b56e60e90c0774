/* Functions of one float tensor. All may work in place. */
#ifndef PAL_KERNELS_UNARY_FLOAT_H
#define PAL_KERNELS_UNARY_FLOAT_H

#include "pal.h"

typedef struct {
  PalRef input, output;
  int32_t count;
  float low, high; /* for clip */
  float slope;     /* for leaky_relu */
} PalUnaryFloatParams;

PAL_KERNEL pal_logistic_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_tanh_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_clip_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_leaky_relu_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_hard_swish_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_elu_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_gelu_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_gelu_tanh_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_abs_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_neg_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_square_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_sqrt_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_rsqrt_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_exp_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_log_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_sin_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_cos_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_floor_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_ceil_f32(const PalMemory *memory, const PalUnaryFloatParams *p);
PAL_KERNEL pal_round_f32(const PalMemory *memory, const PalUnaryFloatParams *p);

#endif
