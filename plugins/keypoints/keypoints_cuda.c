#include "cuda/device.h"

TC_CUDA_KERNELS(keypoints, {0});
