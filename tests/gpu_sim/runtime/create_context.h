/* Every driver has this function, though the headers of CUDA 13 name only a later form. */
#pragma once

#include <cuda.h>

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);
