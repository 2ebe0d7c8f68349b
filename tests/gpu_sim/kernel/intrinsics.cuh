/* Device functions that involve one thread only: atomics, bit tricks, conversions and math. */
#pragma once

#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

template <typename T> void __stwb(T *address, T value) {
    *address = value;
}

template <typename T> T __ldg(const T *address) {
    return *address;
}

template <typename A, typename B> auto min(A a, B b) -> decltype(a + b) {
    using T = decltype(a + b);
    return (T)b < (T)a || __builtin_isnan((double)a) ? b : a;
}

template <typename A, typename B> auto max(A a, B b) -> decltype(a + b) {
    using T = decltype(a + b);
    return (T)b > (T)a || __builtin_isnan((double)a) ? b : a;
}

/* Threads change only at barriers and collectives, so a plain update is atomic. The operand's type
 * follows the address, as with NVIDIA's overloads. */
#define SIM_ATOMIC(name, update)                                                                   \
    template <typename T> T name(T *address, decltype(T()) value) {                                \
        const T old = *address;                                                                    \
        *address = (update);                                                                       \
        return old;                                                                                \
    }
SIM_ATOMIC(atomicAdd, old + value)
SIM_ATOMIC(atomicSub, old - value)
SIM_ATOMIC(atomicMin, min(old, value))
SIM_ATOMIC(atomicMax, max(old, value))
SIM_ATOMIC(atomicAnd, (old & value))
SIM_ATOMIC(atomicOr, old | value)
SIM_ATOMIC(atomicXor, old ^ value)
SIM_ATOMIC(atomicExch, value)
SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
#undef SIM_ATOMIC

template <typename T> T atomicCAS(T *address, decltype(T()) expected, decltype(T()) value) {
    return atomicExch(address, *address == expected ? value : *address);
}

/* Rounding conversions saturate on a GPU. NaN gives 0 in 32 bits. */
inline int sim_saturate(double value) {
    return isnan(value) ? 0 : (int)fmin(fmax(value, INT32_MIN), INT32_MAX);
}

inline unsigned sim_reverse_bits(unsigned bits) {
    unsigned reversed = 0;
    for (int i = 0; i < 32; i++) reversed |= (bits >> i & 1) << (31 - i);
    return reversed;
}

// clang-format off
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) { return sim_reverse_bits(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (__uint128_t)a * b >> 64; }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

inline int __float2int_rn(float x) { return sim_saturate(rintf(x)); }
inline int __float2int_rz(float x) { return sim_saturate(truncf(x)); }
inline int __float2int_rd(float x) { return sim_saturate(floorf(x)); }
inline int __float2int_ru(float x) { return sim_saturate(ceilf(x)); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __fdividef(float a, float b) { return a / b; }

/* Exact in double, so rounded once. */
inline __half __hfma(__half a, __half b, __half c) { return __double2half((double)__half2float(a) * __half2float(b) + __half2float(c)); }
inline __half2 __hfma2(const __half2 &a, const __half2 &b, const __half2 &c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
// clang-format on

/* The fast approximations are exact here. glibc declares these names, hence the macros. */
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
