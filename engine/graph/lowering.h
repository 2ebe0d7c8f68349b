/* What a plugin's `lower` works on. It reads sizes at run time, so that any batch works. */
#pragma once

#include "engine/graph/onnx_shorthand.h"

enum { TC_MOST_PLUGIN_PORTS = 5 };

typedef struct tc_lowering {
    const void *params;
    tercel_type type;                        /* of the node's floats */
    tc_shape first_shape;                    /* of input 0, with stand-ins for free sizes */
    tc_value *inputs[TC_MOST_PLUGIN_PORTS];  /* floats come as float32; NULL where omitted */
    tc_value *outputs[TC_MOST_PLUGIN_PORTS]; /* to fill in, in the node's types */
} tc_lowering;
