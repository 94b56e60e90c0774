/* MPS3 AN547. Only the vectors are in the small memory at address 0. */
MEMORY {
  START : ORIGIN = 0x00000000, LENGTH = 512K
  STACK : ORIGIN = 0x20000000, LENGTH = 64K
  FLASH : ORIGIN = 0x60000000, LENGTH = 64M
  RAM : ORIGIN = 0x64000000, LENGTH = 64M
}

INCLUDE sections.ld
