/* Offers TC_PRIM_PoolPyramid for max poolings that keep an image's size, whether they read it side
 * by side (SPP) or one after another (SPPF). Two in a chain are one whose radius is their sum. */
#include "engine/graph/primitives/pool_pyramid.h"
#include "engine/passes/match.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"

typedef struct pyramid {
    tc_pyramid_params params;
    tc_value *outputs[TC_PYRAMID_LEVELS];
    bool *claimed; /* by node: it is in this pyramid, or has had its turn */
} pyramid;

/* How far a centered square window reaches, or 0 for any other node. */
static int radius_of(const tc_node *node) {
    if (!tc_node_is(node, TC_PRIM_Pool)) return 0;
    const tc_pooling_params *pool = node->params;
    const tc_window2d *window = &pool->window;
    const int64_t radius = window->pad_begin[0];
    if (pool->kind != TC_POOLING_MAX || radius < 0 || radius > TC_PYRAMID_RADIUS ||
        !tc_shape_equal(&node->inputs[0]->tensor.shape, &node->outputs[0]->tensor.shape))
        return 0;
    for (int k = 0; k < 2; k++)
        if (window->kernel[k] != 2 * radius + 1 || window->pad_begin[k] != radius ||
            window->stride[k] != 1 || window->dilation[k] != 1)
            return 0;
    return (int)radius;
}

static bool has_room_for(const tc_pyramid_params *params, int radius) {
    for (int i = 0; i < params->levels; i++)
        if (params->radii[i] == radius) return false;
    return params->levels < TC_PYRAMID_LEVELS && radius <= TC_PYRAMID_RADIUS;
}

static void insert_level(pyramid *p, tc_value *output, int radius) {
    int i = p->params.levels++;
    for (; i > 0 && p->params.radii[i - 1] > radius; i--) {
        p->params.radii[i] = p->params.radii[i - 1];
        p->outputs[i] = p->outputs[i - 1];
    }
    p->params.radii[i] = radius;
    p->outputs[i] = output;
}

/* `x` is the image pooled with the radius `before`. */
static void add_readers(pyramid *p, const tc_value *x, int before) {
    TC_FOR_USES (use, x) {
        const int own = radius_of(use->node);
        if (!own || p->claimed[use->node->id] || !has_room_for(&p->params, before + own)) continue;
        p->claimed[use->node->id] = true;
        insert_level(p, use->node->outputs[0], before + own);
        add_readers(p, use->node->outputs[0], before + own);
    }
}

static tc_status offer_pyramid(tc_graph *graph, tc_node *first, pyramid *p,
                               const tc_device_traits *traits) {
    add_readers(p, first->inputs[0], 0);
    p->claimed[first->id] = true;
    const size_t levels = (size_t)p->params.levels;
    if (levels < 2) return TERCEL_OK;
    tc_value *fused[TC_PYRAMID_LEVELS];
    tc_offer offer = tc_begin_offer(graph, first, traits);
    tc_emit_outputs(&offer.b, tc_get_op(graph->settings, TC_PRIM_PoolPyramid), &p->params,
                    first->inputs, 1, fused, levels);
    return tc_submit_offer(&offer, p->outputs, fused, levels);
}

TC_PASS(tc_fuse_pools, graph, traits) {
    if (!traits->referee) return TERCEL_OK;
    bool *claimed;
    TC_NEW(claimed, graph->pool, graph->node_count);
    TC_FOR_NODES (node, graph)
        if (radius_of(node) && !claimed[node->id])
            TC_TRY(offer_pyramid(graph, node, &(pyramid){.claimed = claimed}, traits));
    return TERCEL_OK;
}
