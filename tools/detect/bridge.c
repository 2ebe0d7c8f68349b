/* The core's errors and sized structs, lent to the vision library. */
#include "engine/base/settings.h"
#include "engine/base/sibling.h"
#include "internal/core.h"

#include <stdarg.h>
#include <stdio.h>

void tc_set_last_error(const char *format, ...) {
    char text[TC_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tc_message_set("%s", text);
}

void *tc_open_library(const char *name) {
    return tc_open_sibling(name);
}

tercel_status tc_read_struct(const char *what, const void *theirs, void *ours, size_t our_size) {
    return tc_read_sized(what, theirs, ours, our_size);
}
