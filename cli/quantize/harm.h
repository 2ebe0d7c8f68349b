/* `compare FLOAT INT8`: holds a quantized file to the float one. */
#pragma once

#include "cli/model/feed.h"
#include "cli/model/session.h"

typedef struct tc_harm_request {
    const char *float_path, *int8_path, *preset;
    const tc_input_settings *inputs; /* its files may be folders */
    const tc_engine_settings *engine;
    double max_change; /* 0 for the default */
    bool json;
} tc_harm_request;

tc_exit tc_compare_quantized(const tc_harm_request *request);
