/* For a board that has named its START, FLASH and RAM regions. */
ENTRY(board_start)

SECTIONS {
  .start : { KEEP(*(.start)) } > START
  .text : { *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH
  .data : { *(.data .data.* .sdata .sdata.*) } > RAM
  .tdata : { board_thread_data = .; *(.tdata .tdata.* .tbss .tbss.*) } > RAM
  .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) } > RAM
  /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame) }
}

board_stack_top = ORIGIN(STACK) + LENGTH(STACK);
board_stack_bottom = ORIGIN(STACK);
