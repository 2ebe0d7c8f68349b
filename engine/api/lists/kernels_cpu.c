/* The CPU's kernels. Like them, this file is compiled once for each instruction set. */
#include "engine/cpu/cpu.h"

#define KERNELS(family) extern const tc_kernel TC_ISA(tc_cpu_##family)[];
#include "engine/api/lists/cpu_kernels.def"
#undef KERNELS

#define KERNELS(family) TC_ISA(tc_cpu_##family),
extern const tc_kernel *const TC_ISA(tc_cpu_kernels)[];
const tc_kernel *const TC_ISA(tc_cpu_kernels)[] = {
#include "engine/api/lists/cpu_kernels.def"
    NULL};
