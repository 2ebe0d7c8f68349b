/* A load pass for the CPU. A two-stage detector runs a heavy head on a fixed number of regions, and
 * most of those may be the same padding. This runs the head on the distinct regions, and then
 * copies each result to all its repeats:
 *
 *     head(Reshape(CropAndResize(X, rois)))  ->  Gather(head(crop(X, distinct rois)), places)
 *
 * The head is every node that provably treats each region alone. Its batch then depends on the
 * data, which on a GPU would cost a wait for the host and more convolution plans. */
#include "engine/graph/onnx_shorthand.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/passes/passes.h"
#include "plugins/crop/crop.h"
#include "plugins/crop/distinct_regions.h"

/* A head with fewer weights would not repay a segment of its own. */
enum { LEAST_WEIGHTS = 1 << 18 };

typedef struct head {
    bool *holds; /* by value: it is [regions,C,H,W] and made by the head */
    size_t value_count;
    TC_LIST(tc_value *) values;
    int64_t weights;
} head;

static bool holds(const head *h, const tc_value *value) {
    return value && value->id < h->value_count && h->holds[value->id];
}

static bool is_same_for_all_regions(const tc_value *value) {
    const tc_shape *shape = &value->tensor.shape;
    return value->constant && (shape->rank < 4 || (shape->rank == 4 && shape->dims[0] == 1));
}

/* Whether a Resize or an Upsample has scales for all four axes, and 1 for the first. */
static bool resizes_within_regions(const tc_node *node) {
    const tc_value *scales = tc_node_input(node, 2);
    return scales && tc_type_is(scales->tensor.type, TC_FLOATS) && tc_count(&scales->tensor) == 4 &&
           tc_real_at(&scales->tensor, 0) == 1 && !tc_node_input(node, 1) &&
           !tc_node_attribute(node, "axes");
}

static bool treats_regions_alone(const head *h, const tc_node *node) {
    size_t held = 0, constant = 0, uniform = 0, given = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        given += input != NULL;
        held += holds(h, input);
        constant += input && input->constant;
        uniform += input && is_same_for_all_regions(input);
    }
    if (held == 0 || node->output_count != 1) return false;
    if (node->op->traits & TC_OP_POINTWISE) /* before opset 7, a broadcast could name any axis */
        return held + uniform == given && !tc_node_attribute(node, "axis");
    if (tc_node_is(node, TC_ONNX_Concat))
        return held == given && ((const tc_axis_params *)node->params)->axis % 4 != 0;
    const tc_attribute *training = tc_node_attribute(node, "training_mode");
    if (training && !(training->ints && training->ints[0] == 0)) return false;
    if (!holds(h, node->inputs[0]) || 1 + constant != given) return false;
    if (TC_NODE_IS_ANY(node, TC_ONNX_Resize, TC_ONNX_Upsample)) return resizes_within_regions(node);
    return TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_ConvTranspose, TC_ONNX_BatchNormalization,
                          TC_ONNX_MaxPool, TC_ONNX_AveragePool, TC_ONNX_GlobalMaxPool,
                          TC_ONNX_GlobalAveragePool);
}

static tc_status find_head(tc_graph *graph, tc_node *first, head *h) {
    *h = (head){.value_count = graph->value_count};
    TC_NEW(h->holds, graph->pool, h->value_count);
    for (tc_node *node = first; node; node = node->next) {
        if (node != first && !treats_regions_alone(h, node)) continue;
        h->holds[node->outputs[0]->id] = true;
        TC_PUSH(graph->pool, &h->values, node->outputs[0]);
        if (TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_ConvTranspose))
            h->weights += tc_count(&node->inputs[1]->tensor);
    }
    return TERCEL_OK;
}

static bool keeps_channels(const tc_node *node) {
    return (node->op->traits & TC_OP_POINTWISE) ||
           TC_NODE_IS_ANY(node, TC_ONNX_BatchNormalization, TC_ONNX_MaxPool, TC_ONNX_AveragePool);
}

/* The channels that the last convolution gave an image. A count of 1, which later steps could
 * broadcast, or one that is not known gives 0. */
static int64_t known_channels(const tc_value *x) {
    while (x->producer && keeps_channels(x->producer)) x = x->producer->inputs[0];
    const tc_node *conv = tc_made_by(x, TC_ONNX_Conv);
    if (!conv || !conv->inputs[1]->constant || conv->inputs[1]->tensor.shape.rank != 4) return 0;
    const int64_t channels = conv->inputs[1]->tensor.shape.dims[0];
    return channels > 1 ? channels : 0;
}

/* The Reshape that does nothing but merge the images and regions of a crop into one batch. */
static tc_node *find_merge(const tc_node *crop) {
    tc_node *reshape = tc_sole_consumer(crop->outputs[0]);
    if (!tc_node_is(reshape, TC_ONNX_Reshape) || !reshape->inputs[1]->constant) return NULL;
    const tc_tensor *shape = &reshape->inputs[1]->tensor;
    const int32_t *cells = ((const tc_crop_params *)crop->params)->cells;
    const int64_t channels = known_channels(crop->inputs[TC_CROP_X]);
    const bool merges = channels > 0 && shape->type == TERCEL_INT64 && tc_count(shape) == 4 &&
                        tc_integer_at(shape, 1) == channels &&
                        tc_integer_at(shape, 2) == cells[0] && tc_integer_at(shape, 3) == cells[1];
    return merges ? reshape : NULL;
}

static bool leaves_head(const head *h, const tc_use *use) {
    return use->node->output_count == 0 || !holds(h, use->node->outputs[0]);
}

/* Gives the users outside the head a row for every region again. */
static tc_status restore_repeats(tc_graph *graph, const head *h, tc_value *value,
                                 tc_value *places) {
    bool leaves = false;
    TC_FOR_USES (use, value) leaves |= leaves_head(h, use);
    if (!leaves) return TERCEL_OK;
    tc_builder b = tc_builder_at(graph, value->producer);
    b.before = value->producer->next;
    tc_value *restored = TC_EMIT(&b, TC_ONNX_Gather, NULL, value, places);
    TC_TRY(b.status);
    restored->name = value->name;
    for (const tc_use *use = value->uses, *next; use; use = next) {
        next = use->next;
        if (use->node != restored->producer && leaves_head(h, use))
            tc_node_set_input(use->node, use->index, restored);
    }
    return TERCEL_OK;
}

static tc_status share(tc_graph *graph, tc_node *crop, tc_node *merge, const head *h) {
    const int32_t *cells = ((const tc_crop_params *)crop->params)->cells;
    tc_builder b = tc_builder_at(graph, crop);
    tc_value *found[TC_DISTINCT_OUTPUTS];
    tc_emit_outputs(&b, tc_get_op(graph->settings, TC_PRIM_DistinctRegions), crop->params,
                    crop->inputs, crop->input_count, found, TC_DISTINCT_OUTPUTS);
    tc_value *rois = tc_emit_onnx_prefix(&b, found[TC_DISTINCT_ROIS], 0, found[TC_DISTINCT_COUNT]);
    tc_value *images =
        tc_emit_onnx_prefix(&b, found[TC_DISTINCT_IMAGES], 0, found[TC_DISTINCT_COUNT]);
    tc_value *crops =
        TC_EMIT(&b, TC_PRIM_CropAndResize, crop->params, crop->inputs[TC_CROP_X], rois, images,
                tc_emit_integers(&b, (int64_t[]){cells[0], cells[1]}, 2));
    TC_TRY(b.status);
    for (size_t i = 0; i < h->values.count; i++)
        TC_TRY(restore_repeats(graph, h, h->values.items[i], found[TC_DISTINCT_PLACES]));
    return tc_replace_unshaped_node(&b, merge, crops);
}

TC_PASS(tc_share_repeated_regions, graph, traits) {
    if (traits->discrete) return TERCEL_OK;
    TC_FOR_NODES (node, graph) {
        if (!TC_NODE_IS_ANY(node, TC_TRT_CropAndResize, TC_TRT_CropAndResizeDynamic)) continue;
        tc_node *merge = find_merge(node);
        if (!merge) continue;
        head h;
        TC_TRY(find_head(graph, merge, &h));
        if (h.weights >= LEAST_WEIGHTS) TC_TRY(share(graph, node, merge, &h));
    }
    return TERCEL_OK;
}
