/* Finds each layer's operands among a fused node's. */
#include "cuda/ops/tensor/layers.h"

static tc_weight_layout layout_of(const tc_layer *layer) {
    const int64_t taps = layer->window.kernel[0] * layer->window.kernel[1];
    const tc_weight_layout dense = {
        .type = TERCEL_FLOAT16, .rows = layer->inputs, .columns = taps, .channel = TC_BY_MATRIX};
    const tc_weight_layout depthwise = {
        .type = TERCEL_FLOAT32, .rows = layer->inputs, .columns = taps, .channel = TC_BY_ROW};
    const tc_weight_layout turned = {.type = TERCEL_FLOAT16,
                                     .rows = layer->inputs,
                                     .columns = layer->outputs,
                                     .channel = TC_BY_COLUMN};
    return layer->form == TC_DEPTHWISE ? depthwise : layer->form == TC_MATRIX ? turned : dense;
}

tc_status tc_pack_layers(tc_setup *setup, tc_packed_layers *packed) {
    const tc_node *node = setup->operands.node;
    if (!tc_layers_of(node, &packed->fused))
        return TC_FAIL(TERCEL_ERROR_INTERNAL, "a kernel was given a layer that it cannot run");
    for (int i = 0; i < packed->fused.count; i++) {
        setup->baked_inputs |= (TC_BIT(TC_IN_W) | TC_BIT(TC_IN_SCALE)) << i * TC_LINEAR_INPUTS;
        TC_TRY(tc_pack_constant(setup, layout_of(&packed->fused.layers[i]),
                                tc_layer_input(node, i, TC_IN_W),
                                tc_layer_input(node, i, TC_IN_SCALE), &packed->weights[i]));
    }
    return TERCEL_OK;
}

tc_epilogue_operands tc_epilogue_of_layer(const tc_launch *launch, const tc_fused_layers *fused,
                                          int index) {
    return tc_epilogue_at(launch, &fused->layers[index].epilogue, (size_t)index * TC_LINEAR_INPUTS);
}
