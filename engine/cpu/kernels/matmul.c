/* TC_PRIM_MatMul. */
#include "engine/cpu/kernels/product/product.h"

/* Weights that are packed without their scale can replace the original. From this depth on, scaling
 * the sums instead costs under a hundredth of the product. */
static void scale_late_if_that_frees_weights(const tc_operands *o, tc_product *p) {
    enum { LEAST_DEPTH = 512 };
    const tc_weight *weight = o->node->inputs[TC_IN_W]->weight;
    const tc_tensor *scale = tc_operand(o, TC_IN_SCALE);
    if (!scale || !weight || weight->recipe_length > 0 || weight->in_sole_plan ||
        p->depth < LEAST_DEPTH || tc_operand(o, TC_IN_RESIDUAL))
        return;
    p->late_scale = scale->data;
    p->weights.leaves_scale = true;
    p->finish.early = (tc_register_activation){0};
    p->finish.activation = ((const tc_matmul_params *)o->params)->epilogue.activation;
}

static tc_status prepare(tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const tc_matmul_params *params = o->params;
    const tc_shape *w = &o->inputs[TC_IN_W]->shape, *y = &o->outputs[0]->shape;
    const int64_t depth = tc_shape_last(&o->inputs[TC_IN_X]->shape), columns = tc_shape_last(y);
    const int64_t weight_count = tc_shape_span(w, 0, w->rank - 2);
    /* With one matrix of weights, the whole batch is just more rows. */
    const int first_row_axis = weight_count == 1 ? 0 : y->rank - 2;
    tc_product *p;
    TC_NEW(p, setup->pool, 1);
    *p = (tc_product){.count = tc_shape_span(y, 0, first_row_axis),
                      .rows = tc_shape_span(y, first_row_axis, y->rank - 1),
                      .depth = depth,
                      .columns = columns,
                      .weight_count = weight_count,
                      .weight_stride = depth * columns,
                      .layout = {.column_stride = params->transpose_w ? depth : 1,
                                 .channels = depth,
                                 .channel_stride = params->transpose_w ? 1 : columns},
                      .finish =
                          tc_split_epilogue(params->epilogue, tc_operand(o, TC_IN_RESIDUAL), true)};
    scale_late_if_that_frees_weights(o, p);
    setup->state = p;
    tc_offer_residual(setup, p);
    TC_TRY(tc_prepare_product(setup, p));
    return tc_name_step(setup, "gemm", p->microkernel);
}

/* Which matrix of `operand` the output's matrix `index` is made from. */
static int64_t broadcast_matrix(const tc_shape *operand, const tc_shape *y, int64_t index) {
    int64_t matrix = 0, stride = 1;
    for (int back = 3; back <= operand->rank; index /= y->dims[y->rank - back++]) {
        const int64_t dim = operand->dims[operand->rank - back];
        matrix += index % dim * stride;
        stride *= dim;
    }
    return matrix;
}

static tc_factors find_factors(const void *argument, const float *packed, int64_t index) {
    const tc_launch *launch = argument;
    const tc_operands *o = &launch->operands;
    const tc_product *p = launch->state;
    const tc_tensor *x = o->inputs[TC_IN_X], *w = o->inputs[TC_IN_W], *y = o->outputs[0];
    const tc_rows a =
        tc_rows_from(tc_rows_of(x), broadcast_matrix(&x->shape, &y->shape, index) * p->rows, 0);
    return (tc_factors){.a = a,
                        .upcoming = tc_upcoming(p, a, 1, 0),
                        .weights =
                            tc_matrix_of(p, packed, broadcast_matrix(&w->shape, &y->shape, index)),
                        .bias = tc_floats_of(tc_operand(o, TC_IN_BIAS)),
                        .y = tc_rows_from(tc_rows_of(y), index * p->rows, 0),
                        .residual = tc_any_rows_of(o, TC_IN_RESIDUAL, index * p->rows, 0)};
}

static tc_status run(const tc_launch *launch) {
    const tc_product *p = launch->state;
    const int64_t rows = tc_count(launch->operands.outputs[0]) / (p->count * p->columns);
    const tc_product live = tc_product_of_rows(p, launch->queue, rows);
    tc_run_product(launch, &live, tc_weights_for_run(launch, &p->weights), find_factors, launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(matmul, TC_KERNEL(TC_PRIM_MatMul, "gemm",
                                 .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_PACKS_WEIGHTS |
                                          TC_SKIPS_PADDING,
                                 .supports = tc_takes_float32, .prepare = prepare, .run = run));
