/* A plan pass. A crop takes over the MaxPool after it, so the larger crops are never stored. */
#include "engine/graph/primitives/primitives.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/crop/geometry.h"

static bool is_unpooled(const tc_crop_params *crop) {
    if (!tc_crop_is_grid(crop->kind))
        return crop->kind == TC_CROP_ALIGN && crop->reduction == TC_CROP_MEAN && !crop->pools_bins;
    const tc_crop_window *w = crop->window;
    return w[0].size == 1 && w[0].stride == 1 && w[1].size == 1 && w[1].stride == 1;
}

/* Windows that overlap would have their common samples made more than once. */
static bool can_fuse(const tc_crop_params *crop, const tc_pooling_params *pool) {
    const tc_window2d *w = &pool->window;
    bool can = is_unpooled(crop) && pool->kind == TC_POOLING_MAX;
    for (int k = 0; k < 2; k++)
        can = can && w->dilation[k] == 1 && w->kernel[k] <= w->stride[k] &&
              w->stride[k] <= TC_CROP_LONGEST;
    return can;
}

static tc_status fuse(tc_graph *graph, tc_node *pool, const tc_node *crop) {
    const tc_window2d *w = &((const tc_pooling_params *)pool->params)->window;
    tc_crop_params fused = *(const tc_crop_params *)crop->params;
    fused.pools_bins = !tc_crop_is_grid(fused.kind);
    for (int k = 0; k < 2; k++) {
        fused.window[k] = (tc_crop_window){.points = fused.cells[k],
                                           .size = (int32_t)w->kernel[k],
                                           .stride = (int32_t)w->stride[k],
                                           .pad = (int32_t)w->pad_begin[k]};
        fused.cells[k] = (int32_t)w->output[k];
    }
    tc_builder b = tc_builder_at(graph, pool);
    b.name = crop->name;
    tc_value *pooled = tc_emit(&b, TC_PRIM_Crop, &fused, crop->inputs, crop->input_count);
    return tc_replace_node(&b, pool, &pooled);
}

TC_PASS(tc_fuse_crop_pool, graph, traits) {
    TC_FOR_NODES (node, graph) {
        if (!tc_node_is(node, TC_PRIM_Pool)) continue;
        const tc_node *crop = tc_made_by(node->inputs[0], TC_PRIM_Crop);
        if (crop && node->inputs[0]->use_count == 1 && can_fuse(crop->params, node->params))
            TC_TRY(fuse(graph, node, crop));
    }
    return TERCEL_OK;
}
