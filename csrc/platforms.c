#include "platforms.h"

#include "executor.h"

static int always(void) { return 1; }

#ifdef LUCI_HAS_X86
/* The built-in also asks whether the operating system saves the registers. */
static int has_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static int has_avx512vnni(void) {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512vnni");
}
#endif

#if defined(LUCI_HAS_NEON_DOT) && defined(__ARM_FEATURE_DOTPROD)
#define has_neon_dot always
#elif defined(LUCI_HAS_NEON_DOT)
#include <sys/auxv.h>
static int has_neon_dot(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif

const LuciPlatform luci_platforms[] = {
#ifdef LUCI_HAS_X86
    {"avx512vnni", has_avx512vnni, luci_avx512vnni_kernels},
    {"avx2", has_avx2, luci_avx2_kernels},
#endif
#ifdef LUCI_HAS_NEON_DOT
    {"neon-dot", has_neon_dot, luci_neon_dot_kernels},
#endif
#ifdef LUCI_HAS_NEON
    {"neon", always, luci_neon_kernels},
#endif
    {"portable", always, luci_portable_kernels},
    {NULL, NULL, NULL},
};

const char *luci_platform_name(int32_t platform) { return luci_platforms[platform].name; }

int32_t luci_platform_is_usable(int32_t platform) { return luci_platforms[platform].is_usable(); }
