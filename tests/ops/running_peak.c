/* Custom operators for the tests. */
#include <stddef.h>

#include "luci_operator.h"

static const char *const *peak_arguments(void *state) {
  static const char *const names[] = {"x", NULL};
  (void)state;
  return names;
}

static const char *const *peak_outputs(void *state) {
  static const char *const names[] = {"peak", NULL};
  (void)state;
  return names;
}

static int peak_shape(void *state, const LuciNode *node, LuciTensor *outputs) {
  (void)state;
  if (node->inputs[0].type != LUCI_INT8 || outputs[0].type != LUCI_INT8) return 7;
  outputs[0].rank = 1;
  outputs[0].shape[0] = node->inputs[0].size;
  return node->options_bytes != 1;
}

/* Follows the input up, and falls by the option at each element. It fails at the state's value. */
static int peak_forward(void *state, const LuciNode *node, const void *const *inputs,
                        void *const *outputs, void *memory) {
  const int8_t *x = inputs[0];
  int8_t *y = outputs[0];
  int32_t *peak = memory;
  for (int32_t i = 0; i < node->outputs[0].size; ++i) {
    if (x[i] == *(int32_t *)state) return 3;
    *peak -= node->options[0];
    if (x[i] > *peak) *peak = x[i];
    y[i] = (int8_t)*peak;
  }
  return 0;
}

static int32_t peak_forbidden = 1000;
static int32_t peak_strict = 99;

static const LuciOperator running_peak = {
    &peak_forbidden, 4, peak_arguments, peak_outputs, peak_shape, peak_forward, NULL};
static const LuciOperator strict_peak = {
    &peak_strict, 4, peak_arguments, peak_outputs, peak_shape, peak_forward, NULL};

static int cube_shape(void *state, const LuciNode *node, LuciTensor *outputs) {
  (void)state;
  outputs[0] = node->inputs[0];
  return node->inputs[0].type != LUCI_FLOAT32;
}

static int cube_forward(void *state, const LuciNode *node, const void *const *inputs,
                        void *const *outputs, void *memory) {
  const float *x = inputs[0];
  (void)state, (void)memory;
  for (int32_t i = 0; i < node->inputs[0].size; ++i) ((float *)outputs[0])[i] = x[i] * x[i] * x[i];
  return 0;
}

static int cube_backward(void *state, const LuciNode *node, const float *const *x,
                         const float *const *y, const float *const *dy, float *const *dx) {
  (void)state, (void)y;
  for (int32_t i = 0; i < node->inputs[0].size; ++i) dx[0][i] = 3 * x[0][i] * x[0][i] * dy[0][i];
  return 0;
}

static const LuciOperator cube = {
    NULL, 0, peak_arguments, peak_outputs, cube_shape, cube_forward, cube_backward};
