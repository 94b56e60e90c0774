/* The four GRU forms in oneDNN 2, behind three calls. Weights and sequences are laid out as in
 * luci_py.rnn; oneDNN gets the weights in the layout that it likes best. */
#include <oneapi/dnnl/dnnl.h>
#include <stdlib.h>

#define TRY(call) \
  if ((call) != dnnl_success) return 0
#define MAX_ARGUMENTS 20

enum { X, H0, ATTENTION, W, R, BIAS, Y, OPERANDS };

static const int forward_ids[OPERANDS] = {
    DNNL_ARG_SRC_LAYER,    DNNL_ARG_SRC_ITER, DNNL_ARG_AUGRU_ATTENTION, DNNL_ARG_WEIGHTS_LAYER,
    DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_BIAS,     DNNL_ARG_DST_LAYER};
static const int gradient_ids[OPERANDS] = {
    DNNL_ARG_DIFF_SRC_LAYER,     DNNL_ARG_DIFF_SRC_ITER,     DNNL_ARG_DIFF_AUGRU_ATTENTION,
    DNNL_ARG_DIFF_WEIGHTS_LAYER, DNNL_ARG_DIFF_WEIGHTS_ITER, DNNL_ARG_DIFF_BIAS,
    DNNL_ARG_DIFF_DST_LAYER};

typedef struct {
  dnnl_primitive_desc_t description;
  dnnl_primitive_t primitive;
  dnnl_exec_arg_t arguments[MAX_ARGUMENTS];
  int count;
} Pass;

typedef struct {
  dnnl_engine_t engine;
  dnnl_stream_t stream;
  Pass forward, backward;
} Gru;

static int execute(Gru *gru, dnnl_primitive_t primitive, int count, const dnnl_exec_arg_t *list) {
  TRY(dnnl_primitive_execute(primitive, gru->stream, count, list));
  TRY(dnnl_stream_wait(gru->stream));
  return 1;
}

/* Uses `data` in place if its layout suits the pass, or else a reordered copy. */
static int bind(Gru *gru, Pass *pass, int id, const dnnl_memory_desc_t *layout, void *data) {
  const dnnl_memory_desc_t *wanted =
      dnnl_primitive_desc_query_md(pass->description, dnnl_query_exec_arg_md, id);
  dnnl_exec_arg_t from_to[2] = {{DNNL_ARG_FROM, NULL}, {DNNL_ARG_TO, NULL}};
  dnnl_exec_arg_t *argument = &pass->arguments[pass->count++];
  argument->arg = id;
  TRY(dnnl_memory_create(&argument->memory, layout, gru->engine, data));
  if (dnnl_memory_desc_equal(layout, wanted)) return 1;
  from_to[0].memory = argument->memory;
  TRY(dnnl_memory_create(&argument->memory, wanted, gru->engine, DNNL_MEMORY_ALLOCATE));
  from_to[1].memory = argument->memory;
  dnnl_primitive_desc_t description;
  dnnl_primitive_t reorder;
  TRY(dnnl_reorder_primitive_desc_create(&description, layout, gru->engine, wanted, gru->engine,
                                         NULL));
  TRY(dnnl_primitive_create(&reorder, description));
  return execute(gru, reorder, 2, from_to);
}

static int prepare(Gru *gru, Pass *pass, const dnnl_rnn_desc_t *rnn, const Pass *hint) {
  TRY(dnnl_primitive_desc_create(&pass->description, rnn, NULL, gru->engine, hint->description));
  TRY(dnnl_primitive_create(&pass->primitive, pass->description));
  return 1;
}

/* `values` and `gradients` follow the enum. An attention of NULL makes it a plain GRU, and
 * gradients of NULL leave out the backward pass. What it takes is kept until the process ends. */
Gru *gru_open(int steps, int batch, int inputs, int units, int is_linear, void **values,
              void **gradients) {
  const struct {
    int rank;
    dnnl_format_tag_t tag;
    dnnl_dims_t sizes;
  } shapes[OPERANDS] = {
      {3, dnnl_tnc, {steps, batch, inputs}},    {4, dnnl_ldnc, {1, 1, batch, units}},
      {3, dnnl_tnc, {steps, batch, 1}},         {5, dnnl_ldgoi, {1, 1, inputs, 3, units}},
      {5, dnnl_ldgoi, {1, 1, units, 3, units}}, {4, dnnl_ldgo, {1, 1, 3 + is_linear, units}},
      {3, dnnl_tnc, {steps, batch, units}}};
  dnnl_memory_desc_t given[OPERANDS], m[OPERANDS];
  for (int i = 0; i < OPERANDS; ++i) {
    const dnnl_format_tag_t tag = i == W || i == R ? dnnl_format_tag_any : shapes[i].tag;
    TRY(dnnl_memory_desc_init_by_tag(&given[i], shapes[i].rank, shapes[i].sizes, dnnl_f32,
                                     shapes[i].tag));
    TRY(dnnl_memory_desc_init_by_tag(&m[i], shapes[i].rank, shapes[i].sizes, dnnl_f32, tag));
  }
  Gru *gru = calloc(1, sizeof *gru);
  TRY(dnnl_engine_create(&gru->engine, dnnl_cpu, 0));
  TRY(dnnl_stream_create(&gru->stream, gru->engine, dnnl_stream_default_flags));

#define PLAIN &m[X], &m[H0], &m[W], &m[R], &m[BIAS], &m[Y], NULL
#define ATTENDING &m[X], &m[H0], &m[ATTENTION], &m[W], &m[R], &m[BIAS], &m[Y], NULL
#define DESCRIBE(form, pass, kind, ...)                                                  \
  (is_linear ? dnnl_lbr_##form##_##pass##_desc_init : dnnl_##form##_##pass##_desc_init)( \
      &rnn, kind, dnnl_unidirectional_left2right, __VA_ARGS__, 0)
  dnnl_rnn_desc_t rnn;
  TRY(values[ATTENTION] ? DESCRIBE(augru, forward, dnnl_forward_training, ATTENDING)
                        : DESCRIBE(gru, forward, dnnl_forward_training, PLAIN));
  if (!prepare(gru, &gru->forward, &rnn, &gru->backward)) return NULL;
  for (int i = 0; i < OPERANDS; ++i)
    if (values[i] && !bind(gru, &gru->forward, forward_ids[i], &given[i], values[i])) return NULL;
  const dnnl_memory_desc_t *workspace =
      dnnl_primitive_desc_query_md(gru->forward.description, dnnl_query_workspace_md, 0);
  if (!bind(gru, &gru->forward, DNNL_ARG_WORKSPACE, workspace, DNNL_MEMORY_ALLOCATE)) return NULL;
  if (!gradients) return gru;

  TRY(values[ATTENTION] ? DESCRIBE(augru, backward, dnnl_backward, ATTENDING, ATTENDING)
                        : DESCRIBE(gru, backward, dnnl_backward, PLAIN, PLAIN));
  if (!prepare(gru, &gru->backward, &rnn, &gru->forward)) return NULL;
  for (int i = 0; i < OPERANDS; ++i) {
    if (values[i] && !(bind(gru, &gru->backward, forward_ids[i], &given[i], values[i]) &&
                       bind(gru, &gru->backward, gradient_ids[i], &given[i], gradients[i])))
      return NULL;
  }
  gru->backward.arguments[gru->backward.count++] = gru->forward.arguments[gru->forward.count - 1];
  return gru;
}

int gru_forward(Gru *gru) {
  return execute(gru, gru->forward.primitive, gru->forward.count, gru->forward.arguments);
}

int gru_backward(Gru *gru) {
  return execute(gru, gru->backward.primitive, gru->backward.count, gru->backward.arguments);
}
