/* Whether the calling thread's arithmetic flushes subnormal numbers to zero. Many processors take a
 * hundred times as long over them, so steps whose results cannot show the difference do flush. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__SSE2__)

#include <xmmintrin.h>

enum { TC_FLUSH_BITS = 1 << 15 | 1 << 6 }; /* FTZ and DAZ, in MXCSR */

static inline uint64_t tc_float_control(void) {
    return _mm_getcsr();
}

static inline void tc_set_float_control(uint64_t control) {
    _mm_setcsr((unsigned)control);
}

#elif defined(__aarch64__)

enum { TC_FLUSH_BITS = 1 << 24 }; /* FZ, in FPCR */

static inline uint64_t tc_float_control(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}

static inline void tc_set_float_control(uint64_t control) {
    __asm__ volatile("msr fpcr, %0" : : "r"(control) : "memory");
}

#else

enum { TC_FLUSH_BITS = 0 };

static inline uint64_t tc_float_control(void) {
    return 0;
}

static inline void tc_set_float_control(uint64_t control TC_UNUSED) {}

#endif

static inline bool tc_flushes_subnormals(void) {
    return (tc_float_control() & TC_FLUSH_BITS) != 0;
}

/* Gives the control word as it was, for tc_set_float_control(). */
static inline uint64_t tc_flush_subnormals(bool flush) {
    const uint64_t old = tc_float_control();
    const uint64_t wanted = flush ? old | TC_FLUSH_BITS : old & ~(uint64_t)TC_FLUSH_BITS;
    if (wanted != old) tc_set_float_control(wanted);
    return old;
}
