/* Runs one entry of a suite. Its relative paths start from the folder of `suite_path`. */
#pragma once

#include "cli/check/checker.h"
#include "cli/suite/suite.h"

/* Fills `result` as a tc_checker does. A tolerance in `settings` overrides the entry's. */
tc_exit tc_check_entry(const tc_suite_entry *entry, const char *suite_path,
                       const tc_check_settings *settings, json_t *result);

/* Claims its model, inputs and expected outputs as inputs, even if it is disabled. */
tc_exit tc_claim_entry(const tc_suite_entry *entry, const char *suite_path);
