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
extern LuciKernel *const luci_avx2_kernels[], *const luci_avx512vnni_kernels[];
extern LuciKernel *const luci_neon_kernels[], *const luci_neon_dot_kernels[];

/* The vector platforms need GCC or Clang. On Windows, GCC does not align the stack for AVX. */
#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32) && !defined(__CYGWIN__)
#define LUCI_HAS_X86
#elif defined(__GNUC__) && defined(__AARCH64EL__)
#define LUCI_HAS_NEON
/* An older Clang declares only the intrinsics of the processor that it compiles for. */
#if defined(__ARM_FEATURE_DOTPROD) || \
    (defined(__linux__) && (!defined(__clang__) || __clang_major__ >= 16))
#define LUCI_HAS_NEON_DOT
#endif
#endif

/* The functions between these two may use those extensions of the instruction set. */
#define LUCI_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define LUCI_TARGET_BEGIN(features) \
  LUCI_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define LUCI_TARGET_END LUCI_PRAGMA(clang attribute pop)
#else
#define LUCI_TARGET_BEGIN(features) LUCI_PRAGMA(GCC target(features))
#define LUCI_TARGET_END
#endif

#endif
