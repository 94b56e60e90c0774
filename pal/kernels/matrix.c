#include "portable/matrix.h"

PAL_INLINE PalRows pal_dense_rows(const PalMemory *memory, const PalFullyConnectedParams *p) {
  const PalRows rows = {pal_in(memory, p->input), pal_out(memory, p->output), p->rows,
                        p->matrix.depth, p->matrix.channels};
  return rows;
}

PAL_KERNEL pal_fully_connected_s8(const PalMemory *memory, const PalFullyConnectedParams *p) {
  const PalRows rows = pal_dense_rows(memory, p);
  PAL_LOOP_MATRIX_S8(memory, &p->matrix, &rows);
  return PAL_OK;
}

PAL_KERNEL pal_fully_connected_s16(const PalMemory *memory, const PalFullyConnectedParams *p) {
  const PalRows rows = pal_dense_rows(memory, p);
  PAL_LOOP_MATRIX_S16(memory, &p->matrix, &rows);
  return PAL_OK;
}

PAL_KERNEL pal_fully_connected_f32(const PalMemory *memory, const PalFullyConnectedParams *p) {
  const PalRows rows = pal_dense_rows(memory, p);
  PAL_LOOP_MATRIX_F32(memory, &p->matrix, &rows);
  return PAL_OK;
}
