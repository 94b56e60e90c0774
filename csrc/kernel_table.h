/* Compiles every kernel over the inner loops included so far, into the table LUCI_KERNEL_TABLE. */
#include "kernel_list.h"
#include "kernel_sources.h"
#include "platforms.h"

#define LUCI_WRAP(name, params, family)                                 \
  static PalStatus run_##name(const PalMemory *memory, const void *p) { \
    return pal_##name(memory, p);                                       \
  }
LUCI_KERNELS(LUCI_WRAP)

#define LUCI_ENTRY(name, params, family) run_##name,
LuciKernel *const LUCI_KERNEL_TABLE[] = {LUCI_KERNELS(LUCI_ENTRY)};
