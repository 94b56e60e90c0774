/* Copies inputs into scratch as a layout's words want them: int8 widened to pairs or flipped for
 * quads, and images with their padding in place. Each copy may run a vector past both its ends. */
#ifndef PAL_VECTOR_STAGE_H
#define PAL_VECTOR_STAGE_H

#include "kernels/window.h"
#include "vector/layout.h"

PAL_INLINE int32_t pal_v_staged_bytes(int32_t layout) {
  return layout == PAL_V_QUADS ? 1 : layout == PAL_V_PAIRS ? 2 : 4;
}

typedef struct {
  int32_t item_bytes, staged_bytes;
} PalVWidths;

PAL_INLINE PalV pal_v_flip(PalVWidths widths) {
  return (PalV)pal_v_splat_s16(widths.staged_bytes == 1 ? PAL_V_QUAD_FLIP * 0x101 : 0);
}

PAL_INLINE void pal_v_stage(PalVWidths widths, uint8_t *to, const uint8_t *from, ptrdiff_t count) {
  if (widths.item_bytes < widths.staged_bytes) {
    for (ptrdiff_t i = 0; i < count; i += PAL_V_BLOCK) {
      pal_v_store(to + 2 * i, (PalV)pal_v_widen_s8(from + i));
    }
    return;
  }
  const PalV flip = pal_v_flip(widths);
  for (ptrdiff_t i = 0; i < count * widths.item_bytes; i += PAL_V_BYTES) {
    pal_v_store(to + i, pal_v_load(from + i) ^ flip);
  }
}

PAL_INLINE void pal_v_fill(uint8_t *to, PalV value, ptrdiff_t bytes) {
  for (ptrdiff_t i = 0; i < bytes; i += PAL_V_BYTES) pal_v_store(to + i, value);
}

/* Inputs that the taps along an axis span, padding included. */
PAL_INLINE int32_t pal_v_span(const PalWindowAxis *axis) {
  return (axis->output - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

/* A staged line is `phases` stretches of `columns` pixels. Stretch p holds the padded line's pixels
 * p, p + phases, and so on, which puts what a strided filter's tap reads side by side. */
typedef struct {
  PalVWidths widths;
  int32_t phases, columns;
  int32_t copies;       /* of each channel */
  int32_t pixel_stride; /* of the input, in items */
  int32_t zero_point;
  ptrdiff_t pixel_bytes, line_bytes;
} PalVImage;

PAL_INLINE PalVImage pal_v_image(const PalWindow *w, const PalMatrix *m, int32_t item_bytes,
                                 int32_t pixel_stride, int32_t phases, int32_t copies) {
  const PalVWidths widths = {item_bytes, pal_v_staged_bytes(m->layout)};
  const int32_t columns = (pal_v_span(&w->x) + phases - 1) / phases;
  const ptrdiff_t pixel_bytes = w->channels * copies * widths.staged_bytes;
  const PalVImage image = {widths,       phases,
                           columns,      copies,
                           pixel_stride, m->input_zero_point,
                           pixel_bytes,  phases * columns * pixel_bytes};
  return image;
}

PAL_INLINE void pal_v_stage_copies(const PalVImage *image, uint8_t *to, const uint8_t *from,
                                   int32_t channels) {
  for (int32_t c = 0; c < channels; ++c) {
    const uint8_t *item = from + c * image->widths.item_bytes;
    const PalV value = image->widths.item_bytes == 4 ? pal_v_splat_word(item)
                       : image->widths.item_bytes == 2
                           ? (PalV)pal_v_splat_s16(*(const int16_t *)(const void *)item)
                           : (PalV)pal_v_splat_s16(*(const int8_t *)item);
    const ptrdiff_t bytes = image->copies * image->widths.staged_bytes;
    pal_v_fill(to + c * bytes, value, bytes);
  }
}

PAL_INLINE void pal_v_stage_pixels(const PalVImage *image, uint8_t *to, const uint8_t *from,
                                   int32_t channels, int32_t count) {
  const ptrdiff_t step = (ptrdiff_t)image->phases * image->pixel_stride * image->widths.item_bytes;
  if (image->copies > 1) {
    for (int32_t i = 0; i < count; ++i) {
      pal_v_stage_copies(image, to + i * image->pixel_bytes, from + i * step, channels);
    }
  } else if (step == channels * image->widths.item_bytes) {
    pal_v_stage(image->widths, to, from, count * channels);
  } else {
    for (int32_t i = 0; i < count; ++i) {
      pal_v_stage(image->widths, to + i * image->pixel_bytes, from + i * step, channels);
    }
  }
}

/* Writes in ascending order, so that each copy covers what the one before spilled. */
PAL_V_NOINLINE void pal_v_stage_image(const PalVImage *shape, const PalWindow *window, uint8_t *to,
                                      const uint8_t *from) {
  const PalVImage image = *shape;
  const PalWindow w = *window;
  const int32_t zero = image.widths.staged_bytes == 4   ? 0
                       : image.widths.staged_bytes == 2 ? image.zero_point
                                                        : (image.zero_point & 0xFF) * 0x101;
  const PalV padding = (PalV)pal_v_splat_s16(zero) ^ pal_v_flip(image.widths);
  const ptrdiff_t input_pixel_bytes = (ptrdiff_t)image.pixel_stride * image.widths.item_bytes;
  const int skips_lines = w.y.taps == 1 && w.y.stride > 1;
  for (int32_t y = -w.y.pad; y < pal_v_span(&w.y) - w.y.pad; ++y) {
    if (skips_lines && (y + w.y.pad) % w.y.stride > 0) {
      to += image.line_bytes;
      continue;
    }
    for (int32_t phase = 0; phase < image.phases; ++phase) {
      /* Columns [first, end) are inside the input. */
      int32_t first = w.x.pad, end = w.x.pad + w.x.input;
      if (image.phases > 1) {
        first = (first - phase + image.phases - 1) / image.phases;
        end = (end - phase + image.phases - 1) / image.phases;
      }
      end = pal_min(end, image.columns);
      if (y < 0 || y >= w.y.input || first >= end) {
        end = 0;
      } else {
        const int32_t pixel = y * w.x.input + first * image.phases + phase - w.x.pad;
        pal_v_fill(to, padding, first * image.pixel_bytes);
        pal_v_stage_pixels(&image, to + first * image.pixel_bytes, from + pixel * input_pixel_bytes,
                           w.channels, end - first);
      }
      pal_v_fill(to + end * image.pixel_bytes, padding, (image.columns - end) * image.pixel_bytes);
      to += image.columns * image.pixel_bytes;
    }
  }
}

#endif
