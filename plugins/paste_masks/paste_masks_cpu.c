#include "engine/cpu/cpu.h"

TC_CPU_KERNELS(paste_masks, {0});
