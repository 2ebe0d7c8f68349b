/* An island grows backwards from its root, and meets each node after all of that node's readers. */
#include "engine/passes/fusions/rows/islands.h"

#include "engine/passes/fusions/rows/traceable.h"
#include "engine/passes/match.h"

/* ---- Which nodes are steps. The planner decides that later, so these are forecasts. ---------- */

static bool is_aligned(const tc_value *value, int64_t elements) {
    enum { VIEW_ALIGNMENT = 16 };
    return elements * (int64_t)tc_type_size(value->tensor.type) % VIEW_ALIGNMENT == 0;
}

/* Whether one of the common readers that take no pitch has the value. */
static bool has_dense_reader(const tc_value *value) {
    TC_FOR_USES (use, value)
        if (TC_NODE_IS_ANY(use->node, TC_PRIM_Reshape, TC_PRIM_Pad, TC_PRIM_Reduce, TC_PRIM_Softmax,
                           TC_ONNX_Gather, TC_ONNX_GatherElements, TC_ONNX_TopK))
            return true;
    return false;
}

static bool copy_is_view(const tc_node *node) {
    const tc_value *y = node->outputs[0];
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape shape = y->tensor.shape;
    if (!is_aligned(y, tc_copy_strides(node->params, &node->inputs[0]->tensor, strides)))
        return false;
    tc_merge_axes(&shape, &strides, 1);
    if (shape.rank == 1) return strides[0] == 1;
    return shape.rank == 2 && strides[1] == 1 && shape.dims[1] == tc_shape_last(&y->tensor.shape) &&
           strides[0] > 0 && is_aligned(y, strides[0]) && !has_dense_reader(y);
}

static const tc_node *maker_of(const tc_value *value) {
    while (tc_made_by(value, TC_PRIM_Reshape)) value = value->producer->inputs[0];
    return value->producer;
}

typedef struct placement {
    bool is_view;
    size_t heavy_bytes; /* that nodes outside any island would write straight into place */
} placement;

static placement place_parts(const tc_node *concat) {
    const tc_shape *shape = &concat->outputs[0]->tensor.shape;
    const int axis = tc_concat_axis(concat);
    const bool is_dense = tc_shape_span(shape, 0, axis) == 1;
    const bool is_pitched =
        axis == shape->rank - 1 && is_aligned(concat->outputs[0], shape->dims[axis]);
    placement p = {.is_view = true};
    int64_t start = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        const tc_value *part = concat->inputs[i];
        const tc_node *maker = maker_of(part);
        const bool in_place = maker && is_aligned(part, start) &&
                              (is_dense || (is_pitched && maker == part->producer));
        p.is_view &= in_place;
        if (in_place && !tc_is_traceable(maker)) p.heavy_bytes += tc_bytes(&part->tensor);
        start += tc_shape_span(&part->tensor.shape, axis, shape->rank);
    }
    return p;
}

static bool is_step(const tc_node *node) {
    if (tc_node_is(node, TC_PRIM_Copy)) return !copy_is_view(node);
    if (tc_node_is(node, TC_ONNX_Concat)) return !place_parts(node).is_view;
    return !tc_node_is(node, TC_PRIM_Reshape);
}

/* A Concat may end an island even as a view, unless much would be copied that is now in place. */
bool tc_can_be_root(const tc_node *node) {
    enum { MOST_NEEDLESS_BYTES = 1 << 20 };
    if (!tc_is_traceable(node) || !tc_type_is(node->outputs[0]->tensor.type, TC_FLOATS))
        return false;
    return tc_node_is(node, TC_ONNX_Concat) ? place_parts(node).heavy_bytes <= MOST_NEEDLESS_BYTES
                                            : is_step(node);
}

/* ---- Growing --------------------------------------------------------------------------------- */

tc_status tc_map_islands(tc_pool *pool, const tc_graph *graph, tc_island_map *map) {
    *map = (tc_island_map){.node_count = graph->node_count};
    TC_NEW(map->positions, pool, map->node_count);
    TC_NEW(map->barred_from, pool, map->node_count);
    TC_NEW(map->absorbed, pool, map->node_count);
    size_t position = 0;
    TC_FOR_NODES (node, graph) map->positions[node->id] = position++;
    map->positions[graph->sink->id] = position;
    return TERCEL_OK;
}

typedef struct growth {
    tc_island_map *map;
    const tc_node *root;
    size_t most_outputs;
    tc_node *candidates[TC_ISLAND_NODES]; /* in the graph's order */
    size_t candidate_count;
} growth;

static size_t position_of(const growth *g, const tc_node *node) {
    return node->id < g->map->node_count ? g->map->positions[node->id] : SIZE_MAX;
}

static bool may_join(const growth *g, const tc_node *node) {
    return node && position_of(g, node) < position_of(g, g->root) && !g->map->absorbed[node->id] &&
           g->map->barred_from[node->id] != g->root && tc_is_traceable(node) &&
           node->outputs[0]->use_count <= TC_ISLAND_NODES;
}

static void enlist(growth *g, tc_node *node) {
    for (size_t i = 0; i < g->candidate_count; i++)
        if (g->candidates[i] == node) return;
    if (g->candidate_count == TC_ISLAND_NODES) return;
    size_t i = g->candidate_count++;
    for (; i > 0 && position_of(g, g->candidates[i - 1]) > position_of(g, node); i--)
        g->candidates[i] = g->candidates[i - 1];
    g->candidates[i] = node;
}

/* Its producer can join only if its other readers before the root do. */
static void propose(growth *g, const tc_value *value) {
    if (!value || !may_join(g, value->producer)) return;
    enlist(g, value->producer);
    TC_FOR_USES (use, value)
        if (g->most_outputs > 1 && may_join(g, use->node)) enlist(g, use->node);
}

/* What the root's reader takes beside it, as an NMS takes scores beside boxes. */
static void propose_siblings(growth *g) {
    const tc_node *reader = tc_sole_consumer(g->root->outputs[0]);
    for (size_t i = 0; reader && i < TC_MIN(reader->input_count, g->most_outputs); i++)
        propose(g, reader->inputs[i]);
}

static void absorb(growth *g, tc_node *node, bool is_output) {
    tc_island *island = &g->map->island;
    g->map->absorbed[node->id] = true;
    island->nodes[island->node_count++] = node;
    island->steps += is_step(node);
    if (is_output) island->outputs[island->output_count++] = node->outputs[0];
    for (size_t i = 0; i < node->input_count; i++) propose(g, node->inputs[i]);
}

static void consider(growth *g, tc_node *node) {
    bool is_read_later = false;
    TC_FOR_USES (use, node->outputs[0]) {
        if (position_of(g, use->node) > position_of(g, g->root))
            is_read_later = true;
        else if (!g->map->absorbed[use->node->id])
            return;
    }
    if (!is_read_later ||
        (g->map->island.output_count < g->most_outputs && is_step(node) && tc_can_be_root(node)))
        absorb(g, node, is_read_later);
}

void tc_grow_island(tc_island_map *map, tc_node *root, size_t most_outputs) {
    tc_island *island = &map->island;
    while (island->node_count > 0) map->absorbed[island->nodes[--island->node_count]->id] = false;
    island->output_count = island->steps = 0;
    growth g = {.map = map, .root = root, .most_outputs = most_outputs};
    absorb(&g, root, true);
    propose_siblings(&g);
    while (g.candidate_count > 0 && island->node_count < TC_ISLAND_NODES)
        consider(&g, g.candidates[--g.candidate_count]);
}
