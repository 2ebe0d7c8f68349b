/* The inputs and outputs of a config.pbtxt, against those of the model. */
#pragma once

#include "serving/triton/server.h"

#include <jansson.h>

/* Lists the model's inputs if the configuration has none, and likewise its outputs. */
triton_error tc_complete_ports(json_t *config, const tercel_graph_info *graph);

/* Finds at load what would fail every request. */
triton_error tc_check_ports(const json_t *config, const tercel_graph_info *graph);
