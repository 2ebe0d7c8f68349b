/* Adds QuantizeLinear and DequantizeLinear nodes to a copy of the float graph. Activations are
 * uint8, weights int8 and biases int32, which is the form that ONNX Runtime fuses on every
 * processor. */
#include "engine/graph/onnx_shorthand.h"
#include "tools/quantize/quantize.h"

#include <math.h>

enum { X, W, BIAS };

typedef struct writer {
    const tc_quantization *q;
    tc_placement placement;
    tc_builder b;
    tc_node **copies;   /* by the float graph's node */
    tc_value **rounded; /* by its value: what the DequantizeLinear gives, once that exists */
} writer;

static tc_grid grid_of(const writer *w, const tc_value *value) {
    return tc_grid_for(tc_leader_of(&w->placement.by_value[value->id])->range);
}

static tc_status round_use(writer *w, const tc_node *reader, size_t input) {
    const tc_value *original = reader->inputs[input];
    tc_node *node = w->copies[reader->id];
    tc_value *x = node->inputs[input], **rounded = &w->rounded[original->id];
    if (!*rounded) {
        tc_builder *b = &w->b;
        const tc_grid grid = grid_of(w, original);
        b->before = x->producer ? x->producer->next : b->graph->first;
        b->name = x->name;
        tc_value *scale = tc_emit_float(b, grid.scale);
        tc_value *zero = tc_emit_constant(b, TERCEL_UINT8, (tc_shape){0}, &grid.zero);
        *rounded = TC_OP(b, TC_ONNX_DequantizeLinear,
                         TC_OP(b, TC_ONNX_QuantizeLinear, x, scale, zero), scale, zero);
        TC_TRY(b->status);
    }
    tc_node_set_input(node, input, *rounded);
    return TERCEL_OK;
}

static tc_status round_activations(writer *w) {
    for (size_t i = 0; i < w->placement.uses.count; i++)
        TC_TRY(round_use(w, w->placement.uses.items[i].node, w->placement.uses.items[i].input));
    TC_FOR_NODES (node, w->q->edit.document.graph)
        for (size_t i = 0; i < node->input_count; i++) {
            const tc_value *x = node->inputs[i];
            if (x && !x->constant && w->placement.by_value[x->id].for_all_uses)
                TC_TRY(round_use(w, node, i));
        }
    return TERCEL_OK;
}

static tc_value *dequantize_along(tc_builder *b, tc_value *levels, tc_value *scales, int axis) {
    tc_value *zeros = tc_emit_constant(b, levels->tensor.type, scales->tensor.shape, NULL);
    return TC_OP_WITH(b, TC_ONNX_DequantizeLinear, TC_ATTRIBUTES(TC_INT("axis", axis)), levels,
                      scales, zeros);
}

static tc_status write_weights(tc_builder *b, const tc_quantized_layer *layer, tc_node *node) {
    tc_value *levels = tc_constant_create(b->graph, &layer->levels),
             *scales = tc_constant_create(b->graph, &layer->scales);
    TC_TRY_MEMORY(levels && scales);
    TC_TRY(tc_take_comments(b->graph->pool, levels, node->inputs[W]));
    tc_value *weights = dequantize_along(b, levels, scales, layer->axis);
    TC_TRY(b->status);
    tc_node_set_input(node, W, weights);
    return TERCEL_OK;
}

/* In steps of the product of the two scales. */
static tc_status write_integer_bias(tc_builder *b, const tc_quantized_layer *layer, tc_node *node,
                                    float input_scale) {
    const tc_shape outputs = layer->scales.shape;
    tc_value *levels = tc_emit_constant(b, TERCEL_INT32, outputs, NULL),
             *scales = tc_emit_constant(b, TERCEL_FLOAT32, outputs, NULL);
    TC_TRY(b->status);
    for (int64_t c = 0; c < outputs.dims[0]; c++) {
        const float step = (float)tc_real_at(&layer->scales, c) * input_scale;
        tc_set_real(&scales->tensor, c, step);
        tc_set_real(&levels->tensor, c, rint((double)layer->bias[c] / step));
    }
    TC_TRY(tc_take_comments(b->graph->pool, levels, tc_node_input(node, BIAS)));
    tc_value *bias = dequantize_along(b, levels, scales, 0);
    TC_TRY(b->status);
    return tc_node_set_inputs(b->graph, node, TC_VALUES(node->inputs[X], node->inputs[W], bias));
}

static tc_status write_float_bias(tc_builder *b, const tc_quantized_layer *layer, tc_node *add,
                                  size_t input) {
    const tc_value *old = add->inputs[input];
    tc_value *bias = tc_emit_constant(b, TERCEL_FLOAT32, old->tensor.shape, layer->bias);
    TC_TRY(b->status);
    tc_node_set_input(add, input, bias);
    return tc_take_comments(b->graph->pool, bias, old);
}

static tc_status write_layer(writer *w, tc_quantized_layer *layer) {
    const tc_value *x = layer->node->inputs[X];
    const tc_grid grid = grid_of(w, x);
    tc_node *node = w->b.before = w->copies[layer->node->id];
    w->b.name = layer->report.name;
    tc_report_input(tc_tensor_of(w->q, x), grid, &layer->report);
    TC_TRY(write_weights(&w->b, layer, node));
    if (!layer->bias) return TERCEL_OK;
    size_t input;
    const tc_node *holder = tc_find_bias(layer, &input);
    if (holder == layer->node) return write_integer_bias(&w->b, layer, node, grid.scale);
    return write_float_bias(&w->b, layer, w->copies[holder->id], input);
}

static tc_status write_all(writer *w, tc_pool *scratch) {
    const tc_graph *graph = w->q->edit.document.graph;
    TC_TRY(tc_place_roundings(w->q, scratch, &w->placement));
    TC_NEW(w->copies, scratch, graph->node_count);
    TC_NEW(w->rounded, scratch, graph->value_count);
    tc_node *copy = w->b.graph->first;
    TC_FOR_NODES (node, graph) {
        w->copies[node->id] = copy;
        copy = copy->next;
    }
    TC_FOR_LAYERS (layer, w->q)
        if (layer->is_int8) TC_TRY(write_layer(w, layer));
    return round_activations(w);
}

tc_status tc_write_candidate(const tc_quantization *q, tc_pool *pool, tc_document *candidate) {
    const tc_graph *graph = q->edit.document.graph;
    *candidate = q->edit.document;
    TC_TRY(tc_graph_copy_to(pool, graph->settings, graph, &candidate->graph));
    writer w = {.q = q, .b = {.graph = candidate->graph, .opset = tc_opset_version(candidate, "")}};
    tc_pool scratch = {.allocator = q->edit.scratch.allocator};
    const tc_status status = write_all(&w, &scratch);
    tc_pool_free(&scratch);
    return status;
}
