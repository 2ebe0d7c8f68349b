/* Judges each channel of a tensor at its own scale, so that boxes in pixels cannot hide wrong
 * scores. `verify` and `compare` both ask it. */
#pragma once

#include "engine/base/tensor.h"
#include "tercel/accuracy.h"

/* The tensors hold real numbers or integers, in one shape. Only finite pairs count. */
tc_status tc_find_wrong_channel(tc_pool *pool, const tc_tensor *got, const tc_tensor *want,
                                const tercel_channel_tolerance *tolerance,
                                tercel_wrong_channel *wrong);
