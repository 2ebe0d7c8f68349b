/* Results as files for spreadsheets and CI servers. Names and messages stay plain text in both. */
#pragma once

#include "cli/check/outcome.h"

tc_exit tc_export_csv(const json_t *results, const char *path);
tc_exit tc_export_junit(const json_t *results, const char *path);
