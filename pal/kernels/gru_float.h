/* The GRU and the AUGRU in float32. */
#ifndef PAL_KERNELS_GRU_FLOAT_H
#define PAL_KERNELS_GRU_FLOAT_H

#include "kernels/grid.h"
#include "kernels/gru.h"

typedef struct {
  PalGrid gates[3]; /* each acts on both halves of its gate and on their sum, as int16 does */
  PalGrid hidden;
} PalGruFloatCell;

typedef struct {
  PalGruLayer layer;
  PalGruFloatCell update;
} PalGruFloatParams;

PAL_KERNEL pal_gru_f32(const PalMemory *memory, const PalGruFloatParams *p);

#endif
