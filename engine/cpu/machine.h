/* What the CPU backend needs to know of the machine. `root` goes before /proc and /sys, and is ""
 * except in tests. */
#pragma once

#include "engine/cpu/cpu.h"

/* The physical cores that this process may use, by its affinity and its cgroup's quota. Little ones
 * beside big ones do not count. */
size_t tc_usable_cores(const char *root);

/* These two are of the quickest core. */
tc_cache_sizes tc_measure_caches(const char *root);
void tc_processor_name(const char *root, char *name, size_t size);

bool tc_processor_has(tc_instruction_set set);
/* For the vectors of a set that it has. */
tc_integer_products tc_processor_products(tc_instruction_set set);
