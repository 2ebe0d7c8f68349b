/* Errors, log lines and element types, from Tercel's terms to Triton's. */
#pragma once

#include "serving/triton/server.h"

/* Returns from the calling function if `call` fails. */
#define TC_PASS(call)                                                                              \
    do {                                                                                           \
        const triton_error passed_ = (call);                                                       \
        if (passed_) return passed_;                                                               \
    } while (0)

/* Returns an error from the calling function unless `condition` holds. */
#define TC_DEMAND(condition, code, ...)                                                            \
    do {                                                                                           \
        if (!(condition)) return tc_triton_error((code), __VA_ARGS__);                             \
    } while (0)
#define TC_DEMAND_MEMORY(pointer) TC_DEMAND(pointer, TRITON_UNAVAILABLE, "out of memory")

triton_error tc_triton_error(int code, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* With the library's message. */
triton_error tc_triton_status(tercel_status status);

/* Logs and frees a failure that no one else can be told of. */
void tc_triton_report(triton_error error);

/* A tercel_log_fn. */
void tc_triton_log(void *user, tercel_log_level level, const char *message);

/* Such as "FP32"; NULL for a type that the backend does not carry. */
const char *tc_triton_type_name(tercel_type type);
