/* TC_PRIM_MatMul on cuBLASLt, and 1x1 convolutions as the same product over pixels. cuBLASLt takes
 * pitches at no cost, and needs no plan built for each new number of rows. */
#include "cuda/cost.h"
#include "cuda/libraries/cublas.h"
#include "cuda/ops/linear.h"
#include "engine/backend/trials.h"

enum { X, W, RESIDUAL, Y, OPERANDS };

typedef struct matmul {
    tc_tensor w; /* as a product's operand; `data` is set if it is packed */
    bool transpose_w;
    const tc_cublas_plan *plan; /* NULL for our own kernel */
    tc_fusion fusion;
    size_t sums_bytes; /* at the start of the workspace, if the output cannot hold them */
    /* The batch axes that one strided call cannot cover, with their strides in bytes. */
    tc_shape calls;
    int64_t strides[OPERANDS][TC_MAX_RANK];
} matmul;

static bool supports_pointwise(const tc_device *device, const tc_node *node) {
    const tc_conv_params *conv = node->params;
    const tc_shape *x = &node->inputs[TC_IN_X]->tensor.shape;
    for (int axis = 0; axis < 2; axis++)
        if (conv->window.kernel[axis] != 1 || conv->window.stride[axis] != 1 ||
            conv->window.pad_begin[axis] != 0 || conv->window.output[axis] != x->dims[1 + axis])
            return false;
    return tc_supports_floats(device, node) && conv->groups == 1;
}

/* Constant weights are stored as [N,K], the layout that tensor cores take best. */
static tc_status prepare_weights(tc_setup *setup, matmul *m) {
    const tc_operands *o = &setup->operands;
    const bool is_conv = tc_node_is(o->node, TC_PRIM_Conv);
    m->w = (tc_tensor){o->inputs[TC_IN_X]->type, o->inputs[TC_IN_W]->shape};
    m->transpose_w = is_conv || ((const tc_matmul_params *)o->params)->transpose_w;
    if (is_conv) m->w.shape.rank = 2;
    if (!o->node->inputs[TC_IN_W]->constant) return TERCEL_OK;
    const int64_t depth = tc_shape_last(&o->inputs[TC_IN_X]->shape);
    const tc_tensor sums = tc_sums_of(o->node);
    const int64_t columns = tc_shape_last(&sums.shape);
    const tc_weight_layout as_it_is = {
        .type = m->w.type, .rows = depth, .columns = 1, .channel = TC_BY_MATRIX};
    const tc_weight_layout turned = {
        .type = m->w.type, .rows = depth, .columns = columns, .channel = TC_BY_COLUMN};
    const void *packed;
    TC_TRY(tc_pack_weights(setup, m->transpose_w ? as_it_is : turned, &packed));
    m->w.data = (void *)packed;
    m->w.shape.dims[m->w.shape.rank - 2] = columns;
    m->w.shape.dims[m->w.shape.rank - 1] = depth;
    m->transpose_w = true;
    return TERCEL_OK;
}

/* One matrix of weights serves all rows in one product. Otherwise the longest batch axis goes to
 * cuBLASLt, and any others are looped over. */
static void arrange_batches(const tc_tensor *const *tensors, matmul *m, tc_cublas_problem *p) {
    const tc_shape *y = &tensors[Y]->shape;
    const bool shared = tc_count(tensors[W]) == p->depth * p->columns;
    p->rows = tc_shape_span(y, shared ? 0 : y->rank - 2, y->rank - 1);
    m->calls = *y;
    m->calls.rank = shared ? 0 : y->rank - 2;
    for (int i = 0; i < OPERANDS; i++) tc_broadcast_strides(tensors[i], y, m->strides[i]);
    tc_merge_axes(&m->calls, m->strides, OPERANDS);
    int longest = 0;
    for (int axis = 1; axis < m->calls.rank; axis++)
        if (m->calls.dims[axis] >= m->calls.dims[longest]) longest = axis;
    p->batch = m->calls.dims[longest];
    m->calls.dims[longest] = 1;
    tc_matrix_steps *steps[] = {&p->x, &p->w, &p->residual, &p->y};
    for (int i = 0; i < OPERANDS; i++) {
        *steps[i] = (tc_matrix_steps){tc_pitch(tensors[i]), m->strides[i][longest]};
        for (int axis = 0; axis < m->calls.rank; axis++) {
            m->strides[i][axis] *= (int64_t)tc_type_size(p->type);
            if (m->calls.dims[axis] > 1 || p->batch > 1)
                p->alignment = tc_common_alignment(p->alignment, m->strides[i][axis]);
        }
    }
}

static bool holds_sums(const tc_tensor *y, const tc_tensor *sums) {
    return y->type == sums->type && tc_shape_equal(&y->shape, &sums->shape);
}

static tc_status plan_product(tc_setup *setup, matmul *m, tc_fusion_level level, unsigned skip) {
    const tc_operands *o = &setup->operands;
    const tc_tensor sums = tc_sums_of(o->node), *x = o->inputs[TC_IN_X];
    const tc_tensor *y = holds_sums(o->outputs[0], &sums) ? o->outputs[0] : &sums;
    m->fusion = tc_fusion_at(setup->queue->device, o->node, level);
    const tc_tensor *residual = m->fusion.residual ? o->inputs[TC_IN_RESIDUAL] : NULL;
    tc_cublas_problem problem = {y->type,
                                 .columns = tc_shape_last(&y->shape),
                                 .depth = tc_shape_last(&x->shape),
                                 .transpose_w = m->transpose_w,
                                 .alignment = (int64_t)setup->queue->device->traits.view_alignment,
                                 .fusion = m->fusion,
                                 .pinned = o->node->float32};
    arrange_batches((const tc_tensor *[]){x, &m->w, residual ? residual : y, y}, m, &problem);
    if (m->fusion.bias) TC_TRY(tc_pack_bias(setup, &problem.bias));
    TC_TRY(tc_cublas_make_plan(tc_cuda_device_of(setup->queue), setup->pool, &problem, skip,
                               &m->plan));
    if (!m->plan) return TERCEL_OK;
    if (m->fusion.bias) setup->baked_inputs |= TC_BIT(TC_IN_BIAS);
    if (y == &sums)
        m->sums_bytes = (size_t)tc_round_up((int64_t)tc_bytes(y), TC_WORKSPACE_ALIGNMENT);
    setup->workspace_bytes = m->sums_bytes + tc_cublas_workspace(m->plan);
    setup->name =
        tc_needs_pass(setup->queue->device, o->node, &m->fusion) ? "cublaslt+epilogue" : "cublaslt";
    return TERCEL_OK;
}

static tc_status run_library(const tc_launch *launch, const matmul *m, const tc_tensor *w) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *residual = m->fusion.residual ? o->inputs[TC_IN_RESIDUAL] : NULL;
    tc_tensor sums = tc_sums_of(o->node);
    sums.data = launch->workspace;
    const tc_tensor *y = m->sums_bytes ? &sums : o->outputs[0];
    const tc_tensor *tensors[] = {o->inputs[TC_IN_X], w, residual ? residual : y, y};
    int64_t index[TC_MAX_RANK] = {0};
    do {
        char *at[OPERANDS];
        for (int i = 0; i < OPERANDS; i++)
            at[i] = (char *)tensors[i]->data + tc_index_offset(m->calls.rank, index, m->strides[i]);
        const tc_buffers buffers = {.x = at[X],
                                    .w = at[W],
                                    .residual = at[RESIDUAL],
                                    .y = at[Y],
                                    .workspace = m->sums_bytes ? (char *)sums.data + m->sums_bytes
                                                               : sums.data};
        TC_TRY(tc_cublas_execute((tc_cuda_queue *)launch->queue, m->plan, &buffers));
    } while (tc_index_next(&m->calls, index));
    if (!tc_needs_pass(launch->queue->device, o->node, &m->fusion)) return TERCEL_OK;
    const tc_epilogue_operands rest = tc_finish_after(launch, &m->fusion);
    return tc_cuda_launched(tc_launch_finish(&rest, y, o->outputs[0], tc_cuda_stream(launch)));
}

static tc_status run_matmul(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const matmul *m = launch->state;
    tc_tensor w = m->w;
    if (!w.data) w.data = o->inputs[TC_IN_W]->data;
    if (m->plan) return run_library(launch, m, &w);
    const tc_epilogue_operands finish = tc_finish_after(launch, NULL);
    return tc_cuda_launched(tc_launch_direct_matmul(m->transpose_w, &finish, o->inputs[TC_IN_X], &w,
                                                    o->outputs[0], tc_cuda_stream(launch)));
}

/* The variant is a place in the list of cuBLASLt's heuristics. */
static tc_status prepare_matmul(tc_setup *setup) {
    matmul *m;
    TC_NEW(m, setup->pool, 1);
    setup->state = m;
    setup->name = "direct_matmul";
    TC_TRY(prepare_weights(setup, m));
    if (tc_is_light_product(setup->operands.node)) return TERCEL_OK;
    TC_TRY(plan_product(setup, m, TC_FUSE_PRECOMPILED, setup->variant));
    setup->declined = !m->plan && setup->variant > 0;
    if (setup->declined) TC_TRY(plan_product(setup, m, TC_FUSE_PRECOMPILED, 0));
    if (!m->plan) TC_TRY(plan_product(setup, m, TC_FUSE_NOTHING, 0));
    if (!m->plan)
        tc_log(setup->queue->device->settings, TERCEL_LOG_WARNING,
               "cuBLASLt has no algorithm for node '%s', so it runs on a slow kernel",
               tc_node_label(setup->operands.node));
    return TERCEL_OK;
}

static double estimate(const tc_device *device, const tc_node *node, unsigned variant TC_UNUSED) {
    return tc_is_light_product(node)
               ? tc_cost_of_moving(device, (double)tc_node_bytes(node))
               : tc_estimate_library(device, node, TC_FUSE_PRECOMPILED, false);
}

#define PRODUCT(op, test)                                                                          \
    TC_KERNEL(op, "cublaslt", .flags = TC_PITCHED | TC_PACKS_WEIGHTS, .supports = (test),          \
              .prepare = prepare_matmul, .run = run_matmul, .variants = 8, .estimate = estimate)

TC_CUDA_KERNELS(matmul, PRODUCT(TC_PRIM_MatMul, tc_supports_floats),
                PRODUCT(TC_PRIM_Conv, supports_pointwise));
