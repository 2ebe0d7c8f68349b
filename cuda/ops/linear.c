/* Packs weights on the host, and gives an epilogue to a library or to our own kernel. */
#include "cuda/ops/linear.h"

#include "cuda/cost.h"
#include "cuda/ops/tensor/tiling.h"
#include "engine/graph/weight.h"

#include <string.h>

/* tc_store_real() is too slow for the millions of weights that are normal numbers. */
static void store_weight(tercel_type type, void *packed, int64_t at, float value) {
    enum { DROPPED_BITS = 13, EXPONENT_SHIFT = (127 - 15) << 23 };
    const float magnitude = fabsf(value);
    if (type == TERCEL_FLOAT32) {
        ((float *)packed)[at] = value;
    } else if (magnitude >= 0x1p-14F && magnitude <= 65504) {
        uint32_t bits;
        memcpy(&bits, &magnitude, sizeof bits);
        bits += (1U << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1); /* ties go to even */
        ((uint16_t *)packed)[at] =
            (uint16_t)((bits - EXPONENT_SHIFT) >> DROPPED_BITS | (value < 0 ? 0x8000U : 0));
    } else {
        tc_store_real(type, packed, at, value);
    }
}

typedef struct job {
    tc_weight_layout packing;
    const tc_value *source;
    const tc_tensor *scale;
    const tercel_allocator *allocator;
    tc_tensor weights; /* the source's elements, once they are read */
} job;

static float scale_at(const job *j, int64_t matrix, int64_t row, int64_t column) {
    const tc_weight_layout *p = &j->packing;
    const float *scale = j->scale->data;
    if (p->channel == TC_BY_COLUMN) return scale[column];
    if (p->channel == TC_BY_MATRIX) return scale[matrix];
    return scale[(p->group_matrices ? matrix / p->group_matrices * p->rows : 0) + row];
}

/* A few rows at a time, so that turning a large matrix stays in the cache. */
static void pack_rows(const job *j, int64_t matrix, int64_t first, int64_t end, void *packed) {
    const int64_t rows = j->packing.rows, columns = j->packing.columns;
    const int64_t start = matrix * rows * columns;
    for (int64_t column = 0; column < columns; column++) {
        for (int64_t row = first; row < end; row++) {
            float weight = (float)tc_real_at(&j->weights, start + row * columns + column);
            if (j->scale) weight *= scale_at(j, matrix, row, column);
            store_weight(j->packing.type, packed, start + column * rows + row, weight);
        }
    }
}

static tc_status pack(const void *argument, void *packed) {
    enum { ROWS_AT_ONCE = 64 };
    job j = *(const job *)argument;
    tc_pool scratch = {.allocator = j.allocator};
    const tc_status status = tc_constant_read(j.source, &scratch, &j.weights);
    const int64_t rows = j.packing.rows;
    const int64_t matrices = tc_count(&j.weights) / (rows * j.packing.columns);
    for (int64_t matrix = 0; status == TERCEL_OK && matrix < matrices; matrix++)
        for (int64_t row = 0; row < rows; row += ROWS_AT_ONCE)
            pack_rows(&j, matrix, row, TC_MIN(row + ROWS_AT_ONCE, rows), packed);
    tc_pool_free(&scratch);
    return status;
}

tc_status tc_pack_constant(tc_setup *setup, tc_weight_layout packing, const tc_value *weights,
                           const tc_value *scale, const void **packed) {
    const job j = {.packing = packing,
                   .source = weights,
                   .scale = scale ? &scale->tensor : NULL,
                   .allocator = setup->pool->allocator};
    tc_digest key = {0};
    tc_digest_add_constant(&key, weights);
    tc_digest_add_constant(&key, scale);
    TC_DIGEST_INTEGERS(&key, packing.type, packing.rows, packing.columns, packing.channel,
                       packing.group_matrices);
    return tc_cuda_constant(setup, key, tc_count(&weights->tensor) * tc_type_size(packing.type),
                            pack, &j, packed);
}

tc_status tc_pack_weights(tc_setup *setup, tc_weight_layout packing, const void **packed) {
    const tc_node *node = setup->operands.node;
    setup->baked_inputs |= TC_BIT(TC_IN_W) | TC_BIT(TC_IN_SCALE);
    return tc_pack_constant(setup, packing, node->inputs[TC_IN_W], tc_node_input(node, TC_IN_SCALE),
                            packed);
}

static tc_status leave_zeros(const void *argument TC_UNUSED, void *packed TC_UNUSED) {
    return TERCEL_OK;
}

tc_tensor tc_sums_of(const tc_node *node) {
    tc_tensor sums = {node->inputs[TC_IN_X]->tensor.type, node->outputs[0]->tensor.shape};
    if (tc_node_is(node, TC_PRIM_Conv))
        sums.shape.dims[3] = node->inputs[TC_IN_W]->tensor.shape.dims[0];
    return sums;
}

tc_status tc_pack_bias(tc_setup *setup, const void **packed) {
    const tc_value *bias = tc_node_input(setup->operands.node, TC_IN_BIAS);
    const tc_tensor sums = tc_sums_of(setup->operands.node);
    const int64_t channels = tc_shape_last(&sums.shape), bytes = channels * tc_type_size(sums.type);
    if (bias)
        return tc_pack_constant(setup, (tc_weight_layout){sums.type, channels, 1}, bias, NULL,
                                packed);
    tc_digest key = {0};
    tc_digest_add_text(&key, "zeros");
    TC_DIGEST_INTEGERS(&key, bytes);
    return tc_cuda_constant(setup, key, bytes, leave_zeros, NULL, packed);
}

/* The libraries' ReLU, minimum and maximum give the bound for a NaN. */
static bool libraries_drop_nan(tc_activation activation) {
    return activation.code == TC_CLAMP || activation.code == TC_HARD_SIGMOID ||
           (activation.code == TC_LEAKY_RELU && activation.alpha == 0);
}

static bool is_beyond_libraries(const tc_node *node) {
    const tc_epilogue *epilogue = node->params;
    return epilogue->rescales || epilogue->gives_float32 || epilogue->channels;
}

tc_fusion tc_fusion_at(const tc_device *device, const tc_node *node, tc_fusion_level level) {
    const tc_value *bias = tc_node_input(node, TC_IN_BIAS);
    if (level == TC_FUSE_NOTHING || (bias && !bias->constant) || is_beyond_libraries(node))
        return (tc_fusion){0};
    tc_fusion fusion = {bias != NULL, tc_node_input(node, TC_IN_RESIDUAL) != NULL,
                        *(const tc_epilogue *)node->params};
    tc_epilogue *epilogue = &fusion.epilogue;
    /* ONNX leaves that case open, but whoever asks for strict float32 wants the CPU's results. */
    if (device->settings->precision == TERCEL_PRECISION_FP32 &&
        libraries_drop_nan(epilogue->activation))
        return (tc_fusion){0};
    if (epilogue->activation.code == TC_COPY) epilogue->residual_last = false;
    const bool precompiled =
        !(fusion.residual && epilogue->residual_last) &&
        (epilogue->activation.code == TC_COPY || tc_is_relu(epilogue->activation));
    return precompiled || level == TC_FUSE_ALL ? fusion : (tc_fusion){0};
}

bool tc_fusion_is_whole(const tc_node *node, const tc_fusion *fusion) {
    return !is_beyond_libraries(node) && (fusion->bias || !tc_node_input(node, TC_IN_BIAS)) &&
           (fusion->residual || !tc_node_input(node, TC_IN_RESIDUAL)) &&
           fusion->epilogue.activation.code == ((const tc_epilogue *)node->params)->activation.code;
}

bool tc_needs_pass(const tc_device *device, const tc_node *node, const tc_fusion *fusion) {
    const bool may_overflow = node->outputs[0]->tensor.type == TERCEL_FLOAT16;
    return !tc_fusion_is_whole(node, fusion) ||
           (may_overflow && device->info.precision == TERCEL_PRECISION_FAST);
}

bool tc_may_compile(const tc_device *device) {
    return !tc_is_disabled(device->settings, "compiled-fusions");
}

double tc_estimate_library(const tc_device *device, const tc_node *node, tc_fusion_level level,
                           bool is_cudnn) {
    const tc_fusion fusion = tc_fusion_at(device, node, level);
    const double pass =
        tc_cost_of_moving(device, 2.0 * (double)tc_bytes(&node->outputs[0]->tensor));
    return tc_cost_of_library(device, node, is_cudnn) +
           (tc_needs_pass(device, node, &fusion) ? pass : 0);
}

tc_epilogue_operands tc_epilogue_at(const tc_launch *launch, const tc_epilogue *epilogue,
                                    size_t first_input) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *bias = tc_operand(o, first_input + TC_IN_BIAS);
    return (tc_epilogue_operands){.epilogue = *epilogue,
                                  .bias = bias ? bias->data : NULL,
                                  .residual = tc_operand(o, first_input + TC_IN_RESIDUAL),
                                  .overflow = tc_cuda_overflow(launch)};
}

tc_epilogue_operands tc_finish_after(const tc_launch *launch, const tc_fusion *fusion) {
    if (fusion && tc_fusion_is_whole(launch->operands.node, fusion))
        return (tc_epilogue_operands){.overflow = tc_cuda_overflow(launch)};
    return tc_epilogue_at(launch, launch->operands.params, 0);
}
