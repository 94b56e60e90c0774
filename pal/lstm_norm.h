/* The layer normalization of one gate in LiteRT's integer LSTM. */
#ifndef PAL_LSTM_NORM_H
#define PAL_LSTM_NORM_H

#include "fixed_point.h"
#include "kernels/lstm_general.h"

/* 1 / sqrt(variance) by five Newton steps in Q3.28. */
static inline PalMultiplier pal_lstm_inverse_deviation(int32_t variance) {
  const int32_t half_root_two = 1518500250;
  PalMultiplier result = {INT32_MAX, 0};
  if (variance <= 1) return result;
  int32_t shift = 11, z = 1 << 28;
  for (; variance >= 1 << 29; variance >>= 2) ++shift;
  for (; variance < 1 << 27; variance <<= 2) --shift;
  const int32_t half = pal_round_shift(variance >> 1, 1);
  for (int32_t n = 0; n < 5; ++n) {
    const int32_t cube = 64 * pal_multiply_high(pal_multiply_high(z, z), z);
    z = 8 * (pal_multiply_high(3 << 27, z) - pal_multiply_high(half, cube));
  }
  result.significand = pal_wrap_shift_left(pal_multiply_high(z, half_root_two), pal_max(-shift, 0));
  result.exponent = -pal_max(shift, 0);
  return result;
}

/* In place, to scale 2^-12. The mean and the normalized values have ten bits of fraction. */
static inline void pal_lstm_normalize(int16_t *gate, int32_t count, const int16_t *weights,
                                      const int32_t *bias, const PalLstmGateScales *scales) {
  int64_t sum = 0, squares = 0;
  for (int32_t n = 0; n < count; ++n) {
    sum += gate[n];
    squares += gate[n] * gate[n];
  }
  const int64_t mean = sum * 1024 / count;
  const int32_t variance = (int32_t)((squares * ((1 << 20) / count) - mean * mean) / (1 << 20));
  const PalMultiplier inverse =
      pal_lstm_inverse_deviation(variance < 1 ? scales->variance_floor : variance);
  for (int32_t n = 0; n < count; ++n) {
    const int64_t normal = pal_scale(1024 * gate[n] - (int32_t)mean, inverse);
    const int32_t weighted = (int32_t)(normal * weights[n] + bias[n]);
    gate[n] = (int16_t)pal_saturate_s16(pal_scale(pal_round_shift(weighted, 10), scales->norm));
  }
}

#endif
