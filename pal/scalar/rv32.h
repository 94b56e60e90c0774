/* 32-bit RISC-V with multiplication. All of it is plain C, which builds anywhere. */
#ifndef PAL_SCALAR_RV32_H
#define PAL_SCALAR_RV32_H

#include "scalar/register_tiles.h"

#include "scalar/loops.h"

#endif
