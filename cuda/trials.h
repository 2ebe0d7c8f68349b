/* Checking and timing kernels on the GPU. */
#pragma once

#include "engine/backend/trials.h"

extern const tc_trial_tools tc_cuda_trial_tools;
