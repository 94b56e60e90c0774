/* The avx512vnni platform, and no other, over the emulated intrinsics in this folder. */
#include "executor.h"
#include "x86/avx512vnni.h"

#define LUCI_KERNEL_TABLE luci_avx512vnni_kernels
#include "kernel_table.h"

const LuciPlatform luci_platforms[] = {{"avx512vnni", NULL, luci_avx512vnni_kernels},
                                       {NULL, NULL, NULL}};

const char *luci_platform_name(int32_t platform) { return luci_platforms[platform].name; }

int32_t luci_platform_is_usable(int32_t platform) { return platform == 0; }
