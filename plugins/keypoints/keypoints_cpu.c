#include "engine/cpu/cpu.h"

TC_CPU_KERNELS(keypoints, {0});
