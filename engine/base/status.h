/* Failures: a status travels up the stack, and its message waits in a per-thread buffer, so that
 * reporting an error can never itself fail. */
#pragma once

#include "tercel/tercel.h"

typedef tercel_status tc_status;

enum { TC_MESSAGE_BYTES = 4096 };

#define TC_UNUSED __attribute__((unused))
#define TC_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define TC_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TC_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TC_MAX(a, b) ((a) > (b) ? (a) : (b))

void tc_message_set(const char *format, ...) TC_PRINTF(1);
void tc_message_prefix(const char *format, ...) TC_PRINTF(1);
void tc_message_append(const char *format, ...) TC_PRINTF(1);

/* This thread's buffer. The CUDA library has its own copy of this file, and borrows the core's
 * buffer through tc_message_share(). */
char *tc_message_buffer(void);
void tc_message_share(char *(*buffer)(void));

/* Each sets the message and evaluates to the status. Say what was expected and what came. */
#define TC_FAIL(status, ...) (tc_message_set(__VA_ARGS__), (status))
#define TC_INVALID(...) TC_FAIL(TERCEL_ERROR_INVALID, __VA_ARGS__)
#define TC_UNSUPPORTED(...) TC_FAIL(TERCEL_ERROR_UNSUPPORTED, __VA_ARGS__)

/* Returns from the calling function if `expression` fails. */
#define TC_TRY(expression)                                                                         \
    do {                                                                                           \
        const tc_status tried_ = (expression);                                                     \
        if (tried_ != TERCEL_OK) return tried_;                                                    \
    } while (0)

/* The same, putting "context: " before the message. */
#define TC_TRY_IN(expression, ...)                                                                 \
    do {                                                                                           \
        const tc_status tried_ = (expression);                                                     \
        if (tried_ != TERCEL_OK) return tc_message_prefix(__VA_ARGS__), tried_;                    \
    } while (0)

/* Returns TERCEL_ERROR_INVALID with the message unless `condition` holds. */
#define TC_REQUIRE(condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition)) return TC_INVALID(__VA_ARGS__);                                          \
    } while (0)
