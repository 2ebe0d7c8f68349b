/* The flag that loads plugin libraries. */
#pragma once

#include "cli/base/flags.h"

/* Adds a library's operators to the command's one registry, and points a
 * `const struct tercel_registry *` at that. */
tc_exit tc_flag_plugin(const char *text, void *field);
