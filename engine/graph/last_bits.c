/* Each quarter of the weights has its own two bits of every byte, so that the loops vectorize. */
#include "engine/graph/last_bits.h"

#include "engine/base/status.h"

#include <string.h>

static uint32_t bits_of(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

bool tc_are_moderate_or_zero(const float *weights, size_t count) {
    int all = 1;
    /* By its bits, since a thread that flushes subnormal numbers finds them equal to zero. */
    for (size_t i = 0; i < count; i++)
        all &= (int)tc_is_moderate(weights[i]) | (bits_of(weights[i]) << 1 == 0);
    return all;
}

void tc_save_last_bits(const float *weights, size_t count, uint8_t *restrict bits) {
    const size_t quarter = tc_last_bits_bytes(count);
    for (size_t first = 0, shift = 0; first < count; first += quarter, shift += 2) {
        const size_t length = TC_MIN(count - first, quarter);
        for (size_t i = 0; i < length; i++) bits[i] |= (bits_of(weights[first + i]) & 3) << shift;
    }
}

void tc_restore_last_bits(float *restrict weights, size_t count, const uint8_t *bits) {
    const size_t quarter = tc_last_bits_bytes(count);
    for (size_t first = 0, shift = 0; first < count; first += quarter, shift += 2) {
        const size_t length = TC_MIN(count - first, quarter);
        for (size_t i = 0; i < length; i++) {
            const uint32_t below = bits_of(weights[first + i]) - 1;
            const uint32_t exact = below + (((uint32_t)(bits[i] >> shift) - below) & 3);
            memcpy(&weights[first + i], &exact, sizeof exact);
        }
    }
}
