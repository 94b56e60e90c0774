#include "portable/conv.h"
#include "portable/depthwise.h"

PAL_KERNEL pal_conv_s8(const PalMemory *memory, const PalConvParams *p) {
  PAL_LOOP_CONV_S8(memory, p);
  return PAL_OK;
}

PAL_KERNEL pal_conv_s16(const PalMemory *memory, const PalConvParams *p) {
  PAL_LOOP_CONV_S16(memory, p);
  return PAL_OK;
}

PAL_KERNEL pal_conv_f32(const PalMemory *memory, const PalConvParams *p) {
  PAL_LOOP_CONV_F32(memory, p);
  return PAL_OK;
}

PAL_KERNEL pal_depthwise_s8(const PalMemory *memory, const PalDepthwiseParams *p) {
  PAL_LOOP_DEPTHWISE_S8(memory, p);
  return PAL_OK;
}

PAL_KERNEL pal_depthwise_s16(const PalMemory *memory, const PalDepthwiseParams *p) {
  PAL_LOOP_DEPTHWISE_S16(memory, p);
  return PAL_OK;
}

PAL_KERNEL pal_depthwise_f32(const PalMemory *memory, const PalDepthwiseParams *p) {
  PAL_LOOP_DEPTHWISE_F32(memory, p);
  return PAL_OK;
}
