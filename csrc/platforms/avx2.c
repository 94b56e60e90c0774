#include "platforms.h"

#ifdef LUCI_HAS_X86
#include <immintrin.h>
#include <math.h>

LUCI_TARGET_BEGIN("avx2,fma")
#include "x86/avx2.h"
#define LUCI_KERNEL_TABLE luci_avx2_kernels
#include "kernel_table.h"
LUCI_TARGET_END
#endif
