/* The vector loops on AArch64 with the dot-product instructions of Armv8.2. */
#define PAL_NEON_DOT
#include "neon/neon.h"
