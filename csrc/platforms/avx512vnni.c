#include "platforms.h"

#ifdef LUCI_HAS_X86
#include <immintrin.h>
#include <math.h>

LUCI_TARGET_BEGIN("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#include "x86/avx512vnni.h"
#define LUCI_KERNEL_TABLE luci_avx512vnni_kernels
#include "kernel_table.h"
LUCI_TARGET_END
#endif
