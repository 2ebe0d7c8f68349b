/* Chooses what may be quantized. Only a layer's input must be, so whatever leads to no layer stays
 * float. From there the int8 form can spread backwards, through nodes that only move data and to
 * the shortcuts of residual blocks, so that the layers before can write it themselves. */
#include "tools/accuracy/watch.h"
#include "tools/quantize/quantize.h"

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
        const tc_quantized_layer layer = {node,
                                          output_axis(node),
                                          {.name = tc_node_label(node),
                                           .op = node->op_type,
                                           .input = node->inputs[0]->name,
                                           .skipped = reason_to_skip(node, &excluded)}};
        q->is_layer[node->id] = !layer.report.skipped;
        TC_PUSH(&q->edit.scratch, &q->layers, layer);
    }
    return TERCEL_OK;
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

/* The quantized convolution that alone leads to `value`, directly or through an activation. */
static const tc_node *convolution_before(const tc_quantization *q, const tc_value *value) {
    if (value->use_count != 1) return NULL;
    const tc_node *node = value->producer;
    const bool is_silu = node && tc_node_is(node, TC_ONNX_Mul) && node->input_count == 2 &&
                         node->inputs[1] && node->inputs[1]->producer &&
                         tc_node_is(node->inputs[1]->producer, TC_ONNX_Sigmoid);
    if ((is_activation(node) || is_silu) && tc_node_input(node, 0))
        node = node->inputs[0]->producer;
    return node && q->is_layer[node->id] && tc_node_is(node, TC_ONNX_Conv) ? node : NULL;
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

static tc_status calibrate_inputs(tc_quantization *q, const tc_node *node) {
    size_t shortcut;
    const tc_value *sum;
    if (q->is_layer[node->id]) {
        TC_TRY(calibrate(q, node->inputs[0]));
        q->by_value[node->inputs[0]->id]->is_layer_input = true;
        return TERCEL_OK;
    }
    if (tc_find_shortcut(q, node, &shortcut, &sum)) return calibrate(q, node->inputs[shortcut]);
    bool leads_to_layer = false;
    for (size_t i = 0; i < node->output_count; i++)
        leads_to_layer |= q->by_value[node->outputs[i]->id] != NULL;
    for (size_t i = 0; leads_to_layer && i < tc_moved_inputs(node); i++)
        TC_TRY(calibrate(q, tc_node_input(node, i)));
    return TERCEL_OK;
}

tc_status tc_choose_quantized(tc_quantization *q, tercel_patterns excluded_nodes) {
    const tc_graph *graph = q->edit.document.graph;
    TC_NEW(q->is_layer, &q->edit.scratch, graph->node_count);
    TC_NEW(q->by_value, &q->edit.scratch, graph->value_count);
    TC_TRY(list_layers(q, excluded_nodes));
    for (const tc_node *node = graph->last; node; node = node->previous)
        TC_TRY(calibrate_inputs(q, node));
    if (q->tensors.count > 0) return TERCEL_OK;
    tc_message_set("the model has no Conv, Gemm or MatMul to quantize");
    if (q->layers.count)
        tc_message_append("; the first, '%s', stays as it is: %s", q->layers.items[0].report.name,
                          q->layers.items[0].report.skipped);
    return TERCEL_ERROR_UNSUPPORTED;
}
