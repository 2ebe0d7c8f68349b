/* A pipeline's own inputs and outputs. */
#include "tools/detect/pipeline.h"

const char *const tc_pipeline_input_names[] = {[TC_IN_TABLE] = "preset/frames",
                                               [TC_IN_CANVAS] = "preset/canvas",
                                               [TC_IN_OFFSETS] = "preset/offsets",
                                               [TC_IN_SCALES] = "preset/scales",
                                               [TC_IN_SIDES] = "preset/sides"};

static tc_status add_input(tc_graph *graph, tc_value *input, tercel_type type, tc_shape shape,
                           const char *const *dim_names) {
    TC_TRY_MEMORY(input);
    TC_TRY(tc_declare(graph, input, type, &shape, dim_names));
    TC_PUSH(graph->pool, &graph->inputs, input);
    return TERCEL_OK;
}

tc_value *tc_new_pipeline_input(tc_pipeline *p, const char *name, tercel_type type, tc_shape shape,
                                const char *const *dim_names) {
    tc_builder *b = p->b;
    tc_value *input = tc_value_create(b->graph, name);
    if (b->status == TERCEL_OK) b->status = add_input(b->graph, input, type, shape, dim_names);
    return b->status == TERCEL_OK ? input : &b->failed;
}

static tc_status add_output(tc_pipeline *p, const char *name, tc_value *output, tercel_type type,
                            tc_shape shape) {
    output->name = name;
    TC_TRY(tc_declare(p->b->graph, output, type, &shape, (const char *[TC_MAX_RANK]){"batch"}));
    TC_PUSH(p->b->graph->pool, &p->outputs, output);
    return TERCEL_OK;
}

void tc_add_pipeline_output(tc_pipeline *p, const char *name, tc_value *value, tercel_type type,
                            tc_shape shape) {
    tc_value *output = TC_OP(p->b, TC_ONNX_Identity, value);
    if (p->b->status == TERCEL_OK) p->b->status = add_output(p, name, output, type, shape);
}
