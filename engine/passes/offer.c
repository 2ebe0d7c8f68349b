/* Puts a fusion and its parts before the referee, and keeps one of the two. */
#include "engine/passes/offer.h"

tc_offer tc_begin_offer(tc_graph *graph, tc_node *node, const tc_device_traits *traits) {
    return (tc_offer){
        .b = tc_builder_at(graph, node), .referee = traits->referee, .first_id = graph->node_count};
}

static tc_status judge(tc_offer *offer, tc_pool *scratch, tc_value *const *old,
                       tc_value *const *fused, size_t count) {
    tc_excerpt parts = {0}, whole = {0};
    for (size_t i = 0; i < count; i++) {
        const tc_tensor *before = &old[i]->tensor, *after = &fused[i]->tensor;
        if (before->type != after->type || !tc_shape_equal(&before->shape, &after->shape))
            return TC_FAIL(TERCEL_ERROR_INTERNAL, "a fusion turns %s into %s",
                           TC_TENSOR_TEXT(before), TC_TENSOR_TEXT(after));
        TC_PUSH(scratch, &parts.outputs, old[i]);
        TC_PUSH(scratch, &whole.outputs, fused[i]);
    }
    TC_TRY(tc_excerpt_find_new_nodes(scratch, &whole, offer->first_id));
    parts.inputs = whole.inputs;
    bool closed;
    TC_TRY(tc_excerpt_find_nodes(scratch, &parts, &closed));
    offer->taken = closed;
    return closed && offer->referee
               ? offer->referee->judge(offer->referee, &parts, &whole, &offer->taken)
               : TERCEL_OK;
}

tc_status tc_submit_offer(tc_offer *offer, tc_value *const *old, tc_value *const *fused,
                          size_t count) {
    TC_TRY(offer->b.status);
    tc_graph *graph = offer->b.graph;
    tc_pool scratch = {.allocator = graph->pool->allocator};
    const tc_status status = judge(offer, &scratch, old, fused, count);
    tc_pool_free(&scratch);
    TC_TRY(status);
    for (size_t i = 0; offer->taken && i < count; i++) tc_value_replace(old[i], fused[i]);
    for (size_t i = 0; i < count; i++) tc_prune(graph, (offer->taken ? old : fused)[i]->producer);
    return TERCEL_OK;
}
