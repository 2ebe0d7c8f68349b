/* The entry of tc_backend that counts a step's launches. */
#pragma once

#include "cuda/device.h"

tc_status tc_cuda_count_launches(const tc_kernel *kernel, const tc_launch *launch,
                                 tc_launch_tally *tally);
