/* Finds the NMS nodes of a detector's last stage, and replaces thresholds. */
#include "plugins/nms/thresholds.h"

#include "engine/graph/builder.h"
#include "plugins/nms/nms.h"

#include <string.h>

static const struct threshold_attributes {
    tc_op_id op;
    const char *score, *iou; /* the attributes; NULL where they are inputs */
} by_operator[] = {
    {TC_ONNX_NonMaxSuppression},
    {TC_TRT_EfficientNMS_TRT, "score_threshold", "iou_threshold"},
    {TC_TRT_EfficientNMS_ONNX_TRT, "score_threshold", "iou_threshold"},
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

static void mark_inputs(bool *feeds_nms, const tc_node *node, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (node->inputs[i]) feeds_nms[node->inputs[i]->id] = true;
}

static tc_status visit_graph(tc_graph *graph, tc_thresholds thresholds, bool is_followed,
                             bool **feeds_nms);

/* Passes on which of the owner's inputs an NMS inside reads. */
static tc_status visit_subgraphs(const tc_node *owner, tc_thresholds thresholds, bool is_followed,
                                 bool *feeds_nms) {
    const size_t own_count = owner->input_count - owner->capture_count;
    tc_value *const *captured = owner->inputs + own_count;
    for (size_t a = 0; a < owner->attribute_count; a++) {
        tc_graph *inner = owner->attributes[a].graph;
        if (!inner) continue;
        bool *inner_feeds_nms;
        TC_TRY(visit_graph(inner, thresholds, is_followed, &inner_feeds_nms));
        const size_t first_capture = inner->inputs.count - inner->capture_count;
        for (size_t i = 0; i < inner->inputs.count; i++) {
            if (!inner_feeds_nms[inner->inputs.items[i]->id]) continue;
            if (i < first_capture)
                mark_inputs(feeds_nms, owner, own_count);
            else
                feeds_nms[captured[i - first_capture]->id] = true;
        }
        captured += inner->capture_count;
    }
    return TERCEL_OK;
}

/* Goes backwards. `is_followed` says whether the graph's outputs lead to an NMS, and `feeds_nms`
 * receives the same of each value. */
static tc_status visit_graph(tc_graph *graph, tc_thresholds thresholds, bool is_followed,
                             bool **feeds_nms) {
    TC_NEW(*feeds_nms, graph->pool, graph->value_count);
    if (is_followed) mark_inputs(*feeds_nms, graph->sink, graph->sink->input_count);
    for (tc_node *node = graph->last; node; node = node->previous) {
        bool followed = false;
        for (size_t i = 0; i < node->output_count; i++)
            followed |= (*feeds_nms)[node->outputs[i]->id];
        const bool is_nms = tc_is_nms(node);
        if (followed || is_nms) mark_inputs(*feeds_nms, node, node->input_count);
        TC_TRY(visit_subgraphs(node, thresholds, followed, *feeds_nms));
        if (is_nms && !followed) TC_TRY(tc_set_thresholds(graph, node, thresholds));
    }
    return TERCEL_OK;
}

tc_status tc_set_last_thresholds(tc_graph *graph, tc_thresholds thresholds) {
    if (!thresholds.score && !thresholds.iou) return TERCEL_OK;
    bool *feeds_nms;
    return visit_graph(graph, thresholds, false, &feeds_nms);
}

tc_status tc_apply_threshold_options(tc_graph *graph) {
    const tc_settings *settings = graph->settings;
    return tc_set_last_thresholds(
        graph, (tc_thresholds){.score = settings->score_threshold, .iou = settings->iou_threshold});
}
