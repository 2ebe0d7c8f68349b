/* One call of a function of the user's, with the engine's tensors in their public form. */
#pragma once

#include "engine/backend/backend.h"
#include "engine/graph/attributes.h"
#include "tercel/plugin.h"

/* The parameters of every custom node. */
typedef struct tc_custom_params {
    const tercel_operator_spec *spec;
    int64_t opset;
    const void *theirs;
} tc_custom_params;

/* It lives on the stack, so that running allocates nothing. */
typedef struct tc_custom_call {
    tercel_call view; /* first, so that the user's pointer finds the rest */
    tc_parse *parse;  /* while the node is configured */
    tc_queue *team;   /* while its kernel runs on the tuned CPU */
    bool explained;   /* the user has set the message */
    tercel_tensor inputs[TERCEL_MAX_OPERANDS];
    tercel_result outputs[TERCEL_MAX_OPERANDS];
    const tercel_tensor *input_list[TERCEL_MAX_OPERANDS];
    tercel_result *output_list[TERCEL_MAX_OPERANDS];
} tc_custom_call;

void tc_custom_call_start(tc_custom_call *c, const tc_custom_params *params);
void tc_custom_call_show(tc_custom_call *c, const tc_operands *operands, tercel_memory memory);

/* Passes on what the user's `function` returned, and makes sure that a failure has a message. */
tc_status tc_custom_call_end(const tc_custom_call *c, const char *function, tercel_status status);

/* Starts a call and applies the shape rule, whose answers are then in `c`. Only the number of the
 * outputs matters. */
tc_status tc_custom_call_infer(tc_custom_call *c, const tc_operands *operands);

/* ---- operator.c ---- */

/* `spec` has its defaults filled in. It and `name` must last as long as the operator. */
tc_op tc_op_from_spec(const char *name, const tercel_operator_spec *spec);

/* ---- kernels.c ---- */

/* For a shaped node. A host device always has one. */
const tc_kernel *tc_custom_kernel(const tc_device *device, const tc_node *node);
