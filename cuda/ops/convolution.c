/* TC_PRIM_Conv and TC_PRIM_ConvTranspose on cuDNN, followed by our own kernel if the chosen
 * engine leaves out the epilogue. */
#include "cuda/libraries/cudnn.h"
#include "cuda/ops/batches.h"
#include "cuda/ops/linear.h"

/* A run of the batch's images. */
typedef struct piece {
    int64_t first, count;
    tc_cudnn_plan *plan; /* NULL for our own kernel */
    tc_fusion fusion;
    /* A precompiled engine would copy to a pitched output anyway; our epilogue does it for free. */
    bool through_workspace;
} piece;

/* The workspace holds weights that came at run time, then a piece's sums, then cuDNN's own. */
typedef struct convolution {
    const void *weights, *bias;
    size_t weight_bytes;
    int piece_count;
    piece pieces[2];
} convolution;

static bool is_transposed(const tc_operands *o) {
    return tc_node_is(o->node, TC_PRIM_ConvTranspose);
}

static int64_t image_bytes(const tc_tensor *t) {
    return t->shape.dims[1] * t->shape.dims[2] * tc_pitch(t) * (int64_t)tc_type_size(t->type);
}

static tc_tensor images_of(const tc_tensor *t, const piece *p) {
    tc_tensor part = *t;
    part.shape.dims[0] = p->count;
    if (t->data) part.data = (char *)t->data + p->first * image_bytes(t);
    return part;
}

static tc_tensor sums_of(const tc_operands *o, const piece *p) {
    const tc_tensor sums = tc_sums_of(o->node);
    return images_of(&sums, p);
}

static size_t sums_bytes(const tc_operands *o, const piece *p) {
    const tc_tensor sums = sums_of(o, p);
    return p->through_workspace
               ? (size_t)tc_round_up((int64_t)tc_bytes(&sums), TC_WORKSPACE_ALIGNMENT)
               : 0;
}

static bool is_followed_by_pass(const tc_device *device, const tc_node *node, const piece *p) {
    return p->through_workspace || tc_needs_pass(device, node, &p->fusion);
}

/* ---- Running --------------------------------------------------------------------------------- */

static tc_status run_piece(const tc_launch *launch, const piece *p, const void *weights,
                           char *workspace) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *whole_residual = tc_operand(o, TC_IN_RESIDUAL);
    const tc_tensor x = images_of(o->inputs[TC_IN_X], p), y = images_of(o->outputs[0], p);
    const tc_tensor residual = whole_residual ? images_of(whole_residual, p) : (tc_tensor){0};
    tc_epilogue_operands rest = tc_finish_after(launch, &p->fusion);
    if (rest.residual) rest.residual = &residual;
    if (!p->plan)
        return tc_cuda_launched(tc_launch_direct_conv(o->params, is_transposed(o), &rest, &x,
                                                      weights, &y, tc_cuda_stream(launch)));
    tc_tensor sums = p->through_workspace ? sums_of(o, p) : y;
    if (p->through_workspace) {
        sums.data = workspace;
        workspace += sums_bytes(o, p);
    }
    const void *bias = ((const convolution *)launch->state)->bias;
    const tc_buffers buffers = {.x = x.data,
                                .w = weights,
                                .bias = bias,
                                .residual = residual.data,
                                .y = sums.data,
                                .workspace = workspace};
    TC_TRY(tc_cudnn_execute((tc_cuda_queue *)launch->queue, p->plan, &buffers));
    if (!is_followed_by_pass(launch->queue->device, o->node, p)) return TERCEL_OK;
    return tc_cuda_launched(tc_launch_finish(&rest, &sums, &y, tc_cuda_stream(launch)));
}

static tc_status reorder_weights(const tc_launch *launch) {
    const tc_tensor *w = launch->operands.inputs[TC_IN_W];
    const int64_t *dims = w->shape.dims;
    const tc_copy_params copy = {
        TC_SHAPE(dims[0], dims[2], dims[3], dims[1]), {0, 2, 3, 1}, {1, 1, 1, 1}};
    const tc_tensor reordered = {w->type, copy.shape, launch->workspace};
    return tc_cuda_launched(tc_launch_copy(&copy, w, &reordered, tc_cuda_stream(launch)));
}

static tc_status run_convolution(const tc_launch *launch) {
    const convolution *c = launch->state;
    char *workspace = launch->workspace;
    if (!c->weights) {
        TC_TRY(reorder_weights(launch));
        workspace += c->weight_bytes;
    }
    for (int i = 0; i < c->piece_count; i++)
        TC_TRY(run_piece(launch, &c->pieces[i], c->weights ? c->weights : launch->workspace,
                         workspace));
    return TERCEL_OK;
}

/* ---- Planning -------------------------------------------------------------------------------- */

static tc_status start(tc_setup *setup, convolution **made) {
    const tc_operands *o = &setup->operands;
    const tc_tensor *w = o->inputs[TC_IN_W];
    convolution *c;
    TC_NEW(c, setup->pool, 1);
    setup->state = *made = c;
    c->pieces[c->piece_count++].count = o->outputs[0]->shape.dims[0];
    if (!o->node->inputs[TC_IN_W]->constant) {
        c->weight_bytes = (size_t)tc_round_up((int64_t)tc_bytes(w), TC_WORKSPACE_ALIGNMENT);
        return TERCEL_OK;
    }
    const tc_weight_layout packing = {
        .type = o->inputs[TC_IN_X]->type,
        .rows = w->shape.dims[1],
        .columns = w->shape.dims[2] * w->shape.dims[3],
        .channel = is_transposed(o) ? TC_BY_ROW : TC_BY_MATRIX,
        .group_matrices =
            is_transposed(o) ? w->shape.dims[0] / ((const tc_conv_params *)o->params)->groups : 0};
    return tc_pack_weights(setup, packing, &c->weights);
}

/* Covers a batch that varies from run to run with two powers of two, so that a few plans serve
 * every size. Where the pieces overlap, images are merely computed twice. */
static void split_batch(convolution *c) {
    const int64_t batch = c->pieces[0].count;
    int64_t large = TC_SMALL_BATCH, small = TC_SMALL_BATCH;
    while (2 * large <= batch) large *= 2;
    while (large + small < batch) small *= 2;
    c->pieces[0].count = large;
    if (large < batch) c->pieces[c->piece_count++] = (piece){batch - small, small};
}

static tc_status plan_piece(tc_setup *setup, piece *p, tc_fusion_level level,
                            tc_cudnn_search search) {
    const tc_operands *o = &setup->operands;
    const tc_conv_params *conv = o->params;
    const tc_tensor x = images_of(o->inputs[TC_IN_X], p), y = sums_of(o, p);
    const int64_t pitch = tc_pitch(o->outputs[0]);
    tc_cudnn_problem problem = {.type = y.type,
                                .transposed = is_transposed(o),
                                .x = x.shape,
                                .y = y.shape,
                                .y_pitch = level == TC_FUSE_ALL ? pitch : y.shape.dims[3],
                                .groups = conv->groups,
                                .alignment = (int64_t)setup->queue->device->traits.view_alignment,
                                .window = conv->window,
                                .fusion = tc_fusion_at(setup->queue->device, o->node, level),
                                .pinned = o->node->float32};
    tc_fusion *fusion = &problem.fusion;
    /* Every precompiled fusion has a bias. */
    fusion->bias = fusion->bias || fusion->residual || fusion->epilogue.activation.code != TC_COPY;
    if (p->first > 0) {
        problem.alignment = tc_common_alignment(problem.alignment, p->first * image_bytes(&x));
        problem.alignment =
            tc_common_alignment(problem.alignment, p->first * (int64_t)tc_bytes(&y) / p->count);
    }
    TC_TRY(tc_cudnn_find_plan(tc_cuda_device_of(setup->queue), setup->pool, &problem, search,
                              &p->plan));
    p->fusion = p->plan ? *fusion : (tc_fusion){0};
    p->through_workspace = p->plan && (problem.y_pitch != pitch || y.type != o->outputs[0]->type ||
                                       y.shape.dims[3] != o->outputs[0]->shape.dims[3]);
    return TERCEL_OK;
}

/* Tensor cores matter more than a fused epilogue. No transposed fusion is precompiled. */
static tc_status plan_by_heuristics(tc_setup *setup, piece *p) {
    const tc_operands *o = &setup->operands;
    const bool dense = ((const tc_conv_params *)o->params)->groups == 1;
    const bool rounds = tc_cuda_may_round(tc_cuda_device_of(setup->queue), o->inputs[TC_IN_X]->type,
                                          o->node->float32);
    for (int tensor_cores = dense && rounds; tensor_cores >= 0 && !p->plan; tensor_cores--) {
        const tc_cudnn_search search = {.needs_tensor_cores = tensor_cores};
        if (!is_transposed(o)) TC_TRY(plan_piece(setup, p, TC_FUSE_PRECOMPILED, search));
        if (!p->plan) TC_TRY(plan_piece(setup, p, TC_FUSE_NOTHING, search));
    }
    if (!p->plan)
        tc_log(setup->queue->device->settings, TERCEL_LOG_WARNING,
               "cuDNN has no engine for node '%s', so it runs on a slow kernel",
               tc_node_label(o->node));
    return TERCEL_OK;
}

static const char *name_of(const tc_device *device, const tc_node *node, const piece *p) {
    if (!p->plan) return "direct_conv";
    if (!is_followed_by_pass(device, node, p))
        return tc_cudnn_uses_tensor_cores(p->plan) ? "cudnn_tensor_cores" : "cudnn";
    return tc_cudnn_uses_tensor_cores(p->plan) ? "cudnn_tensor_cores+epilogue" : "cudnn+epilogue";
}

/* Once every piece is planned: what they need. */
static tc_status provide(tc_setup *setup, convolution *c) {
    const tc_operands *o = &setup->operands;
    size_t most = 0;
    int biased = 0;
    for (int i = 0; i < c->piece_count; i++) {
        const piece *p = &c->pieces[i];
        if (p->plan) most = TC_MAX(most, sums_bytes(o, p) + tc_cudnn_workspace(p->plan));
        biased += p->fusion.bias;
    }
    setup->workspace_bytes = c->weight_bytes + most;
    setup->name = name_of(setup->queue->device, o->node, &c->pieces[0]);
    if (biased == c->piece_count) setup->baked_inputs |= TC_BIT(TC_IN_BIAS);
    return biased ? tc_pack_bias(setup, &c->bias) : TERCEL_OK;
}

static tc_status prepare_by_heuristics(tc_setup *setup) {
    convolution *c;
    bool usual;
    TC_TRY(start(setup, &c));
    TC_TRY(tc_is_usual_batch(setup, &usual));
    if (!usual) split_batch(c);
    for (int i = 0; i < c->piece_count; i++) TC_TRY(plan_by_heuristics(setup, &c->pieces[i]));
    return provide(setup, c);
}

/* The variant is a place in the list of cuDNN's heuristics. */
static tc_status prepare_engine(tc_setup *setup, tc_fusion_level level) {
    const tc_cudnn_search search = {.may_compile = level == TC_FUSE_ALL, .skip = setup->variant};
    convolution *c;
    TC_TRY(start(setup, &c));
    TC_TRY(plan_piece(setup, &c->pieces[0], level, search));
    setup->declined = !c->pieces[0].plan;
    return setup->declined ? prepare_by_heuristics(setup) : provide(setup, c);
}

static tc_status prepare_precompiled(tc_setup *setup) {
    return setup->variant ? prepare_engine(setup, TC_FUSE_PRECOMPILED)
                          : prepare_by_heuristics(setup);
}

static tc_status prepare_bare(tc_setup *setup) {
    return prepare_engine(setup, TC_FUSE_NOTHING);
}

static tc_status prepare_compiled(tc_setup *setup) {
    return prepare_engine(setup, TC_FUSE_ALL);
}

/* A node that needs our epilogue pass can have it write into a wider tensor. */
static bool needs_epilogue_pass(const tc_device *device, const tc_node *node) {
    const tc_fusion fusion = tc_fusion_at(
        device, node, tc_node_is(node, TC_PRIM_Conv) ? TC_FUSE_PRECOMPILED : TC_FUSE_NOTHING);
    return tc_supports_floats(device, node) && tc_needs_pass(device, node, &fusion);
}

static bool may_leave_out_fusion(const tc_device *device, const tc_node *node) {
    const tc_fusion fusion = tc_fusion_at(device, node, TC_FUSE_PRECOMPILED);
    return tc_supports_floats(device, node) &&
           (fusion.bias || fusion.residual || fusion.epilogue.activation.code != TC_COPY);
}

static bool gains_by_compiling(const tc_device *device, const tc_node *node) {
    const tc_fusion fusion = tc_fusion_at(device, node, TC_FUSE_ALL);
    return tc_supports_floats(device, node) && tc_may_compile(device) &&
           needs_epilogue_pass(device, node) && !tc_needs_pass(device, node, &fusion);
}

static double estimate(const tc_device *device, const tc_node *node, unsigned variant TC_UNUSED) {
    return tc_estimate_library(device, node, TC_FUSE_PRECOMPILED, true);
}

/* On an H100, the best of cuDNN's first five choices is within 2% of its best of all. */
enum { RUNNERS_UP = 4 };

/* A context has one handle, and NVIDIA does not promise that its calls may overlap. */
#define ENGINES(op, label, count, traits, test, how)                                               \
    TC_KERNEL(op, label, .flags = (traits) | TC_PACKS_WEIGHTS | TC_SHARES_STATE,                   \
              .supports = (test), .prepare = (how), .run = run_convolution, .variants = (count),   \
              .runners_up = RUNNERS_UP, .estimate = estimate)
#define CONVOLUTION(op)                                                                            \
    ENGINES(op, "cudnn", 12, TC_PITCHED_OUTPUT, needs_epilogue_pass, prepare_precompiled),         \
        ENGINES(op, "cudnn", 12, 0, tc_supports_floats, prepare_precompiled),                      \
        ENGINES(op, "cudnn_bare", 4, TC_PITCHED_OUTPUT, may_leave_out_fusion, prepare_bare),       \
        ENGINES(op, "cudnn_compiled", 3, TC_PITCHED_OUTPUT | TC_COMPILES, gains_by_compiling,      \
                prepare_compiled)

TC_CUDA_KERNELS(convolution, CONVOLUTION(TC_PRIM_Conv), CONVOLUTION(TC_PRIM_ConvTranspose));
