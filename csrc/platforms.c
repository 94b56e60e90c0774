#include "platforms.h"

#include "executor.h"

static int always(void) { return 1; }

#ifdef LUCI_HAS_X86
/* The built-in also asks whether the operating system saves the registers. */
static int has_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

const LuciPlatform luci_platforms[] = {
#ifdef LUCI_HAS_X86
    {"avx2", has_avx2, luci_avx2_kernels},
#endif
    {"portable", always, luci_portable_kernels},
    {NULL, NULL, NULL},
};

const char *luci_platform_name(int32_t platform) { return luci_platforms[platform].name; }

int32_t luci_platform_is_usable(int32_t platform) { return luci_platforms[platform].is_usable(); }
