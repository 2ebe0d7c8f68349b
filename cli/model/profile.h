/* Where a run's time goes: by step, by kernel, and as a trace. */
#pragma once

#include "bench/tool/timing.h"
#include "cli/base/report.h"

/* The exit status for a measurement, with its message. */
tc_exit tc_from_bench(tercel_status status);

void tc_profile_print(const tc_profile *profile);

/* The fraction of the steps' time that goes to those which a preset added. */
double tc_profile_preset_share(const tc_profile *profile);

/* Adds "profile", a list by step, and "kernels". */
void tc_profile_to_json(const tc_profile *profile, json_t *object);

/* The last run in the Trace Event format, which Perfetto and chrome://tracing open. */
tc_exit tc_profile_save_trace(const tc_profile *profile, const char *path);
