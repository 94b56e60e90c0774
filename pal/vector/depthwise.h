/* Depthwise convolution. The channels of a group of neighbouring output pixels are one row, so
 * that few or odd channels still fill the vectors. For each block of that row the weights hold two
 * vectors for each float tap, or for each pair of integer taps. */
#ifndef PAL_VECTOR_DEPTHWISE_H
#define PAL_VECTOR_DEPTHWISE_H

#include "vector/conv.h"

#include "portable/depthwise.h"

#define PAL_V_MAX_TAPS 128

/* Where each tap reads, from the start of a row. The count of integer taps is made even. */
typedef struct {
  ptrdiff_t offsets[PAL_V_MAX_TAPS];
  int32_t count;
} PalVTaps;

/* One block of each row of a chunk, `at` bytes into the row. These two return the next weights. */
PAL_INLINE const uint8_t *pal_v_pairs_of_taps(const PalVChunk *chunk, ptrdiff_t at,
                                              const ptrdiff_t *offsets, int32_t count,
                                              const uint8_t *weights, const uint8_t *bias,
                                              PalV *restrict sums) {
  for (int32_t row = 0, rows = chunk->count; row < rows; ++row) {
    const uint8_t *from = chunk->from[row] + at;
    PalV block[2] = {pal_v_load(bias), pal_v_load(bias + PAL_V_BYTES)};
    PAL_V_UNROLLED_BY(5)
    for (int32_t tap = 0; tap < count; tap += 2) {
      const PalV w[2] = {pal_v_load(weights + tap * PAL_V_BYTES),
                         pal_v_load(weights + (tap + 1) * PAL_V_BYTES)};
      pal_v_dot_taps(block, pal_v_load(from + offsets[tap]), pal_v_load(from + offsets[tap + 1]),
                     w);
    }
    pal_v_unzip(block);
    sums[2 * row] = block[0], sums[2 * row + 1] = block[1];
  }
  return weights + count * PAL_V_BYTES;
}

PAL_INLINE const uint8_t *pal_v_float_taps(const PalVChunk *chunk, ptrdiff_t at,
                                           const ptrdiff_t *offsets, int32_t count,
                                           const uint8_t *weights, const uint8_t *bias,
                                           PalV *restrict sums) {
  for (int32_t row = 0, rows = chunk->count; row < rows; ++row) {
    const uint8_t *from = chunk->from[row] + at;
    PalVF32 low = pal_v_load_f32(bias), high = pal_v_load_f32(bias + PAL_V_BYTES);
    for (int32_t tap = 0; tap < count; ++tap) {
      const uint8_t *x = from + offsets[tap], *w = weights + 2 * tap * PAL_V_BYTES;
      low = pal_v_fma(pal_v_load_f32(x), pal_v_load_f32(w), low);
      high = pal_v_fma(pal_v_load_f32(x + PAL_V_BYTES), pal_v_load_f32(w + PAL_V_BYTES), high);
    }
    pal_v_store_f32(sums + 2 * row, low), pal_v_store_f32(sums + 2 * row + 1, high);
  }
  return weights + 2 * count * PAL_V_BYTES;
}

PAL_V_NOINLINE void pal_v_depthwise_chunk(const PalMemory *memory, const PalMatrix *m,
                                          const PalVChunk *chunk, const void *context) {
  const PalVTaps *taps = context;
  const int32_t channels = m->channels * m->hints[PAL_V_HINT_GROUP];
  const uint8_t *weights = pal_in(memory, m->weights);
  PalV sums[2 * PAL_V_CHUNK_ROWS];
  for (int32_t channel = 0; channel < channels; channel += PAL_V_BLOCK) {
    const uint8_t *bias = (const uint8_t *)pal_in(memory, m->bias) + 4 * channel;
    if (m->layout == PAL_V_FLOATS) {
      weights =
          pal_v_float_taps(chunk, 4 * channel, taps->offsets, taps->count, weights, bias, sums);
    } else if (taps->count == 10) {
      /* With a constant count, the weights of a 3x3 filter stay in registers. */
      weights = pal_v_pairs_of_taps(chunk, 2 * channel, taps->offsets, 10, weights, bias, sums);
    } else {
      weights =
          pal_v_pairs_of_taps(chunk, 2 * channel, taps->offsets, taps->count, weights, bias, sums);
    }
    pal_v_finish_column(memory, m, sums, chunk, channel, channels - channel);
  }
}

PAL_V_NOINLINE void pal_v_depthwise(const PalMemory *memory, const PalDepthwiseParams *p,
                                    int32_t item_bytes) {
  const PalWindow *w = &p->window;
  const PalMatrix *m = &p->filter;
  const int32_t group = m->hints[PAL_V_HINT_GROUP], phases = group > 1 ? w->x.stride : 1;
  const PalVImage image =
      pal_v_image(w, m, item_bytes, w->channels, phases, m->channels / w->channels);
  PalVTaps taps;
  taps.count = 0;
  for (int32_t x = 0; x < w->x.taps; ++x) {
    const int32_t column = x * w->x.dilation;
    const ptrdiff_t offset =
        (column % phases * image.columns + column / phases) * image.pixel_bytes;
    for (int32_t y = 0; y < w->y.taps; ++y, ++taps.count) {
      taps.offsets[y * w->x.taps + x] = y * w->y.dilation * image.line_bytes + offset;
    }
  }
  if (m->layout == PAL_V_PAIRS && taps.count % 2) taps.offsets[taps.count++] = 0;
  const PalVSlide slide = {p->input, p->output, m->scratch, group, m->channels};
  pal_v_slide(memory, m, w, &image, slide, pal_v_depthwise_chunk, &taps);
}

#define PAL_V_DEPTHWISE_LOOP(type, item_bytes)                             \
  static inline void pal_v_depthwise_##type(const PalMemory *memory,       \
                                            const PalDepthwiseParams *p) { \
    if (p->filter.layout == PAL_PLAIN) {                                   \
      pal_portable_depthwise_##type(memory, p);                            \
    } else {                                                               \
      pal_v_depthwise(memory, p, item_bytes);                              \
    }                                                                      \
  }
PAL_V_DEPTHWISE_LOOP(s8, 1)
PAL_V_DEPTHWISE_LOOP(s16, 2)
PAL_V_DEPTHWISE_LOOP(f32, 4)

#undef PAL_LOOP_DEPTHWISE_S8
#undef PAL_LOOP_DEPTHWISE_S16
#undef PAL_LOOP_DEPTHWISE_F32
#define PAL_LOOP_DEPTHWISE_S8 pal_v_depthwise_s8
#define PAL_LOOP_DEPTHWISE_S16 pal_v_depthwise_s16
#define PAL_LOOP_DEPTHWISE_F32 pal_v_depthwise_f32

#endif
