/* A file's inputs, outputs and operators, for people and as JSON. */
#pragma once

#include "cli/base/report.h"

void tc_print_graph(const char *path, const tercel_graph_info *graph);
json_t *tc_graph_to_json(const char *path, const tercel_graph_info *graph);
