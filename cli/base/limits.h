/* Limits on the pictures and tensors that the command itself reads or makes. */
#pragma once

#include <stddef.h>

typedef struct tc_own_limits {
    size_t tensor_bytes, image_pixels;
} tc_own_limits;

/* They start at the library's defaults, and --limit moves both alike. */
extern tc_own_limits tc_command_limits;
