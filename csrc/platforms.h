/* A platform is all the kernels, compiled over one set of inner loops. */
#ifndef LUCI_PLATFORMS_H
#define LUCI_PLATFORMS_H

#include "pal.h"

typedef PalStatus LuciKernel(const PalMemory *memory, const void *params);

typedef struct {
  const char *name;
  int (*is_usable)(void);
  LuciKernel *const *kernels;
} LuciPlatform;

/* Best first; the entry after the last has no name. */
extern const LuciPlatform luci_platforms[];

extern LuciKernel *const luci_portable_kernels[];

#endif
