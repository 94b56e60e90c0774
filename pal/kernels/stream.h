/* For a model that takes one time step in each invoke. */
#ifndef PAL_KERNELS_STREAM_H
#define PAL_KERNELS_STREAM_H

#include "pal.h"

/* Keeps the last `length` steps of a sequence that has `period`. A window is due once it is full,
 * and then at every `stride`th step. */
typedef struct {
  PalRef input;  /* [rows, step_bytes] */
  PalRef window; /* state, [rows, length, step_bytes] */
  PalRef count;  /* state, a uint32: the steps of this sequence so far */
  PalRef is_due; /* a bool */
  int32_t rows, step_bytes;
  int32_t length, stride, period;
} PalStreamWindowParams;

PAL_KERNEL pal_stream_window(const PalMemory *memory, const PalStreamWindowParams *p);

#endif
