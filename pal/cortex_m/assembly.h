/* Functions that are written in assembly, since they need every register. */
#ifndef PAL_CORTEX_M_ASSEMBLY_H
#define PAL_CORTEX_M_ASSEMBLY_H

#include "pal.h"

#if !defined(__GNUC__) || !defined(__thumb__)
#error "this export is for a Cortex-M under GCC or Clang; for others use the target portable"
#endif

#define PAL_UNUSED __attribute__((unused))

/* Naked, so that no optimisation level or frame pointer can take a register away. */
#define PAL_ASSEMBLY static __attribute__((naked, noinline, unused, no_instrument_function)) void

#endif
