/* Finds the NMS nodes of a detector's last stage, and replaces thresholds. */
#include "plugins/nms/thresholds.h"

#include "engine/graph/builder.h"
#include "engine/passes/needs.h"
#include "plugins/nms/nms.h"

#include <string.h>

static const struct threshold_attributes {
    tc_op_id op;
    const char *score, *iou; /* the attributes; NULL where they are inputs */
} by_operator[] = {
    {TC_ONNX_NonMaxSuppression},
    {TC_TRT_EfficientNMS_TRT, "score_threshold", "iou_threshold"},
    {TC_TRT_EfficientNMS_ONNX_TRT, "score_threshold", "iou_threshold"},
    {TC_TRT_EfficientIdxNMS_TRT, "score_threshold", "iou_threshold"},
    {TC_TRT_EfficientRotatedNMS_TRT, "score_threshold", "iou_threshold"},
    {TC_MM_TRTBatchedNMS, "score_threshold", "iou_threshold"},
    {TC_MM_TRTBatchedRotatedNMS, "score_threshold", "iou_threshold"},
    {TC_MM_NMSRotated, "score_threshold", "iou_threshold"},
    {TC_TRT_BatchedNMS_TRT, "scoreThreshold", "iouThreshold"},
    {TC_TRT_BatchedNMSDynamic_TRT, "scoreThreshold", "iouThreshold"},
};

static const struct threshold_attributes *find_attributes(const tc_node *node) {
    for (size_t i = 0; i < TC_COUNT(by_operator); i++)
        if (tc_node_is(node, by_operator[i].op)) return &by_operator[i];
    return NULL;
}

bool tc_is_nms(const tc_node *node) {
    return find_attributes(node) != NULL;
}

static tc_status set_attribute(tc_pool *pool, tc_node *node, const char *name, const float *value) {
    if (!value) return TERCEL_OK;
    tc_attribute *attributes;
    size_t count = 0;
    TC_NEW(attributes, pool, node->attribute_count + 2);
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) != 0) attributes[count++] = node->attributes[i];
    attributes[count] =
        (tc_attribute){.name = name, .kind = TC_ATTRIBUTE_FLOAT, .count = 1, .floats = value};
    return tc_node_set_attributes(pool, node, attributes);
}

static tc_status set_input(tc_graph *graph, tc_node *node, size_t index, const char *name,
                           const float *value) {
    if (!value) return TERCEL_OK;
    tc_value *inputs[TC_NMS_SCORE_THRESHOLD + 1];
    TC_REQUIRE(node->input_count <= TC_COUNT(inputs), "it has too many inputs");
    for (size_t i = 0; i < TC_COUNT(inputs); i++) inputs[i] = tc_node_input(node, i);
    const tc_tensor tensor = {.type = TERCEL_FLOAT32,
                              .shape = TC_SHAPE(1),
                              .data = tc_pool_copy(graph->pool, value, 1, sizeof *value)};
    TC_TRY_MEMORY(tensor.data);
    TC_TRY_MEMORY(inputs[index] = tc_constant_create(graph, &tensor));
    TC_TRY_MEMORY(inputs[index]->name =
                      tc_pool_format(graph->pool, "%s/%s", tc_node_label(node), name));
    return tc_node_set_inputs(graph, node, inputs, TC_MAX(node->input_count, index + 1));
}

static tc_status set_both(tc_graph *graph, tc_node *nms, tc_thresholds thresholds) {
    const struct threshold_attributes *names = find_attributes(nms);
    if (names->score) {
        TC_TRY(set_attribute(graph->pool, nms, names->iou, thresholds.iou));
        return set_attribute(graph->pool, nms, names->score, thresholds.score);
    }
    TC_TRY(set_input(graph, nms, TC_NMS_IOU_THRESHOLD, "iou_threshold", thresholds.iou));
    return set_input(graph, nms, TC_NMS_SCORE_THRESHOLD, "score_threshold", thresholds.score);
}

tc_status tc_set_thresholds(tc_graph *graph, tc_node *nms, tc_thresholds thresholds) {
    return tc_node_blame(nms, set_both(graph, nms, thresholds));
}

/* ---- Filters before an NMS ------------------------------------------------------------------- */

/* The input of a comparison that is the threshold, in "scores > number" or the like, or -1. */
static int threshold_input(const tc_node *node) {
    const int index = TC_NODE_IS_ANY(node, TC_ONNX_Greater, TC_ONNX_GreaterOrEqual) ? 1
                      : TC_NODE_IS_ANY(node, TC_ONNX_Less, TC_ONNX_LessOrEqual)     ? 0
                                                                                    : -1;
    if (index < 0 || node->input_count != 2 || !node->inputs[0] || !node->inputs[1]) return -1;
    const tc_value *number = node->inputs[index];
    const bool suits = number->constant && tc_type_is(number->tensor.type, TC_FLOATS) &&
                       tc_count(&number->tensor) == 1;
    return suits && !node->inputs[!index]->constant && node->output_count == 1 ? index : -1;
}

/* Where there is no NMS node, as for rotated boxes: TopK(scores * Cast(comparison)). */
static bool masks_ranked_scores(const tc_node *comparison, const tc_value *scores) {
    const tc_node *cast = tc_sole_consumer(comparison->outputs[0]);
    if (!tc_node_is(cast, TC_ONNX_Cast) || cast->output_count != 1) return false;
    const tc_node *product = tc_sole_consumer(cast->outputs[0]);
    if (!tc_node_is(product, TC_ONNX_Mul) || tc_node_input(product, 0) != scores ||
        product->output_count != 1)
        return false;
    TC_FOR_USES (use, product->outputs[0])
        if (tc_node_is(use->node, TC_ONNX_TopK)) return true;
    return false;
}

static tc_status set_filter(tc_graph *graph, tc_node *comparison, int index, float threshold) {
    tc_builder b = {.graph = graph};
    const tc_tensor *old = &comparison->inputs[index]->tensor;
    tc_value *number = tc_emit_constant(&b, old->type, old->shape, NULL);
    TC_TRY(b.status);
    tc_set_real(&number->tensor, 0, threshold);
    tc_node_set_input(comparison, (size_t)index, number);
    return TERCEL_OK;
}

/* ---- Finding the last stage ------------------------------------------------------------------ */

/* What is known of a value. */
enum {
    FEEDS_NMS = 1 << 0,
    HOLDS_SCORES = 1 << 1 /* those of the last stage are picked from it, unchanged */
};
typedef uint8_t marks;

static void mark_inputs(marks *marked, const tc_node *node, size_t count, marks mark) {
    for (size_t i = 0; i < count; i++)
        if (tc_node_input(node, i)) marked[node->inputs[i]->id] |= mark;
}

static tc_status visit_graph(tc_graph *graph, tc_thresholds thresholds, bool is_followed,
                             marks **marked);

/* Passes on which of the owner's inputs an NMS inside reads. */
static tc_status visit_subgraphs(const tc_node *owner, tc_thresholds thresholds, bool is_followed,
                                 marks *marked) {
    const size_t own_count = owner->input_count - owner->capture_count;
    tc_value *const *captured = owner->inputs + own_count;
    for (size_t a = 0; a < owner->attribute_count; a++) {
        tc_graph *inner = owner->attributes[a].graph;
        if (!inner) continue;
        marks *inner_marks;
        TC_TRY(visit_graph(inner, thresholds, is_followed, &inner_marks));
        const size_t first_capture = inner->inputs.count - inner->capture_count;
        for (size_t i = 0; i < inner->inputs.count; i++) {
            const marks mark = inner_marks[inner->inputs.items[i]->id];
            if (i < first_capture)
                mark_inputs(marked, owner, own_count, mark & FEEDS_NMS);
            else
                marked[captured[i - first_capture]->id] |= mark;
        }
        captured += inner->capture_count;
    }
    return TERCEL_OK;
}

static void follow_scores(const tc_node *node, marks *marked) {
    if (!node->output_count || !(marked[node->outputs[0]->id] & HOLDS_SCORES)) return;
    if (tc_only_selects(node) || TC_NODE_IS_ANY(node, TC_ONNX_Cast, TC_ONNX_TopK))
        mark_inputs(marked, node, tc_node_is(node, TC_ONNX_Concat) ? node->input_count : 1,
                    HOLDS_SCORES);
}

static tc_status visit_node(tc_graph *graph, tc_node *node, tc_thresholds thresholds,
                            marks *marked) {
    bool followed = false;
    for (size_t i = 0; i < node->output_count; i++)
        followed |= marked[node->outputs[i]->id] & FEEDS_NMS;
    const bool is_nms = tc_is_nms(node);
    if (followed || is_nms) mark_inputs(marked, node, node->input_count, FEEDS_NMS);
    TC_TRY(visit_subgraphs(node, thresholds, followed, marked));
    follow_scores(node, marked);
    if (is_nms && !followed) {
        const tc_value *scores = tc_node_input(node, TC_NMS_SCORES);
        if (scores) marked[scores->id] |= HOLDS_SCORES;
        return tc_set_thresholds(graph, node, thresholds);
    }
    const int index = thresholds.score ? threshold_input(node) : -1;
    if (index < 0) return TERCEL_OK;
    const tc_value *compared = node->inputs[!index];
    const bool filters =
        followed ? marked[compared->id] & HOLDS_SCORES : masks_ranked_scores(node, compared);
    return filters ? set_filter(graph, node, index, *thresholds.score) : TERCEL_OK;
}

/* Goes backwards. `is_followed` says whether the graph's outputs lead to an NMS. */
static tc_status visit_graph(tc_graph *graph, tc_thresholds thresholds, bool is_followed,
                             marks **marked) {
    TC_NEW(*marked, graph->pool, graph->value_count);
    if (is_followed) mark_inputs(*marked, graph->sink, graph->sink->input_count, FEEDS_NMS);
    for (tc_node *node = graph->last; node; node = node->previous)
        TC_TRY(visit_node(graph, node, thresholds, *marked));
    return TERCEL_OK;
}

tc_status tc_set_last_thresholds(tc_graph *graph, tc_thresholds thresholds) {
    if (!thresholds.score && !thresholds.iou) return TERCEL_OK;
    marks *marked;
    return visit_graph(graph, thresholds, false, &marked);
}

bool tc_has_nms(const tc_graph *graph) {
    TC_FOR_NODES (node, graph) {
        if (tc_is_nms(node)) return true;
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph && tc_has_nms(node->attributes[i].graph)) return true;
    }
    return false;
}

tc_status tc_apply_threshold_options(tc_graph *graph) {
    const tc_settings *settings = graph->settings;
    return tc_set_last_thresholds(
        graph, (tc_thresholds){.score = settings->score_threshold, .iou = settings->iou_threshold});
}
