/* Depthwise convolution, a pixel at a time and four channels at once. Weights are [taps, channels];
 * any layout but the plain one has a multiplier for each channel, in a form of finish.h. */
#ifndef PAL_SCALAR_DEPTHWISE_H
#define PAL_SCALAR_DEPTHWISE_H

#include "portable/depthwise.h"
#include "scalar/depthwise_tap.h"
#include "scalar/finish.h"

/* The taps of one output pixel that fall on the input: where they start, and how many there are. */
typedef struct {
  const uint8_t *input;
  const int8_t *weights;
  int32_t rows, columns;
} PalDepthwisePatch;

PAL_INLINE void pal_depthwise_lanes(const PalDepthwiseParams *p, PalFinish f,
                                    PalDepthwisePatch patch, int32_t channel, int32_t lanes,
                                    int32_t item_bytes, void *output) {
  const PalWindow *w = &p->window;
  const int32_t channels = p->filter.channels, zero_point = p->filter.input_zero_point;
  const int32_t pixel_bytes = w->channels * item_bytes, spread = channels == w->channels;
  const uint8_t *input =
      patch.input + (spread ? channel : channel / (channels / w->channels)) * item_bytes;
  const int8_t *weights = patch.weights + channel;
  int32_t sums[4] = {0, 0, 0, 0};
  PAL_PIN(input);
  PAL_PIN(weights);
#define PAL_TAP_AT(i, j)                                                                           \
  PAL_DEPTHWISE_TAP(                                                                               \
      sums, lanes, input + ((i) * w->y.dilation * w->x.input + (j) * w->x.dilation) * pixel_bytes, \
      spread, weights + ((i) * w->x.taps + (j)) * channels, zero_point, item_bytes)
  if (PAL_KNOWN(w->y.taps <= 3 && w->x.taps <= 3)) {
    PAL_UNROLL(3)
    for (int32_t y = 0; y < 3; ++y) {
      if (y >= w->y.taps || (y > 0 && y >= patch.rows)) break;
      PAL_TAP_AT(y, 0);
      if (w->x.taps > 1 && patch.columns > 1) {
        PAL_TAP_AT(y, 1);
        if (w->x.taps > 2 && patch.columns > 2) PAL_TAP_AT(y, 2);
      }
    }
  } else {
    for (int32_t y = 0; y < patch.rows; ++y) {
      for (int32_t x = 0; x < patch.columns; ++x) PAL_TAP_AT(y, x);
    }
  }
#undef PAL_TAP_AT
  PAL_UNROLL(4)
  for (int32_t i = 0; i < lanes; ++i) {
    const PalMultiplier *multiplier = (const PalMultiplier *)f.multipliers + channel + i;
    pal_finish_channel(f, channel + i, multiplier, sums + i, 1, &output);
  }
}

/* Every output pixel must have a tap on the input. */
PAL_INLINE void pal_depthwise_pixels(const PalMemory *memory, const PalDepthwiseParams *p,
                                     PalFinish f, int32_t item_bytes) {
  const PalWindow *w = &p->window;
  const uint8_t *input = pal_in(memory, p->input);
  const int8_t *weights = pal_in(memory, p->filter.weights);
  uint8_t *output = pal_out(memory, p->output);
  const int32_t channels = p->filter.channels, multiplier = channels / w->channels;
  const int32_t in_fours = channels == w->channels || multiplier % 4 == 0 ? channels & ~3 : 0;
  for (int32_t batch = 0; batch < w->batches; ++batch) {
    for (int32_t y = 0; y < w->y.output; ++y) {
      const PalTaps ys = pal_taps_inside(&w->y, y);
      const int32_t row = batch * w->y.input + ys.origin + ys.first * w->y.dilation;
      for (int32_t x = 0; x < w->x.output; ++x, output += channels * item_bytes) {
        const PalTaps xs = pal_taps_inside(&w->x, x);
        const int32_t pixel = row * w->x.input + xs.origin + xs.first * w->x.dilation;
        const PalDepthwisePatch patch = {input + pixel * w->channels * item_bytes,
                                         weights + (ys.first * w->x.taps + xs.first) * channels,
                                         ys.end - ys.first, xs.end - xs.first};
        int32_t c = 0;
        if (PAL_KNOWN(w->y.taps == 3 && w->x.taps == 3) && patch.rows + patch.columns == 6) {
          const PalDepthwisePatch whole = {patch.input, weights, 3, 3};
          for (; c < in_fours; c += 4) pal_depthwise_lanes(p, f, whole, c, 4, item_bytes, output);
        } else {
          for (; c < in_fours; c += 4) pal_depthwise_lanes(p, f, patch, c, 4, item_bytes, output);
        }
        for (c = in_fours; c < channels; ++c)
          pal_depthwise_lanes(p, f, patch, c, 1, item_bytes, output);
      }
    }
  }
}

PAL_INLINE void pal_scalar_depthwise(const PalMemory *memory, const PalDepthwiseParams *p,
                                     int32_t item_bytes) {
  const PalFinish f = pal_finish_of(memory, &p->filter);
  const PalWindow *w = &p->window;
  const int is_usual = item_bytes == 1 && pal_is_usual_finish(f) &&
                       p->filter.channels == w->channels && w->y.taps == 3 && w->x.taps == 3 &&
                       w->y.dilation == 1 && w->x.dilation == 1;
  if (p->filter.layout == PAL_PLAIN) {
    pal_depthwise_plain(memory, p, item_bytes);
  } else if (is_usual) {
    /* This changes nothing, but the copy that layers share now sees constants too. */
    PalDepthwiseParams usual = *p;
    usual.filter.channels = usual.window.channels;
    usual.window.y.taps = usual.window.x.taps = 3;
    usual.window.y.dilation = usual.window.x.dilation = 1;
    pal_depthwise_pixels(memory, &usual, pal_usual_finish(f), 1);
  } else {
    const PalDepthwiseParams own = *p;
    pal_depthwise_pixels(memory, &own, f, item_bytes);
  }
}

#undef PAL_LOOP_DEPTHWISE_S8
#undef PAL_LOOP_DEPTHWISE_S16
#define PAL_LOOP_DEPTHWISE_S8(memory, p) pal_scalar_depthwise(memory, p, 1)
#define PAL_LOOP_DEPTHWISE_S16(memory, p) pal_scalar_depthwise(memory, p, 2)

#endif
