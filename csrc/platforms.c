#include "platforms.h"

#include "executor.h"

static int always(void) { return 1; }

const LuciPlatform luci_platforms[] = {
    {"portable", always, luci_portable_kernels},
    {NULL, NULL, NULL},
};

const char *luci_platform_name(int32_t platform) { return luci_platforms[platform].name; }

int32_t luci_platform_is_usable(int32_t platform) { return luci_platforms[platform].is_usable(); }
