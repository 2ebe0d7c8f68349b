/* Offers a normalization that first adds its two inputs, where nothing else reads their sum. */
#include "engine/passes/match.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"

static bool is_like(const tc_value *term, const tc_value *sum) {
    return term->tensor.type == sum->tensor.type &&
           tc_count(&term->tensor) == tc_count(&sum->tensor);
}

/* Of either float type, unlike tc_match_opcode(). */
static bool match_sum(tc_value *x, tc_value *terms[2]) {
    while (x->use_count == 1 && tc_is_reshape(x->producer)) x = x->producer->inputs[0];
    const tc_node *node = x->use_count == 1 ? tc_made_by(x, TC_PRIM_Elementwise) : NULL;
    const tc_program *program = node ? node->params : NULL;
    if (!program || program->length != 1 || program->code[0].code != TC_ADD) return false;
    terms[0] = node->inputs[program->code[0].a];
    terms[1] = node->inputs[program->code[0].b];
    return is_like(terms[0], x) && is_like(terms[1], x);
}

static tc_status offer_sum(tc_graph *graph, tc_node *norm, const tc_device_traits *traits) {
    tc_value *terms[2];
    if (!match_sum(norm->inputs[TC_NORM_X], terms)) return TERCEL_OK;
    const tc_shape shape = norm->outputs[0]->tensor.shape;
    tc_offer offer = tc_begin_offer(graph, norm, traits);
    tc_value *x = tc_emit_reshape(&offer.b, terms[0], shape);
    tc_value *addend = tc_emit_reshape(&offer.b, terms[1], shape);
    tc_value *fused =
        TC_EMIT(&offer.b, TC_PRIM_Normalize, norm->params, x, tc_node_input(norm, TC_NORM_SCALE),
                tc_node_input(norm, TC_NORM_BIAS), addend);
    return tc_submit_offer(&offer, norm->outputs, &fused, 1);
}

TC_PASS(tc_fuse_norm_sums, graph, traits) {
    if (!traits->referee) return TERCEL_OK;
    TC_FOR_NODES (node, graph)
        if (tc_node_is(node, TC_PRIM_Normalize)) TC_TRY(offer_sum(graph, node, traits));
    return TERCEL_OK;
}
