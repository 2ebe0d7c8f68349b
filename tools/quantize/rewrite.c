/* Adds QuantizeLinear and DequantizeLinear nodes. All levels are int8 with a zero point of 0, which
 * is the form that cuDNN and TensorRT run. */
#include "engine/graph/onnx_shorthand.h"
#include "tools/quantize/quantize.h"

#include <math.h>

/* Any scale holds a tensor of zeros. */
static float scale_for(double limit) {
    return limit > 0 ? fmaxf((float)(limit / TC_LARGEST_LEVEL), 0x1p-32F) : 1.0F / TC_LARGEST_LEVEL;
}

static float scale_of(tc_quantized_tensor *tensor) {
    return scale_for(tc_scale_leader(tensor)->limit);
}

static tc_status round_tensor(tc_graph *graph, int64_t opset, tc_quantized_tensor *tensor) {
    tc_value *x = tensor->value;
    tc_builder b = {.graph = graph,
                    .before = x->producer ? x->producer->next : graph->first,
                    .name = x->name,
                    .opset = opset};
    tc_value *scale = tc_emit_float(&b, scale_of(tensor));
    tc_value *zero = tc_emit_constant(&b, TERCEL_INT8, (tc_shape){0}, &(int8_t){0});
    tensor->rounded = TC_OP(&b, TC_ONNX_DequantizeLinear,
                            TC_OP(&b, TC_ONNX_QuantizeLinear, x, scale, zero), scale, zero);
    return b.status;
}

/* Weights seen as [before, outputs, after]. */
typedef struct weights {
    const float *values;
    int64_t before, outputs, after;
    int8_t *levels;
    float *scales;
    double noise, signal;
} weights;

/* False if a weight is not finite. */
static bool quantize_channel(weights *w, int64_t output, float least_scale) {
    float largest = 0;
    for (int64_t row = output; row < w->before * w->outputs; row += w->outputs)
        for (int64_t i = row * w->after; i < (row + 1) * w->after; i++) {
            if (!isfinite(w->values[i])) return false;
            largest = fmaxf(largest, fabsf(w->values[i]));
        }
    const float scale = w->scales[output] = fmaxf(scale_for(largest), least_scale);
    for (int64_t row = output; row < w->before * w->outputs; row += w->outputs)
        for (int64_t i = row * w->after; i < (row + 1) * w->after; i++) {
            w->levels[i] = (int8_t)rintf(w->values[i] / scale);
            const double error = w->values[i] - (double)w->levels[i] * scale;
            w->noise += error * error;
            w->signal += (double)w->values[i] * w->values[i];
        }
    return true;
}

/* Other runtimes turn the bias into int32 steps of the two scales' product, which a channel of
 * tiny weights would overflow. */
static float least_weight_scale(const tc_value *bias, int64_t output, float input_scale) {
    if (!tc_is_float_constant(bias) || tc_count(&bias->tensor) == 0) return 0;
    return (float)(fabs(tc_real_at(&bias->tensor, output % tc_count(&bias->tensor))) * 0x1p-30 /
                   input_scale);
}

static tc_status quantize_weights(tc_builder *b, tc_pool *scratch, tc_quantized_layer *layer,
                                  float input_scale) {
    const tc_tensor *floats = &layer->node->inputs[1]->tensor;
    const tc_shape *shape = &floats->shape;
    weights w = {.values = floats->data,
                 .before = tc_shape_span(shape, 0, layer->axis),
                 .outputs = shape->dims[layer->axis],
                 .after = tc_shape_span(shape, layer->axis + 1, shape->rank)};
    int8_t *zeros;
    TC_NEW(w.levels, scratch, (size_t)tc_count(floats));
    TC_NEW(w.scales, scratch, (size_t)w.outputs);
    TC_NEW(zeros, scratch, (size_t)w.outputs);
    for (int64_t c = 0; c < w.outputs; c++)
        TC_REQUIRE(quantize_channel(
                       &w, c, least_weight_scale(tc_node_input(layer->node, 2), c, input_scale)),
                   "a weight is not finite");
    layer->report.weight_error = w.signal > 0 ? sqrt(w.noise / w.signal) : 0;
    tc_value *levels = tc_emit_constant(b, TERCEL_INT8, *shape, w.levels);
    tc_value *scales = tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(w.outputs), w.scales);
    tc_value *zero = tc_emit_constant(b, TERCEL_INT8, TC_SHAPE(w.outputs), zeros);
    tc_value *rounded =
        tc_emit_onnx(b, TC_ONNX_DequantizeLinear, TC_ATTRIBUTES(TC_INT("axis", layer->axis)),
                     TC_VALUES(levels, scales, zero));
    TC_TRY(b->status);
    TC_TRY(tc_take_comments(b->graph->pool, levels, layer->node->inputs[1]));
    tc_node_set_input(layer->node, 1, rounded);
    return TERCEL_OK;
}

static tc_status quantize_layer(tc_quantization *q, int64_t opset, tc_quantized_layer *layer) {
    tc_quantized_tensor *input = q->by_value[layer->node->inputs[0]->id];
    const float scale = scale_of(input);
    layer->report.minimum = input->histogram.minimum;
    layer->report.maximum = input->histogram.maximum;
    layer->report.limit = (double)scale * TC_LARGEST_LEVEL;
    layer->report.input_error = tc_histogram_error(&input->histogram, scale);
    tc_builder b = {.graph = q->edit.document.graph,
                    .before = layer->node,
                    .name = layer->report.name,
                    .opset = opset};
    tc_pool scratch = {.allocator = q->edit.scratch.allocator};
    const tc_status status = quantize_weights(&b, &scratch, layer, scale);
    tc_pool_free(&scratch);
    return tc_node_blame(layer->node, status);
}

tc_status tc_rewrite_quantized(tc_quantization *q) {
    const int64_t opset = tc_opset_version(&q->edit.document, "");
    for (size_t i = 0; i < q->layers.count; i++)
        if (!q->layers.items[i].report.skipped)
            TC_TRY(quantize_layer(q, opset, &q->layers.items[i]));
    for (size_t i = 0; i < q->tensors.count; i++)
        if (q->tensors.items[i]->integer_uses)
            TC_TRY(round_tensor(q->edit.document.graph, opset, q->tensors.items[i]));
    for (const tc_integer_use *use = q->uses.items; use < q->uses.items + q->uses.count; use++)
        tc_node_set_input(use->node, use->input, use->tensor->rounded);
    return TERCEL_OK;
}
