/* Choosing how many channels a thread of a sampling kernel moves at once. */
#pragma once

#include "cuda/kernels/elements.cuh"

template <typename T, int N> struct tc_pack {
    using element = T;
    static constexpr int lanes = N;
};

/* Calls `launch` with a tc_pack: 16 bytes if everything is a multiple of that, or one element.
 * `addresses` and `counts` are the bitwise or of all addresses, and of all pitches and sizes. */
template <typename Launch>
cudaError_t tc_with_pack(int element_size, uintptr_t addresses, int64_t counts, Launch launch) {
    const bool whole = addresses % 16 == 0 && counts % (16 / element_size) == 0;
    if (element_size == sizeof(__half))
        return whole ? launch(tc_pack<__half, 8>()) : launch(tc_pack<__half, 1>());
    return whole ? launch(tc_pack<float, 4>()) : launch(tc_pack<float, 1>());
}
