/* Division of 31-bit numbers by one that is known on the host, in two instructions. */
#pragma once

#include "cuda/kernels/walk.cuh"

struct tc_int_divisor {
    int value;
    uint32_t multiplier, shift;

    /* Leaves the quotient in `index` and returns the remainder. */
    __device__ int split(int &index) const {
        const int whole = index;
        index = (int)((__umulhi(whole, multiplier) + whole) >> shift);
        return whole - index * value;
    }
};

inline tc_int_divisor tc_int_divisor_for(int64_t value) {
    const tc_divisor wide = tc_divisor_for(value);
    return {(int)value, wide.multiplier, wide.shift};
}
