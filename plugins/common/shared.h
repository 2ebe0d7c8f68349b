/* For headers that the reference, CPU and CUDA kernels all compile. What decides a result, such as
 * a threshold or the position of a sample, is written once there, and so rounds alike
 * everywhere. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define TC_SHARED static __host__ __device__ __forceinline__
#else
#define TC_SHARED static inline __attribute__((always_inline))
#endif

/* Both give `b` when either is NaN, as the vector instructions do. */
TC_SHARED float tc_lesser(float a, float b) {
    return a < b ? a : b;
}

TC_SHARED float tc_greater(float a, float b) {
    return a > b ? a : b;
}

/* NaN gives `least`, so the result can always be converted to an integer. */
TC_SHARED float tc_confine(float value, float least, float most) {
    return tc_lesser(tc_greater(value, least), most);
}
