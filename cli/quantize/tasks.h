/* Shows how far a quantizer has come, on standard error. */
#pragma once

#include "cli/base/error.h"

/* Start it as {0}. */
typedef struct tc_task_display {
    double due_ms;
} tc_task_display;

/* A short job shows nothing. It fails once the command is interrupted. */
tc_exit tc_show_task(tc_task_display *display, const char *task, size_t done, size_t total);
