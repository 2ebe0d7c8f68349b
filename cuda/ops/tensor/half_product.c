/* Dense float16 layers, alone or as a TC_PRIM_LayerGroup, on our implicit product. */
#include "cuda/ops/tensor/layers.h"
#include "cuda/ops/tensor/tiling.h"

typedef struct product {
    tc_packed_layers packed;
    tc_tiling tiling;
} product;

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    tc_fused_layers fused;
    return tc_layers_of(node, &fused) && fused.layers[0].form != TC_DEPTHWISE;
}

static tc_product_size size_of(const tc_node *node) {
    tc_fused_layers fused = {0};
    (void)tc_layers_of(node, &fused);
    const tc_tensor *y = &node->outputs[0]->tensor;
    const int64_t bytes = (int64_t)tc_type_size(y->type);
    tc_product_size size = {.rows = tc_shape_span(&y->shape, 0, y->shape.rank - 1),
                            .depth_bytes = 2 * tc_layer_depth(&fused.layers[0]),
                            .overlap = tc_overlap_of(&fused.layers[0].window),
                            .sum_bytes = tc_node_input(node, TC_IN_RESIDUAL) ? 2 * bytes : bytes};
    for (int i = 0; i < fused.count; i++)
        size.columns += tc_round_up(tc_kept_channels(&fused.layers[i]), TC_CHANNEL_MULTIPLE);
    return size;
}

static double estimate(const tc_device *device, const tc_node *node, unsigned variant) {
    return tc_estimate_tiling(device, variant, size_of(node));
}

static tc_status prepare(tc_setup *setup) {
    product *p;
    TC_NEW(p, setup->pool, 1);
    setup->state = p;
    p->tiling = tc_tiling_on(setup->queue->device, setup->variant, size_of(setup->operands.node));
    TC_TRY(tc_name_tiling(setup, &p->tiling));
    return tc_pack_layers(setup, &p->packed);
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const product *p = launch->state;
    const tc_fused_layers *fused = &p->packed.fused;
    const tc_product_input input = {
        .sources = {o->inputs[TC_IN_X], tc_operand(o, TC_SECOND_SOURCE)},
        .shifts = {fused->source_shifts[0], fused->source_shifts[1]},
        .is_matrix = tc_is_matrix_layer(&fused->layers[0]),
        .window = fused->layers[0].window,
        .live = tc_live_product_of(launch)};
    tc_product_member members[TC_MOST_LAYERS];
    for (int i = 0; i < fused->count; i++)
        members[i] = (tc_product_member){.weights = p->packed.weights[i],
                                         .finish = tc_epilogue_of_layer(launch, fused, i),
                                         .residual_shift = fused->layers[i].residual_shift,
                                         .y = o->outputs[i]};
    return tc_cuda_launched(
        tc_launch_half_product(&p->tiling, &input, members, fused->count, tc_cuda_stream(launch)));
}

#define PRODUCT(op)                                                                                \
    TC_KERNEL(op, "mma", .flags = TC_PITCHED | TC_PACKS_WEIGHTS | TC_ON_TRIAL | TC_SKIPS_PADDING,                     \
              .supports = supports, .prepare = prepare, .run = run, .variants = TC_TILE_COUNT,     \
              .estimate = estimate)

TC_CUDA_KERNELS(half_product, PRODUCT(TC_PRIM_Conv), PRODUCT(TC_PRIM_MatMul),
                PRODUCT(TC_PRIM_LayerGroup));
