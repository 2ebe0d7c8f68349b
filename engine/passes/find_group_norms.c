/* Group and instance normalization expand into rows of a channels-first image, which would cost a
 * transpose on either side. This pass puts them on the channels-last image, wrapped in transposes
 * that cancel as a convolution's do. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* Steps over an operation with a constant that holds nothing but its neutral element. */
static tc_value *skip_neutral(tc_value *value, tc_opcode code, float neutral) {
    tc_operation o;
    if (!tc_match_opcode(value, code, &o) || !o.b->constant || !o.b->tensor.data ||
        !tc_shape_equal(&o.a->tensor.shape, &value->tensor.shape))
        return value;
    for (int64_t i = 0; i < tc_count(&o.b->tensor); i++)
        if (tc_real_at(&o.b->tensor, i) != neutral) return value;
    return o.a;
}

/* A group of one or two channels uses little of each line of the cache that it reads. On a large
 * image that costs more than the transposes. */
static bool pays(int64_t pixels, int64_t channels_in_group) {
    enum { FEWEST_CHANNELS = 4, FEW_PIXELS = 64 * 64 };
    return pixels > 1 && (channels_in_group >= FEWEST_CHANNELS || pixels <= FEW_PIXELS);
}

/* PyTorch writes GroupNorm as an InstanceNormalization of [N,groups,-1] with ones and zeros. */
static tc_value *find(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    const tc_shape *image = &node->outputs[0]->tensor.shape;
    if (!tc_node_is(node, TC_PRIM_Reshape) || image->rank != 4) return NULL;
    tc_value *rows = skip_neutral(skip_neutral(node->inputs[0], TC_ADD, 0), TC_MULTIPLY, 1);
    const tc_node *norm = tc_made_by(tc_before_reshapes(rows), TC_PRIM_Normalize);
    if (!norm || tc_node_input(norm, TC_NORM_SCALE) || tc_node_input(norm, TC_NORM_BIAS))
        return NULL;
    tc_value *x = tc_before_reshapes(norm->inputs[TC_NORM_X]);
    tc_normalize_params params = *(const tc_normalize_params *)norm->params;
    const int64_t length = tc_shape_last(&rows->tensor.shape), pixels = tc_shape_span(image, 2, 4);
    if (params.groups || !tc_shape_equal(&x->tensor.shape, image) ||
        length != tc_shape_last(&norm->outputs[0]->tensor.shape) || length % pixels != 0 ||
        image->dims[1] % (length / pixels) != 0 || image->dims[1] > INT32_MAX ||
        !pays(pixels, length / pixels))
        return NULL;
    params.groups = (int)(image->dims[1] / (length / pixels));
    b->name = norm->name;
    return tc_emit_channels_first(
        b, TC_EMIT(b, TC_PRIM_Normalize, &params, tc_emit_channels_last(b, x)));
}

TC_PASS(tc_find_group_norms, graph, traits) {
    return traits->normalizes_groups ? tc_rewrite_nodes(graph, find, NULL) : TERCEL_OK;
}
