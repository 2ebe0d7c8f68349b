/* Broadcasting between operands, as it is today and as it was before opset 7. */
#include "engine/ops/math/broadcast.h"

#include "engine/graph/builder.h"

enum { FIRST_MODERN_OPSET = 7 };

tc_status tc_infer_broadcast(const tc_call *call, tercel_type type) {
    tc_shape shape = {0};
    for (size_t i = 0; i < call->input_count; i++)
        TC_TRY(tc_shape_broadcast(&shape, &call->inputs[i]->shape, &shape));
    tc_set_output(call, 0, type, shape);
    return TERCEL_OK;
}

tc_status tc_expect_operands(const tc_call *call, unsigned classes) {
    TC_TRY(tc_expect_type(call->inputs[0], "each input", classes));
    for (size_t i = 1; i < call->input_count; i++) {
        TC_REQUIRE(call->inputs[i], "input %zu is required", i);
        TC_REQUIRE(call->inputs[i]->type == call->inputs[0]->type,
                   "the inputs must have one type, but input 0 is %s and input %zu is %s",
                   tc_type_name(call->inputs[0]->type), i, tc_type_name(call->inputs[i]->type));
    }
    return TERCEL_OK;
}

static bool lines_up_at_axis(const tc_legacy_broadcast *legacy, const tc_shape *x,
                             const tc_shape *y) {
    if (!legacy->if_it_fits) return tc_shape_count(y) != 1;
    return y->rank == 1 && x->rank > legacy->axis && y->dims[0] == x->dims[legacy->axis];
}

static tc_status expand_legacy(tc_builder *b, const tc_site *site) {
    const tc_legacy_broadcast *legacy = site->params;
    tc_value *x = site->inputs[0], *y = site->inputs[1];
    const tc_shape *whole = &x->tensor.shape;
    tc_shape part = y->tensor.shape;
    if (lines_up_at_axis(legacy, whole, &part)) {
        int axis;
        TC_TRY(tc_resolve_axis(legacy->axis, whole->rank, &axis));
        TC_REQUIRE(axis + part.rank <= whole->rank, "%s does not fit into %s at axis %d",
                   TC_SHAPE_TEXT(&part), TC_SHAPE_TEXT(whole), axis);
        while (axis + part.rank < whole->rank) part.dims[part.rank++] = 1;
    }
    site->outputs[0] = TC_OP(b, legacy->modern->id, x, tc_emit_reshape(b, y, part));
    return TERCEL_OK;
}

static void become_legacy(tc_parse *p, tc_legacy_broadcast *params, int64_t axis, bool if_it_fits) {
    static const tc_op legacy = {.name = "tercel.LegacyBroadcast",
                                 .domain = TC_DOMAIN_PRIM,
                                 .inputs = {2, 2},
                                 .outputs = {1, 1},
                                 .params_size = sizeof(tc_legacy_broadcast),
                                 .expand = expand_legacy};
    *params = (tc_legacy_broadcast){p->node->op, axis, if_it_fits};
    p->node->op = &legacy;
}

tc_status tc_parse_legacy_axis(tc_parse *p, void *params) {
    if (p->opset >= FIRST_MODERN_OPSET) return TERCEL_OK;
    const int64_t axis = tc_attribute_int(p, "axis", 0);
    if (tc_attribute_flag(p, "broadcast", false) && tc_has_attribute(p, "axis"))
        become_legacy(p, params, axis, false);
    return TERCEL_OK;
}

tc_status tc_parse_legacy_channels(tc_parse *p, void *params) {
    if (p->opset < FIRST_MODERN_OPSET) become_legacy(p, params, 1, true);
    return TERCEL_OK;
}
