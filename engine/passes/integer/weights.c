/* Keeps the weights of quantized layers as integers, and brings them into the kernels' form. */
#include "engine/graph/catalog.h"
#include "engine/graph/weight.h"
#include "engine/passes/integer/integer.h"

enum { DEEPEST_CONSTANT = 3 }; /* such as the QuantizeLinear of a Cast of a Constant */

static bool will_fold(const tc_value *value, int depth) {
    if (!value || value->constant) return true;
    const tc_node *node = value->producer;
    if (!node || depth == 0 || node->input_count > 3 || (node->op->traits & TC_OP_NO_FOLD))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (!will_fold(node->inputs[i], depth - 1)) return false;
    return true;
}

static bool is_quantized_layer(const tc_node *node) {
    if (!TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_Gemm, TC_ONNX_MatMul)) return false;
    return TC_IS_LINEAR(node->inputs[0]->producer, DequantizeLinear) &&
           TC_IS_LINEAR(node->inputs[1]->producer, DequantizeLinear) &&
           will_fold(node->inputs[1], DEEPEST_CONSTANT + 1);
}

TC_PASS(tc_keep_integer_weights, graph, traits) {
    if (!traits->level_type || !tc_keeps_integers(graph)) return TERCEL_OK;
    TC_FOR_NODES (node, graph) {
        if (!is_quantized_layer(node)) continue;
        tc_node *weights = node->inputs[1]->producer;
        const tc_quantized_layer_params layer = {node->op, node->params,
                                                 *(const tc_quantization_params *)weights->params};
        TC_TRY_MEMORY(node->params = tc_pool_copy(graph->pool, &layer, 1, sizeof layer));
        node->op = tc_get_op(graph->settings, TC_PRIM_QuantizedLayer);
        TC_TRY(tc_node_set_inputs(graph, node,
                                  TC_VALUES(node->inputs[0], weights->inputs[0], weights->inputs[1],
                                            tc_node_input(weights, 2), tc_node_input(node, 2))));
        tc_prune(graph, weights);
    }
    return TERCEL_OK;
}

/* Levels less their zero points, each of which serves `run` levels in a row. False if one does not
 * fit int8. `centred` may be NULL. */
static bool centre(const tc_tensor *levels, const tc_tensor *zero, int64_t run,
                   tc_tensor *centred) {
    bool fits = true;
    for (int64_t first = 0; first < tc_count(levels); first += run) {
        const int64_t offset = tc_integer_at(zero, first / run % tc_count(zero));
        for (int64_t i = first; i < first + run; i++) {
            const int64_t weight = tc_integer_at(levels, i) - offset;
            fits &= weight >= INT8_MIN && weight <= INT8_MAX;
            if (centred) tc_set_integer(centred, i, weight);
        }
    }
    return fits;
}

static tc_status infer_centred(const tc_call *call) {
    tc_set_output(call, 0, call->inputs[3]->type, call->inputs[0]->shape);
    return TERCEL_OK;
}

static tc_status run_centred(const tc_call *call) {
    centre(call->inputs[0], call->inputs[1], tc_integer_at(call->inputs[2], 0), call->outputs[0]);
    return TERCEL_OK;
}

/* An operator, so that its result is derived lazily as any other weight is. Its inputs are the
 * levels, the zero points, the run, and a number of the result's type. */
static const tc_op centring = {.name = "tercel.CentreLevels",
                               .domain = TC_DOMAIN_PRIM,
                               .inputs = {4, 4},
                               .outputs = {1, 1},
                               .infer = infer_centred,
                               .run = run_centred};

typedef struct range_check {
    const tc_value *levels, *zero;
    int64_t run;
} range_check;

/* The item is not NULL if the centred levels fit. */
static tc_status check_range(void *argument, tc_cached *cached) {
    const range_check *c = argument;
    tc_pool scratch = {.allocator = cached->pool.allocator};
    tc_tensor levels;
    const tc_status status = tc_constant_read(c->levels, &scratch, &levels);
    if (status == TERCEL_OK && centre(&levels, &c->zero->tensor, c->run, NULL))
        cached->item = cached;
    tc_pool_free(&scratch);
    return status;
}

static bool fits_when_centred(tc_builder *b, range_check c) {
    if (!c.levels->weight) return centre(&c.levels->tensor, &c.zero->tensor, c.run, NULL);
    tc_derivative verdict = {.build = check_range, .argument = &c};
    tc_digest_add_text(&verdict.key, "range of centred levels");
    tc_digest_add_constant(&verdict.key, c.levels);
    tc_digest_add_constant(&verdict.key, c.zero);
    TC_DIGEST_INTEGERS(&verdict.key, c.run);
    void *fits = NULL;
    b->status = tc_cache_get_from_weight(c.levels->weight->store->cache, b->graph->pool, c.levels,
                                         &verdict, &fits);
    return b->status == TERCEL_OK && fits;
}

tc_value *tc_centre_weights(tc_builder *b, tc_value *levels, const tc_value *zero, int axis,
                            const tc_device_traits *traits) {
    const tc_tensor *w = &levels->tensor;
    if (!levels->constant || !tc_is_level_type(w->type) || (zero && !zero->constant)) return NULL;
    const int64_t zeros = zero ? tc_count(&zero->tensor) : 1;
    const int64_t depth = tc_count(w) / w->shape.dims[axis];
    if ((zeros != 1 && zero->tensor.shape.rank != 1) || depth > tc_most_integer_depth(TERCEL_INT8))
        return NULL;
    if (w->type == TERCEL_INT8 && (!zero || tc_is_all_zeros(zero))) return levels;
    const int64_t run =
        zeros == 1 ? tc_count(w) : tc_shape_span(&w->shape, axis + 1, w->shape.rank);
    tc_value *offsets = tc_emit_constant(b, zero ? zero->tensor.type : w->type, TC_SHAPE(zeros),
                                         zero ? zero->tensor.data : NULL);
    const bool fits =
        b->status == TERCEL_OK && fits_when_centred(b, (range_check){levels, offsets, run});
    if (!fits && (!traits->dynamic_levels || depth > tc_most_integer_depth(TERCEL_INT16)))
        return NULL;
    tc_value *like = tc_emit_scalar(b, fits ? TERCEL_INT8 : TERCEL_INT16, 0);
    tc_value *centred;
    tc_emit_outputs(b, &centring, NULL,
                    TC_VALUES(levels, offsets, tc_emit_integers(b, &run, 1), like), &centred, 1);
    return b->status == TERCEL_OK ? centred : NULL;
}

tc_value *tc_emit_integer_product(tc_builder *b, tc_integer_conv_params params, tc_value **inputs) {
    const tc_shape x = inputs[TC_IN_X]->tensor.shape, w = inputs[TC_IN_W]->tensor.shape;
    const int64_t rows = tc_shape_span(&x, 0, x.rank - 1);
    params.conv.window = (tc_window2d){{1, 1}, {1, 1}, {1, 1}, .output = {1, 1}};
    params.conv.groups = 1;
    inputs[TC_IN_X] = tc_emit_reshape(b, inputs[TC_IN_X], TC_SHAPE(rows, 1, 1, tc_shape_last(&x)));
    inputs[TC_IN_W] = tc_emit_reshape(b, inputs[TC_IN_W], TC_SHAPE(w.dims[0], w.dims[1], 1, 1));
    return tc_emit(b, TC_PRIM_IntegerConv, &params, inputs, TC_INTEGER_INPUTS);
}
