/* Offers to join a float16 layer to the one or two before it, where nothing else reads the tensor
 * between them: the pair of a bottleneck, a depthwise layer and its neighbours, a small MLP. */
#include "engine/graph/primitives/fused_layers.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"

#include <string.h>

/* The node whose output only this reader sees. A matrix may have been reshaped on the way. */
static tc_node *hidden_producer(const tc_value *x, bool is_matrix) {
    const int64_t channels = tc_shape_last(&x->tensor.shape);
    while (is_matrix && x->use_count == 1 && tc_made_by(x, TC_PRIM_Reshape))
        x = x->producer->inputs[0];
    return x->use_count == 1 && tc_shape_last(&x->tensor.shape) == channels ? x->producer : NULL;
}

static bool can_precede(const tc_node *node, const tc_layer *next, tc_fused_layers *chain) {
    if (tc_node_is(node, TC_PRIM_LayerGroup) || !tc_layers_of(node, chain)) return false;
    return chain->count < TC_CHAIN_LAYERS &&
           tc_is_matrix_layer(chain->layers) == tc_is_matrix_layer(next) &&
           !tc_layer_input(node, chain->count - 1, TC_IN_RESIDUAL);
}

static tc_status extend_chain(tc_graph *graph, tc_node *node, const tc_device_traits *traits) {
    tc_fused_layers last, chain;
    if (tc_node_has_trait(node, TC_OP_FUSED_LAYERS) || !tc_layers_of(node, &last)) return TERCEL_OK;
    const tc_node *before = hidden_producer(node->inputs[TC_IN_X], tc_is_matrix_layer(last.layers));
    if (!can_precede(before, last.layers, &chain)) return TERCEL_OK;
    tc_value *inputs[TC_CHAIN_LAYERS * TC_LINEAR_INPUTS] = {0};
    tc_value **own = inputs + chain.count * TC_LINEAR_INPUTS;
    memcpy(inputs, before->inputs, before->input_count * sizeof *inputs);
    memcpy(own, node->inputs, node->input_count * sizeof *inputs);
    own[TC_IN_X] = NULL;
    chain.layers[chain.count++] = last.layers[0];
    tc_offer offer = tc_begin_offer(graph, node, traits);
    offer.b.name = before->name;
    tc_value *y = tc_emit(&offer.b, TC_PRIM_LayerChain, &chain, inputs, TC_COUNT(inputs));
    y = tc_emit_reshape(&offer.b, y, node->outputs[0]->tensor.shape);
    return tc_submit_offer(&offer, node->outputs, &y, 1);
}

TC_PASS(tc_chain_layers, graph, traits) {
    if (!traits->referee) return TERCEL_OK;
    TC_FOR_NODES (node, graph) TC_TRY(extend_chain(graph, node, traits));
    return TERCEL_OK;
}
