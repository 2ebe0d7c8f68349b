/* Chooses what may be quantized. A layer's input must be, and so must a convolution's result if
 * other runtimes are to run it in integers. Whatever leads to no layer stays float. The int8 form
 * can also spread backwards, through nodes that only move data and to the shortcuts of residual
 * blocks, so that the layers before can write it themselves. */
#include "tools/accuracy/watch.h"
#include "tools/quantize/quantize.h"

#include <math.h>

/* ---- Layers ---------------------------------------------------------------------------------- */

static bool is_excluded(const tc_node *node, const tc_watch *excluded) {
    for (size_t i = 0; i < excluded->tensors.count; i++)
        if (excluded->tensors.items[i].value->producer == node) return true;
    return false;
}

/* A change of box form is a 4x4 product, and YOLO's expected distances a 16x1 convolution. In int8
 * they would round coordinates to whole pixels or worse, and save nothing. */
static bool may_decode_boxes(const tc_node *node, const tc_tensor *w) {
    enum { MOST_WEIGHTS = 64 };
    return tc_count(w) <= MOST_WEIGHTS &&
           (!tc_node_is(node, TC_ONNX_Conv) || w->shape.dims[0] == 1);
}

static const char *reason_to_skip(const tc_node *node, const tc_watch *excluded) {
    const tc_value *x = node->inputs[0], *w = node->inputs[1];
    if (is_excluded(node, excluded)) return "excluded";
    if (tc_node_is(node, TC_ONNX_ConvTranspose)) return "it is a transposed convolution";
    if (w->producer && tc_node_is(w->producer, TC_ONNX_DequantizeLinear))
        return "it is quantized already";
    if (!tc_is_float_constant(w) || x->constant) return "it has no constant float32 weights";
    const int rank = w->tensor.shape.rank;
    if (tc_count(&w->tensor) == 0 ||
        (tc_node_is(node, TC_ONNX_Conv) ? rank < 3 || rank > 4 : rank != 2))
        return "no integer kernel takes weights of that shape";
    return may_decode_boxes(node, &w->tensor) ? "it is tiny, and may decode boxes" : NULL;
}

static int output_axis(const tc_node *node) {
    if (tc_node_is(node, TC_ONNX_Gemm)) return tc_written_number(node, "transB", 0) == 0;
    return tc_node_is(node, TC_ONNX_MatMul);
}

static tc_status list_layers(tc_quantization *q, tercel_patterns excluded_nodes) {
    const tc_graph *graph = q->edit.document.graph;
    tc_watch excluded = {0};
    if (excluded_nodes.count)
        TC_TRY(tc_choose_tensors(graph, &(tercel_watch){.nodes = excluded_nodes}, &excluded));
    TC_FOR_NODES (node, graph) {
        if (!TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_ConvTranspose, TC_ONNX_Gemm,
                            TC_ONNX_MatMul) ||
            node->output_count != 1 || !tc_node_input(node, 0) || !tc_node_input(node, 1))
            continue;
        const tercel_layer_report report = {.name = tc_node_label(node),
                                            .op = node->op_type,
                                            .input = node->inputs[0]->name,
                                            .skipped = reason_to_skip(node, &excluded),
                                            .change = NAN};
        const tc_quantized_layer layer = {
            .node = node, .axis = output_axis(node), .is_int8 = !report.skipped, .report = report};
        TC_PUSH(&q->edit.scratch, &q->layers, layer);
    }
    TC_FOR_LAYERS (layer, q) q->by_node[layer->node->id] = layer;
    return TERCEL_OK;
}

tc_status tc_require_layers(const tc_quantization *q) {
    TC_FOR_LAYERS (layer, q) return TERCEL_OK;
    tc_message_set("the model has no Conv, Gemm or MatMul to quantize");
    if (q->layers.count)
        tc_message_append("; the first, '%s', stays as it is: %s", q->layers.items[0].report.name,
                          q->layers.items[0].report.skipped);
    return TERCEL_ERROR_UNSUPPORTED;
}

/* ---- Tensors --------------------------------------------------------------------------------- */

static tc_status calibrate(tc_quantization *q, tc_value *value) {
    if (!value || value->constant || q->by_value[value->id]) return TERCEL_OK;
    tc_quantized_tensor *tensor;
    TC_NEW(tensor, &q->edit.scratch, 1);
    tensor->value = value;
    TC_PUSH(&q->edit.scratch, &q->tensors, tensor);
    q->by_value[value->id] = tensor;
    return TERCEL_OK;
}

size_t tc_moved_inputs(const tc_node *node) {
    if (tc_node_is(node, TC_ONNX_Concat)) return node->input_count;
    if (tc_node_is(node, TC_ONNX_Pad)) {
        const tc_value *fill = tc_node_input(node, 2);
        return !fill || (fill->constant && tc_count(&fill->tensor) == 1 &&
                         tc_real_at(&fill->tensor, 0) == 0);
    }
    if (tc_node_is(node, TC_ONNX_Resize))
        return (!tc_node_attribute(node, "mode") || tc_written_word_is(node, "mode", "nearest")) &&
               !tc_written_word_is(node, "coordinate_transformation_mode", "tf_crop_and_resize");
    return TC_NODE_IS_ANY(node, TC_ONNX_MaxPool, TC_ONNX_Reshape, TC_ONNX_Flatten, TC_ONNX_Squeeze,
                          TC_ONNX_Unsqueeze, TC_ONNX_Transpose, TC_ONNX_Slice, TC_ONNX_Split,
                          TC_ONNX_Gather, TC_ONNX_DepthToSpace, TC_ONNX_SpaceToDepth);
}

static bool is_activation(const tc_node *node) {
    return node && node->output_count == 1 &&
           TC_NODE_IS_ANY(node, TC_ONNX_Relu, TC_ONNX_Clip, TC_ONNX_LeakyRelu, TC_ONNX_HardSwish,
                          TC_ONNX_Gelu);
}

const tc_node *tc_find_silu(const tc_value *x) {
    if (x->use_count != 2) return NULL;
    const tc_node *first = x->uses->node, *second = x->uses->next->node;
    const tc_node *sigmoid = tc_node_is(first, TC_ONNX_Sigmoid) ? first : second,
                  *product = sigmoid == first ? second : first;
    const bool is_silu = tc_node_is(sigmoid, TC_ONNX_Sigmoid) && tc_node_is(product, TC_ONNX_Mul) &&
                         sigmoid->output_count == 1 && product->output_count == 1 &&
                         tc_sole_consumer(sigmoid->outputs[0]) == product;
    return is_silu ? sigmoid : NULL;
}

/* The quantized convolution that alone leads to `value`, directly or through an activation. */
static const tc_node *convolution_before(const tc_quantization *q, const tc_value *value) {
    if (value->use_count != 1) return NULL;
    const tc_node *node = value->producer;
    if (is_activation(node) && tc_node_input(node, 0)) node = node->inputs[0]->producer;
    for (size_t i = 0; tc_node_is(node, TC_ONNX_Mul) && i < node->input_count; i++)
        if (node->inputs[i] && tc_find_silu(node->inputs[i])) node = node->inputs[i]->producer;
    const tc_quantized_layer *layer = tc_layer_of(q, node);
    return layer && layer->is_int8 && tc_node_is(node, TC_ONNX_Conv) ? node : NULL;
}

/* Of two convolutions the later adds the other's result, so that one is the shortcut. */
bool tc_find_shortcut(const tc_quantization *q, const tc_node *node, size_t *input,
                      const tc_value **sum) {
    if (!tc_node_is(node, TC_ONNX_Add) || node->input_count != 2 || node->output_count != 1 ||
        !node->inputs[0] || !node->inputs[1])
        return false;
    *sum = node->outputs[0];
    if (is_activation(tc_sole_consumer(*sum))) *sum = tc_sole_consumer(*sum)->outputs[0];
    const tc_node *first = convolution_before(q, node->inputs[0]),
                  *second = convolution_before(q, node->inputs[1]);
    *input = first && (!second || first->id > second->id);
    return q->by_value[(*sum)->id] && (first || second) && !node->inputs[*input]->constant;
}

/* Its channels are noted as the first layer to ask sees them. */
static tc_status calibrate_input(tc_quantization *q, tc_quantized_layer *layer) {
    const tc_node *node = layer->node;
    TC_TRY(tc_start_moments(&q->edit.scratch, node, layer->axis, &layer->moments));
    TC_TRY(calibrate(q, node->inputs[0]));
    tc_quantized_tensor *input = tc_tensor_of(q, node->inputs[0]);
    if (input->channels) return TERCEL_OK;
    input->channel_count = node->inputs[1]->tensor.shape.dims[!layer->axis] * layer->moments.groups;
    input->channels_last = layer->moments.channels_last;
    TC_NEW(input->channels, &q->edit.scratch, (size_t)input->channel_count);
    for (int64_t c = 0; c < input->channel_count; c++) input->channels[c].gain = 1;
    return TERCEL_OK;
}

/* Rounding does the work of a ReLU, so the result is taken after that. */
static tc_status calibrate_result(tc_quantization *q, tc_quantized_layer *layer,
                                  const bool *leads_to_layer) {
    tc_value *result = layer->node->outputs[0];
    layer->is_last = !leads_to_layer[result->id];
    const tc_node *next = tc_sole_consumer(result);
    if (TC_NODE_IS_ANY(next, TC_ONNX_Relu, TC_ONNX_Clip) && next->output_count == 1 &&
        next->inputs[0] == result)
        result = next->outputs[0];
    if (!tc_node_is(layer->node, TC_ONNX_Conv) || !leads_to_layer[result->id] ||
        tc_is_output(q->edit.document.graph, result))
        return TERCEL_OK;
    layer->result = result;
    return calibrate(q, result);
}

static tc_status calibrate_moved(tc_quantization *q, const tc_node *node) {
    size_t shortcut;
    const tc_value *sum;
    if (tc_find_shortcut(q, node, &shortcut, &sum)) return calibrate(q, node->inputs[shortcut]);
    bool is_wanted = false;
    for (size_t i = 0; i < node->output_count; i++)
        is_wanted |= tc_tensor_of(q, node->outputs[i]) != NULL;
    for (size_t i = 0; is_wanted && i < tc_moved_inputs(node); i++)
        TC_TRY(calibrate(q, tc_node_input(node, i)));
    return TERCEL_OK;
}

static void pass_on_leading(const tc_quantization *q, const tc_node *node, bool *leads_to_layer) {
    bool leads = tc_layer_of(q, node) != NULL;
    for (size_t i = 0; i < node->output_count; i++) leads |= leads_to_layer[node->outputs[i]->id];
    for (size_t i = 0; leads && !tc_node_is(node, TC_ONNX_Shape) && i < node->input_count; i++)
        if (node->inputs[i]) leads_to_layer[node->inputs[i]->id] = true;
}

tc_status tc_choose_quantized(tc_quantization *q, tercel_patterns excluded_nodes) {
    const tc_graph *graph = q->edit.document.graph;
    bool *leads_to_layer;
    q->value_count = graph->value_count;
    TC_NEW(q->by_node, &q->edit.scratch, graph->node_count);
    TC_NEW(q->by_value, &q->edit.scratch, graph->value_count);
    TC_NEW(leads_to_layer, &q->edit.scratch, graph->value_count);
    TC_TRY(list_layers(q, excluded_nodes));
    for (const tc_node *node = graph->last; node; node = node->previous) {
        tc_quantized_layer *layer = tc_layer_of(q, node);
        if (layer) TC_TRY(calibrate_result(q, layer, leads_to_layer));
        TC_TRY(tc_node_blame(node, layer ? calibrate_input(q, layer) : calibrate_moved(q, node)));
        pass_on_leading(q, node, leads_to_layer);
    }
    return tc_require_layers(q);
}
