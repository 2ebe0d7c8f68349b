/* A multiprocessor is held up by the slowest of its loads, its tensor cores and its shared memory,
 * and each block also waits for its pipeline to fill and for every step of it. */
#include "cuda/ops/tensor/tiling.h"

#include "cuda/cost.h"

#include <math.h>

tc_tiling tc_tiling_on(const tc_device *device, unsigned tile, tc_product_size size) {
    return tc_tiling_for(tile, size.depth_bytes,
                         ((const tc_cuda_device *)device)->properties.major < 8);
}

static tc_block_work work_of(const tc_tiling *t, tc_product_size size) {
    enum { CHUNK = 16, BYTES_OF_A_FACTOR = 2 };
    const tc_tile_shape *s = &t->shape;
    const double depth = (double)t->steps * s->chunks * CHUNK, sums = s->rows * s->columns;
    const double loaded = (double)TC_MIN(s->rows, size.rows) / (double)size.overlap +
                          (double)TC_MIN(s->columns, size.columns);
    const double read_by_warps = s->rows * s->column_warps + s->columns * s->row_warps;
    return (tc_block_work){
        .blocks = (double)tc_divide_up(size.rows, s->rows) *
                  (double)tc_divide_up(size.columns, s->columns),
        .threads = t->threads,
        .shared_bytes = t->shared_bytes,
        .bytes = loaded * (double)size.depth_bytes + sums * (double)size.sum_bytes,
        .products = sums * depth / BYTES_OF_A_FACTOR,
        .shared_traffic =
            (read_by_warps + s->rows + s->columns) * depth + 8 * sums * s->depth_warps,
        .waiting =
            1.5 * TC_READ_MICROSECONDS + (t->steps - 1) * TC_READ_MICROSECONDS / (s->stages - 1)};
}

double tc_estimate_tiling(const tc_device *device, unsigned tile, tc_product_size size) {
    const tc_tiling tiling = tc_tiling_on(device, tile, size);
    return tc_cost_of_blocks(device, work_of(&tiling, size));
}

/* A library is taken to be as good as our best tile, but for what its smallest layers took on an
 * H200 beyond a launch. Only timing on a card can say which is really faster. */
double tc_cost_of_library(const tc_device *device, const tc_node *node, bool is_cudnn) {
    const tc_tensor *y = &node->outputs[0]->tensor;
    const int64_t bytes = (int64_t)tc_type_size(node->inputs[TC_IN_X]->tensor.type);
    const tc_product_size size = {
        .rows = tc_shape_span(&y->shape, 0, y->shape.rank - 1),
        .columns = tc_shape_last(&y->shape),
        .depth_bytes = bytes * (int64_t)ceil(tc_products_of(node) / (double)tc_count(y)),
        .overlap = tc_node_is(node, TC_PRIM_Conv)
                       ? tc_overlap_of(&((const tc_conv_params *)node->params)->window)
                       : 1,
        .sum_bytes =
            (int64_t)tc_type_size(y->type) * (tc_node_input(node, TC_IN_RESIDUAL) ? 2 : 1)};
    double best = INFINITY;
    for (unsigned tile = 0; tile < TC_TILE_COUNT; tile++)
        best = fmin(best, tc_estimate_tiling(device, tile, size));
    return best + (is_cudnn ? 2.5 : 0.8);
}

tc_status tc_name_tiling(tc_setup *setup, const tc_tiling *tiling) {
    TC_TRY_MEMORY(setup->name = tc_pool_format(setup->pool, "%s_%dx%d", setup->name,
                                               tiling->shape.rows, tiling->shape.columns));
    return TERCEL_OK;
}
