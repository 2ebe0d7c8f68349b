/* Turns a segmentation fault in simulated memory into an explanation. */
#pragma once

/* Installs the handler, once. The one before it, such as a sanitizer's, still runs afterwards. */
void sim_explain_crashes(void);

/* A command that prints the function and line of a code address. Valid until the next call. */
const char *sim_locate_code(const void *address);
