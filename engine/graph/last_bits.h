/* The last two bits of float32 weights, in a sixteenth of their space.
 *
 * A weight that is multiplied by a scale and divided by it again comes back as itself or as the
 * next number up or down. Its last two bits tell which, so weights that were packed with their
 * layer's scale can be had back exactly. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The product of two such numbers neither overflows nor loses digits as a subnormal one. */
static inline bool tc_is_moderate(float number) {
    return (fabsf(number) >= 0x1p-62F) & (fabsf(number) <= 0x1p62F);
}

bool tc_are_moderate_or_zero(const float *weights, size_t count);

static inline size_t tc_last_bits_bytes(size_t count) {
    return (count + 3) / 4;
}

/* `bits` starts as zeros. */
void tc_save_last_bits(const float *weights, size_t count, uint8_t *bits);
/* Moves each weight to the nearest number that ends in its saved bits. */
void tc_restore_last_bits(float *weights, size_t count, const uint8_t *bits);
