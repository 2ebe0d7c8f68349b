/* The flag that moves the library's limits. */
#pragma once

#include "cli/base/flags.h"

/* Reads NAME=N into a tercel_limits. N may end in K, M or G, powers of 1024. */
tc_exit tc_flag_limit(const char *text, void *field);
