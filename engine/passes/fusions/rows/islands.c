/* An island grows backwards from its root, and meets each node after all of that node's readers. */
#include "engine/passes/fusions/rows/islands.h"

#include "engine/passes/fusions/rows/traceable.h"
#include "engine/passes/fusions/steps.h"
#include "engine/passes/match.h"

/* A Concat may end an island even as a view, unless much would be copied that is now in place. */
bool tc_can_be_root(const tc_node *node) {
    enum { MOST_NEEDLESS_BYTES = 1 << 20 };
    if (!tc_is_traceable(node) || !tc_type_is(node->outputs[0]->tensor.type, TC_FLOATS))
        return false;
    return tc_node_is(node, TC_ONNX_Concat)
               ? tc_bytes_in_place(node, tc_is_traceable) <= MOST_NEEDLESS_BYTES
               : tc_is_step(node);
}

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
    island->steps += tc_is_step(node);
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
        (g->map->island.output_count < g->most_outputs && tc_is_step(node) && tc_can_be_root(node)))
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
