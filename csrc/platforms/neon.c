#include "platforms.h"

#ifdef LUCI_HAS_NEON
#include "neon/neon.h"
#define LUCI_KERNEL_TABLE luci_neon_kernels
#include "kernel_table.h"
#endif
