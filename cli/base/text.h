/* Text for people: formatting, and making names from files safe to print. */
#pragma once

#include "cli/base/error.h"

/* These return memory for the caller to free. */
char *tc_text(const char *format, ...) TC_PRINTF(1);
char *tc_text_copy(const char *text);

/* Adds to `*text`, which may be NULL, with `separator` in between. */
void tc_text_join(char **text, const char *separator, const char *format, ...) TC_PRINTF(3);

typedef enum tc_controls { TC_KEEP_NONE, TC_KEEP_LINES, TC_KEEP_ALL } tc_controls;

/* A copy in valid UTF-8, with stray bytes and the control characters not kept escaped as \xNN. */
char *tc_printable(const char *text, tc_controls keep);

/* Terminal columns that valid UTF-8 takes. */
size_t tc_text_width(const char *text);

/* Returned by value, so that `tc_shape_text(...).text` can be an argument. */
typedef struct tc_phrase {
    char text[192];
} tc_phrase;

tc_phrase tc_shape_text(size_t rank, const int64_t *shape); /* "[1,3,?,?]" */
tc_phrase tc_port_shape_text(const tercel_port *port);      /* "[batch,3,640,640]" */
tc_phrase tc_bytes_text(size_t bytes);                      /* "3.5 MiB" */
tc_phrase tc_counted(size_t count, const char *noun);       /* "1 step", "2 steps" */
