/* Failures in the vision library. Their messages are the core's, for tercel_last_error(). */
#pragma once

#include "internal/core.h"

/* A macro, so that static analysis sees which status comes back. */
#define TC_VISION_FAIL(status, ...) (tc_set_last_error(__VA_ARGS__), (status))
#define TC_VISION_NO_MEMORY() TC_VISION_FAIL(TERCEL_ERROR_MEMORY, "out of memory")

#define TC_VISION_TRY(call)                                                                        \
    do {                                                                                           \
        const tercel_status tc_result = (call);                                                    \
        if (tc_result != TERCEL_OK) return tc_result;                                              \
    } while (0)

#define TC_VISION_REQUIRE(condition, ...)                                                          \
    do {                                                                                           \
        if (!(condition)) return TC_VISION_FAIL(TERCEL_ERROR_ARGUMENT, __VA_ARGS__);               \
    } while (0)
#define TC_VISION_REQUIRE_POINTER(pointer)                                                         \
    TC_VISION_REQUIRE(pointer, "%s: %s is NULL", __func__, #pointer)
