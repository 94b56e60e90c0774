/* The one walk over broadcast operands. Inner loops see only contiguous runs. */
#ifndef PAL_BROADCAST_WALK_H
#define PAL_BROADCAST_WALK_H

#include "kernels/broadcast.h"

/* Computes `count` items. The output may be at the very address of either input. */
typedef PalStatus PalRun(const void *a, const void *b, void *output, int32_t count,
                         const void *params);

static inline void pal_repeat(const uint8_t *item, int32_t bytes, uint8_t *to, int32_t count) {
  if (bytes == 1) {
    memset(to, *item, (size_t)count);
  } else if (bytes == 4) {
    for (int32_t i = 0; i < count; ++i) memcpy(to + 4 * i, item, 4);
  } else {
    for (int32_t i = 0; i < count * bytes; i += 2) memcpy(to + i, item + (i & (bytes - 1)), 2);
  }
}

static inline PalStatus pal_broadcast(const PalMemory *memory, const PalBroadcast *grid,
                                      int32_t a_bytes, int32_t b_bytes, int32_t output_bytes,
                                      PalRun *run, const void *params) {
  const uint8_t *a = pal_in(memory, grid->inputs[0]), *b = pal_in(memory, grid->inputs[1]);
  uint8_t *output = pal_out(memory, grid->output);
  int32_t index[PAL_MAX_RANK - 1] = {0};
  for (;;) {
    const uint8_t *from_a = a, *from_b = b;
    int32_t piece = grid->count;
    if (grid->repeated >= 0) {
      uint8_t *repeats = pal_out(memory, grid->repeats);
      piece = pal_min(piece, PAL_REPEAT_ITEMS);
      pal_repeat(grid->repeated ? b : a, grid->repeated ? b_bytes : a_bytes, repeats, piece);
      *(grid->repeated ? &from_b : &from_a) = repeats;
    }
    for (int32_t left = grid->count; left > 0; left -= piece) {
      piece = pal_min(piece, left);
      const PalStatus status = run(from_a, from_b, output, piece, params);
      if (status != PAL_OK) return status;
      if (grid->repeated != 0) from_a += piece * a_bytes;
      if (grid->repeated != 1) from_b += piece * b_bytes;
      output += piece * output_bytes;
    }
    int32_t axis = 0;
    for (; axis < grid->rank && index[axis] + 1 == grid->axes[axis].count; ++axis) {
      a -= index[axis] * grid->axes[axis].strides[0];
      b -= index[axis] * grid->axes[axis].strides[1];
      index[axis] = 0;
    }
    if (axis >= grid->rank) return PAL_OK;
    ++index[axis];
    a += grid->axes[axis].strides[0];
    b += grid->axes[axis].strides[1];
  }
}

/* Defines the kernel pal_<name>, whose `Params` have a `grid`. The statements that follow compute
 * a run from `a`, `b`, `output`, `count` and `p`. */
#define PAL_BINARY_KERNEL(name, Params, A, B, Output, ...)                                       \
  static inline PalStatus pal_run_##name(const void *first, const void *second, void *result,    \
                                         int32_t count, const void *params) {                    \
    const A *a = first;                                                                          \
    const B *b = second;                                                                         \
    Output *output = result;                                                                     \
    const Params *p = params;                                                                    \
    (void)p;                                                                                     \
    __VA_ARGS__;                                                                                 \
    return PAL_OK;                                                                               \
  }                                                                                              \
  PAL_KERNEL pal_##name(const PalMemory *memory, const Params *p) {                              \
    return pal_broadcast(memory, &p->grid, sizeof(A), sizeof(B), sizeof(Output), pal_run_##name, \
                         p);                                                                     \
  }

/* The same for a function of two items and the parameters, which are copied so that no store can
 * change them. */
#define PAL_BINARY_EACH(name, Params, A, B, Output, function) \
  PAL_BINARY_KERNEL(                                          \
      name, Params, A, B, Output, const Params fixed = *p;    \
      for (int32_t i = 0; i < count; ++i) output[i] = (Output)function(a[i], b[i], &fixed))

#endif
