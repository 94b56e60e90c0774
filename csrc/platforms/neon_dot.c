#include "platforms.h"

#ifdef LUCI_HAS_NEON_DOT
#include <arm_neon.h>
#include <math.h>

#if defined(__clang__)
LUCI_TARGET_BEGIN("dotprod")
#elif !defined(__ARM_FEATURE_DOTPROD)
LUCI_TARGET_BEGIN("arch=armv8.2-a+dotprod")
#endif
#include "neon/neon_dot.h"
#define LUCI_KERNEL_TABLE luci_neon_dot_kernels
#include "kernel_table.h"
LUCI_TARGET_END
#endif
