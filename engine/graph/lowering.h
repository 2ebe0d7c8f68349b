/* What a plugin's `lower` works on. It reads sizes at run time, so that any batch works. */
#pragma once

#include "engine/graph/onnx_shorthand.h"
#include "engine/graph/op.h"

enum { TC_MOST_PLUGIN_INPUTS = 11, TC_MOST_PLUGIN_OUTPUTS = 5 };

typedef struct tc_lowering {
    const void *params;
    tercel_type type; /* of the node's floats */
    size_t input_count;
    tc_tensor given[TC_MOST_PLUGIN_INPUTS];    /* types and shapes, with stand-ins for free sizes */
    tc_value *inputs[TC_MOST_PLUGIN_INPUTS];   /* floats come as float32; NULL where omitted */
    tc_value *outputs[TC_MOST_PLUGIN_OUTPUTS]; /* to fill in, in the node's types */
} tc_lowering;

/* `l` has its parameters, its inputs as the node has them, and `given`. */
tc_status tc_lower(tc_builder *b, const tc_op *op, tc_lowering *l);

/* The `expand` of a plugin whose standard form is as fast as any, and so is its definition. */
tc_status tc_expand_as_lowered(tc_builder *b, const tc_site *site);

/* A float32 result in the node's type. */
static inline tc_value *tc_emit_result(tc_builder *b, const tc_lowering *l, tc_value *y) {
    return tc_emit_onnx_convert(b, y, TERCEL_FLOAT32, l->type);
}

/* Checks that an input, if it is there, is a float tensor of that rank. */
tc_status tc_expect_floats(const tc_lowering *l, size_t input, const char *what, int rank);

/* For formulas. They use the builder `b`. */
#define TC_SUM(x, y) TC_OP(b, TC_ONNX_Add, (x), (y))
#define TC_DIFFERENCE(x, y) TC_OP(b, TC_ONNX_Sub, (x), (y))
#define TC_PRODUCT(x, y) TC_OP(b, TC_ONNX_Mul, (x), (y))
#define TC_QUOTIENT(x, y) TC_OP(b, TC_ONNX_Div, (x), (y))
#define TC_NUMBER(value) tc_emit_float(b, (value))
