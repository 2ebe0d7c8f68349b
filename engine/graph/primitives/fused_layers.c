/* Shape rules and costs of TC_PRIM_LayerChain and TC_PRIM_LayerGroup. */
#include "engine/graph/primitives/fused_layers.h"

#include "engine/graph/op.h"

static tc_tensor output_of(const tc_call *call, int index) {
    const tc_layer *layer = &((const tc_fused_layers *)call->params)->layers[index];
    tc_tensor y = {.type = TERCEL_FLOAT16, .shape = call->inputs[TC_IN_X]->shape};
    if (!tc_is_matrix_layer(layer)) {
        y.shape.dims[1] = layer->window.output[0];
        y.shape.dims[2] = layer->window.output[1];
    }
    y.shape.dims[y.shape.rank - 1] = layer->outputs;
    tc_finish_output(&layer->epilogue, &y);
    return y;
}

/* The outputs are those of the last layers. */
static tc_status infer(const tc_call *call) {
    const int first = ((const tc_fused_layers *)call->params)->count - (int)call->output_count;
    for (size_t i = 0; i < call->output_count; i++) {
        const tc_tensor y = output_of(call, first + (int)i);
        tc_set_output(call, i, y.type, y.shape);
    }
    return TERCEL_OK;
}

static double flops(const tc_call *call) {
    const tc_fused_layers *fused = call->params;
    double sum = 0;
    for (int i = 0; i < fused->count; i++) {
        const tc_tensor y = output_of(call, i);
        sum += 2.0 * (double)tc_count(&y) * (double)tc_layer_depth(&fused->layers[i]);
    }
    return sum;
}

#define FUSION(name, most_outputs)                                                                 \
    TC_OPERATOR(PRIM, name, .inputs = {2, TC_MOST_LAYERS * TC_LINEAR_INPUTS},                      \
                .outputs = {1, (most_outputs)}, .params_size = sizeof(tc_fused_layers),            \
                .infer = infer, .flops = flops)

FUSION(LayerChain, 1);
FUSION(LayerGroup, TC_MOST_LAYERS);
