#include "kernels/control.h"

PAL_KERNEL pal_jump(const PalMemory *memory, const PalJumpParams *p) {
  const uint8_t *unless = pal_optional(memory, p->unless);
  return unless && *unless ? PAL_OK : PAL_JUMP;
}

PAL_KERNEL pal_host_call(const PalMemory *memory, const PalHostCallParams *p) {
  (void)memory;
  (void)p;
  return PAL_HOST_CALL;
}
