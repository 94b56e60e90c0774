#include "kernels/control.h"

PAL_KERNEL pal_jump(const PalMemory *memory, const PalJumpParams *p) {
  const uint8_t *unless = pal_optional(memory, p->unless);
  return unless && *unless ? PAL_OK : PAL_JUMP;
}

PAL_KERNEL pal_count_period(const PalMemory *memory, const PalCountPeriodParams *p) {
  uint32_t *count = pal_out(memory, p->count);
  uint8_t *is_due = pal_out(memory, p->is_due);
  *is_due = *count + 1 >= p->period;
  *count = *is_due ? 0 : *count + 1;
  return PAL_OK;
}

PAL_KERNEL pal_host_call(const PalMemory *memory, const PalHostCallParams *p) {
  (void)memory;
  (void)p;
  return PAL_HOST_CALL;
}
