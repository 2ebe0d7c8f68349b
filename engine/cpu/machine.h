/* What the CPU backend needs to know of the machine. */
#pragma once

#include "engine/cpu/cpu.h"

/* The physical cores that this process may use, by its affinity and its cgroup's quota. */
size_t tc_usable_cores(void);

tc_cache_sizes tc_measure_caches(void);

void tc_processor_name(char *name, size_t size);

bool tc_processor_has(tc_instruction_set set);
/* For the vectors of a set that it has. */
bool tc_processor_has_vnni(tc_instruction_set set);
