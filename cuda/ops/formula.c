#include "cuda/device.h"

TC_CUDA_KERNELS(formula, {0});
