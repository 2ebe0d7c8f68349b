/* Paces the lines of progress: quickly on a terminal, where each replaces the last. */
#include "cli/quantize/tasks.h"

#include <unistd.h>

#include "bench/tool/timing.h"
#include "cli/base/interrupt.h"

enum { FIRST_MS = 500, TERMINAL_MS = 100, LOG_MS = 5000 };

tc_exit tc_show_task(tc_task_display *display, const char *task, size_t done, size_t total) {
    const double now = tc_now_ms();
    if (display->due_ms == 0) display->due_ms = now + FIRST_MS;
    if (now >= display->due_ms) {
        display->due_ms = now + (isatty(STDERR_FILENO) ? TERMINAL_MS : LOG_MS);
        tc_show_progress(done + 1, total, task);
    }
    return tc_check_interrupt();
}
