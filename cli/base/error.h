/* Exit statuses, and the message that goes with a failure. A function that fails records why and
 * returns the status; main() prints the message once. */
#pragma once

#include "tercel/tercel.h"

typedef enum tc_exit {
    TC_EXIT_OK = 0,
    TC_EXIT_DIFFERENT = 1,
    TC_EXIT_BAD_INPUT = 2,
    TC_EXIT_DEVICE = 3, /* or memory */
    TC_EXIT_INTERRUPTED = 130
} tc_exit;

#define TC_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns from the calling function if `call` fails. */
#define TC_NEED(call)                                                                              \
    do {                                                                                           \
        const tc_exit tc_needed = (call);                                                          \
        if (tc_needed != TC_EXIT_OK) return tc_needed;                                             \
    } while (0)

/* Macros, so that static analysis sees which status comes back. */
#define TC_STOP(status, ...) (tc_set_problem(__VA_ARGS__), (status))
#define TC_REFUSE(...) TC_STOP(TC_EXIT_BAD_INPUT, __VA_ARGS__)

/* The arguments may include tc_problem(), to add to the message. */
void tc_set_problem(const char *format, ...) TC_PRINTF(1);

/* This thread's last message, or "". */
const char *tc_problem(void);

/* Passes `status` on; if it is a failure, its message gets "subject: " in front. */
static inline tc_exit tc_about(const char *subject, tc_exit status) {
    if (status != TC_EXIT_OK) tc_set_problem("%s: %s", subject, tc_problem());
    return status;
}

tc_exit tc_exit_for(tercel_status failure);

/* The exit status for a library call, with the library's message. */
tc_exit tc_from_library(tercel_status status);

/* One line on standard error, whatever the names in it hold. */
void tc_note(const char *format, ...) TC_PRINTF(1);

/* "[3/20] subject" on standard error. On a terminal it stays only until the next note or clear. */
void tc_show_progress(size_t number, size_t total, const char *subject);
void tc_clear_progress(void);
