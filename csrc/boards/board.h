/* What the harness needs of a board. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

/* Rises by a fixed amount with each instruction. */
uint64_t board_ticks(void);

/* Takes two instructions for each turn. */
void board_spin(uint32_t turns);

uint32_t *board_stack_pointer(void);

/* A semihosting call. */
intptr_t board_ask_host(uintptr_t operation, const void *argument);

/* The start-up code calls these. Neither returns. */
void harness_main(void);
void harness_fail(const char *message);

/* From the linker script. QEMU loads the data in place and clears the rest of the RAM. */
extern uint32_t board_stack_bottom[], board_stack_top[];

#endif
