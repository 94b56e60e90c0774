#include "kernels/copy.h"

PAL_KERNEL pal_copy(const PalMemory *memory, const PalCopyParams *p) {
  memmove(pal_out(memory, p->output), pal_in(memory, p->input), (size_t)p->bytes);
  return PAL_OK;
}

PAL_INLINE void pal_copy_runs(const uint8_t *from, uint8_t *to, PalCopyAxis axis, size_t bytes) {
  for (int32_t i = 0; i < axis.count; ++i) {
    memcpy(to + i * axis.output_stride, from + i * axis.input_stride, bytes);
  }
}

PAL_KERNEL pal_strided_copy(const PalMemory *memory, const PalStridedCopyParams *p) {
  const uint8_t *from = pal_in(memory, p->input);
  uint8_t *to = pal_out(memory, p->output);
  int32_t index[PAL_MAX_RANK] = {0};
  for (;;) {
    /* A constant length lets the compiler turn memcpy into one load and store. */
    switch (p->run_bytes) {
      case 1: pal_copy_runs(from, to, p->axes[0], 1); break;
      case 2: pal_copy_runs(from, to, p->axes[0], 2); break;
      case 4: pal_copy_runs(from, to, p->axes[0], 4); break;
      default: pal_copy_runs(from, to, p->axes[0], (size_t)p->run_bytes);
    }
    int32_t axis = 1;
    for (; axis < p->rank && index[axis] + 1 == p->axes[axis].count; ++axis) {
      from -= index[axis] * p->axes[axis].input_stride;
      to -= index[axis] * p->axes[axis].output_stride;
      index[axis] = 0;
    }
    if (axis >= p->rank) return PAL_OK;
    ++index[axis];
    from += p->axes[axis].input_stride;
    to += p->axes[axis].output_stride;
  }
}

PAL_KERNEL pal_fill(const PalMemory *memory, const PalFillParams *p) {
  uint8_t *to = pal_out(memory, p->output);
  if (p->item_bytes == 1) {
    memset(to, p->item[0], (size_t)p->count);
    return PAL_OK;
  }
  /* Each pass doubles what is filled. */
  const int32_t bytes = p->count * p->item_bytes;
  memcpy(to, p->item, (size_t)p->item_bytes);
  for (int32_t done = p->item_bytes; done < bytes;) {
    const int32_t more = pal_min(done, bytes - done);
    memcpy(to + done, to, (size_t)more);
    done += more;
  }
  return PAL_OK;
}
