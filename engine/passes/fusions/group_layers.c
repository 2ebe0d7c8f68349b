/* Offers TC_PRIM_LayerGroup for dense float16 layers that read the same tensor, and for layers that
 * could read an image or a residual before it is enlarged and joined to another. */
#include "engine/graph/primitives/fused_layers.h"
#include "engine/passes/match.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"

#include <string.h>

typedef struct group {
    tc_fused_layers fused;
    tc_node *members[TC_MOST_LAYERS];
    const bool *passed; /* by node: it has had its turn, so it comes too early to join */
} group;

static bool match_dense(const tc_node *node, tc_layer *layer) {
    tc_fused_layers alone;
    if (tc_node_has_trait(node, TC_OP_FUSED_LAYERS) || !tc_layers_of(node, &alone)) return false;
    *layer = alone.layers[0];
    return layer->form != TC_DEPTHWISE;
}

/* ---- Siblings -------------------------------------------------------------------------------- */

static bool reads_alike(const group *g, const tc_node *node, const tc_layer *layer) {
    const tc_layer *first = g->fused.layers;
    const tc_value *x = g->members[0]->inputs[TC_IN_X], *own = node->inputs[TC_IN_X];
    return tc_is_matrix_layer(layer) == tc_is_matrix_layer(first) &&
           layer->inputs == first->inputs &&
           memcmp(&layer->window, &first->window, sizeof first->window) == 0 &&
           (tc_is_matrix_layer(layer) || own == x);
}

/* They all run in the first one's place, where a later one's residual may not exist yet. */
static void add_readers(group *g, const tc_value *x) {
    enum { MOST_USES = 64 };
    if (x->use_count > MOST_USES) return;
    TC_FOR_USES (use, x) {
        tc_layer layer;
        if (tc_node_is(use->node, TC_PRIM_Reshape)) add_readers(g, use->node->outputs[0]);
        if (g->fused.count == TC_MOST_LAYERS || use->index != TC_IN_X ||
            !match_dense(use->node, &layer) || g->passed[use->node->id] ||
            tc_node_input(use->node, TC_IN_RESIDUAL) || !reads_alike(g, use->node, &layer))
            continue;
        g->members[g->fused.count] = use->node;
        g->fused.layers[g->fused.count++] = layer;
    }
}

/* ---- Sources --------------------------------------------------------------------------------- */

static bool repeats_each(const tc_value *table, int64_t size, int shift) {
    const int64_t count = table->tensor.shape.dims[0];
    bool repeats = count == size << shift;
    for (int64_t i = 0; repeats && i < count; i++)
        repeats = tc_integer_at(&table->tensor, 2 * i) == i >> shift;
    return repeats;
}

/* If `value` is an image with each pixel repeated 2^shift times along both axes: that shift. */
static int enlargement_of(const tc_value *value) {
    enum { MOST_SHIFT = 3 };
    const tc_node *resize = tc_made_by(value, TC_PRIM_Resize);
    if (!resize || !((const tc_resize_params *)resize->params)->nearest) return 0;
    const int64_t *dims = resize->inputs[0]->tensor.shape.dims;
    for (int shift = 1; shift <= MOST_SHIFT; shift++)
        if (repeats_each(resize->inputs[TC_IN_ROWS], dims[1], shift) &&
            repeats_each(resize->inputs[TC_IN_COLUMNS], dims[2], shift))
            return shift;
    return 0;
}

static bool only_pointwise_layers_read(const tc_value *value) {
    tc_layer layer;
    TC_FOR_USES (use, value)
        if (use->index != TC_IN_X || !match_dense(use->node, &layer) ||
            tc_is_matrix_layer(&layer) || !tc_is_pointwise(&layer.window))
            return false;
    return true;
}

/* A part that a step would have to write into its Concat. */
static bool costs_a_copy(const tc_value *part) {
    return part->use_count == 1 && (enlargement_of(part) || tc_is_channel_slice(part));
}

/* Fills in the one or two values that X is made of, if reading those saves a step. */
static bool find_parts(tc_value *x, tc_value *parts[2]) {
    const tc_node *concat = tc_made_by(x, TC_ONNX_Concat);
    if (!only_pointwise_layers_read(x)) return false;
    parts[0] = concat ? concat->inputs[0] : x;
    parts[1] = concat && concat->input_count == 2 ? concat->inputs[1] : NULL;
    if (!concat) return enlargement_of(x);
    const int64_t first = tc_shape_last(&parts[0]->tensor.shape);
    return parts[1] && first < tc_shape_last(&x->tensor.shape) && first > 0 &&
           first % TC_CHANNEL_MULTIPLE == 0 && (costs_a_copy(parts[0]) || costs_a_copy(parts[1]));
}

/* A slice is taken anew, so that the old one counts among the parts. */
static tc_value *source_of(tc_builder *b, tc_value *part, int *shift) {
    *shift = enlargement_of(part);
    if (*shift) return part->producer->inputs[0];
    return tc_is_channel_slice(part)
               ? TC_EMIT(b, TC_PRIM_Copy, part->producer->params, part->producer->inputs[0])
               : part;
}

/* ---- Offering -------------------------------------------------------------------------------- */

static bool has_enlarged_residual(const tc_node *node, const tc_layer *layer) {
    const tc_value *residual = tc_node_input(node, TC_IN_RESIDUAL);
    return residual && residual->use_count == 1 && !tc_is_matrix_layer(layer) &&
           enlargement_of(residual);
}

/* Matrices are read before their reshapes, so that one input stands for every member's. */
static void gather_inputs(tc_builder *b, group *g, tc_value *const *parts, tc_value **inputs) {
    for (int i = 0; i < g->fused.count; i++) {
        const tc_node *node = g->members[i];
        tc_value **own = inputs + i * TC_LINEAR_INPUTS;
        memcpy(own + 1, node->inputs + 1, (node->input_count - 1) * sizeof *own);
        if (has_enlarged_residual(node, &g->fused.layers[i]))
            own[TC_IN_RESIDUAL] =
                source_of(b, own[TC_IN_RESIDUAL], &g->fused.layers[i].residual_shift);
    }
    tc_value *x = g->members[0]->inputs[TC_IN_X];
    if (parts[0])
        inputs[TC_IN_X] = source_of(b, parts[0], &g->fused.source_shifts[0]);
    else
        inputs[TC_IN_X] = tc_is_matrix_layer(g->fused.layers)
                              ? tc_emit_reshape(b, tc_before_reshapes(x), x->tensor.shape)
                              : x;
    if (parts[1]) inputs[TC_SECOND_SOURCE] = source_of(b, parts[1], &g->fused.source_shifts[1]);
}

static tc_status offer_group(tc_graph *graph, group g, tc_value *const *parts,
                             const tc_device_traits *traits, bool *taken) {
    const size_t count = (size_t)g.fused.count;
    tc_value *inputs[TC_MOST_LAYERS * TC_LINEAR_INPUTS] = {0}, *old[TC_MOST_LAYERS],
                                      *fused[TC_MOST_LAYERS];
    tc_offer offer = tc_begin_offer(graph, g.members[0], traits);
    gather_inputs(&offer.b, &g, parts, inputs);
    tc_emit_outputs(&offer.b, tc_get_op(graph->settings, TC_PRIM_LayerGroup), &g.fused, inputs,
                    TC_COUNT(inputs), fused, count);
    for (size_t i = 0; i < count; i++) {
        old[i] = g.members[i]->outputs[0];
        fused[i] = tc_emit_reshape(&offer.b, fused[i], old[i]->tensor.shape);
    }
    TC_TRY(tc_submit_offer(&offer, old, fused, count));
    *taken = offer.taken;
    return TERCEL_OK;
}

static tc_status group_with(tc_graph *graph, tc_node *node, const bool *passed,
                            const tc_device_traits *traits) {
    group g = {.fused.count = 1, .members = {node}, .passed = passed};
    if (!match_dense(node, g.fused.layers)) return TERCEL_OK;
    add_readers(&g, tc_before_reshapes(node->inputs[TC_IN_X]));
    tc_value *parts[2], *const none[2] = {0};
    bool taken = false;
    if (find_parts(node->inputs[TC_IN_X], parts))
        TC_TRY(offer_group(graph, g, parts, traits, &taken));
    if (!taken && (g.fused.count > 1 || has_enlarged_residual(node, g.fused.layers)))
        TC_TRY(offer_group(graph, g, none, traits, &taken));
    return TERCEL_OK;
}

TC_PASS(tc_group_layers, graph, traits) {
    if (!traits->referee) return TERCEL_OK;
    const size_t old_nodes = graph->node_count;
    bool *passed;
    TC_NEW(passed, graph->pool, old_nodes);
    TC_FOR_NODES (node, graph) {
        if (node->id >= old_nodes) continue;
        passed[node->id] = true;
        TC_TRY(group_with(graph, node, passed, traits));
    }
    return TERCEL_OK;
}
