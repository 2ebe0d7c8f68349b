#include "cuda/device.h"

TC_CUDA_KERNELS(paste_masks, {0});
