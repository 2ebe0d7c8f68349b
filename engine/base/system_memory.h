/* The default source of a model's host memory. Linux grants more than it has and kills the process
 * that touches it, and the C library keeps much of what is freed; this source does neither. */
#pragma once

#include "engine/base/memory.h"

/* It sets the message when it refuses. */
extern const tercel_allocator tc_default_allocator;
