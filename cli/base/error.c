/* Failure messages and notes. */
#include "cli/base/error.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/base/text.h"

enum { MESSAGE_BYTES = 8192 };

static _Thread_local char problem[MESSAGE_BYTES];
static atomic_bool progress_is_shown;

void tc_set_problem(const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(problem, message, strlen(message) + 1);
}

const char *tc_problem(void) {
    return problem;
}

tc_exit tc_exit_for(tercel_status failure) {
    const bool machine = failure == TERCEL_ERROR_MEMORY || failure == TERCEL_ERROR_DEVICE ||
                         failure == TERCEL_ERROR_INTERNAL;
    if (failure == TERCEL_ERROR_ACCURACY) return TC_EXIT_DIFFERENT;
    return machine ? TC_EXIT_DEVICE : TC_EXIT_BAD_INPUT;
}

tc_exit tc_from_library(tercel_status status) {
    return status == TERCEL_OK ? TC_EXIT_OK
                               : TC_STOP(tc_exit_for(status), "%s", tercel_last_error());
}

void tc_note(const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    char *printable = tc_printable(message, TC_KEEP_NONE);
    fflush(stdout);
    tc_clear_progress();
    fprintf(stderr, "tercel: %s\n", printable);
    free(printable);
}

void tc_show_progress(size_t number, size_t total, const char *subject) {
    tc_clear_progress();
    progress_is_shown = isatty(STDERR_FILENO);
    char *printable = tc_printable(subject, TC_KEEP_NONE);
    /* Wrapping is turned off meanwhile, since only one line can be taken back. */
    fprintf(stderr, progress_is_shown ? "\033[?7l[%zu/%zu] %s\033[?7h" : "[%zu/%zu] %s\n", number,
            total, printable);
    free(printable);
}

void tc_clear_progress(void) {
    if (atomic_exchange(&progress_is_shown, false)) fputs("\r\033[K", stderr);
}
