#define LUCI_KERNEL_TABLE luci_portable_kernels
#include "kernel_table.h"
