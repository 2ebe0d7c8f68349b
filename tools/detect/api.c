/* Puts a preset's nodes around a network: in a model as it loads, or in a graph to be saved. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "engine/passes/passes.h"
#include "plugins/nms/thresholds.h"
#include "tools/detect/pipeline.h"

static tc_status add_nodes(tc_edit *edit, const tc_preset *preset, bool is_standard,
                           bool only_inputs) {
    tc_graph *graph = edit->document.graph;
    tc_builder b = {.graph = graph, .name = "preset", .opset = TC_RAISED_OPSET};
    tc_pipeline p = {
        .b = &b, .preset = preset, .is_standard = is_standard, .batch = preset->picture.batch};
    if (is_standard) b.opset = tc_opset_version(&edit->document, "");
    if (is_standard && p.batch < 0 && preset->most_frames) p.batch = preset->most_frames;
    if (!only_inputs) TC_TRY(tc_edit_complete_outputs(edit));
    TC_TRY(tc_add_pipeline_inputs(&p, only_inputs));
    if (!only_inputs) TC_TRY(tc_add_pipeline_outputs(&p));
    TC_TRY(tc_node_set_inputs(graph, graph->sink, p.outputs.items, p.outputs.count));
    return tc_remove_dead_nodes(graph, NULL);
}

static void warn_of_idle_threshold(const tc_graph *graph, const tc_preset *preset,
                                   const float *iou_threshold) {
    if (iou_threshold && !preset->outputs.nms && !tc_has_nms(graph))
        tc_log(graph->settings, TERCEL_LOG_WARNING,
               "the IoU threshold has no effect, as neither the model nor its preset has an NMS");
}

/* ---- A model --------------------------------------------------------------------------------- */

static tc_status add_lone_input(tc_graph *graph, const tc_picture_rule *rule) {
    tc_value *input = tc_value_create(graph, "picture");
    TC_TRY_MEMORY(input);
    TC_TRY(tc_declare(graph, input, rule->type, &TC_SHAPE(-1, -1, -1, -1), NULL));
    TC_PUSH(graph->pool, &graph->inputs, input);
    return TERCEL_OK;
}

static tc_status wrap_network(tercel_model *model, const void *argument) {
    const tc_pipeline_request *request = argument;
    tc_graph *graph = model->document.graph;
    const tc_preset *preset;
    TC_TRY(request->choose(request->user, &(tercel_graph){model->pool, model->document}, &preset));
    if (!request->path && !request->graph) TC_TRY(add_lone_input(graph, &preset->picture));
    if (!request->only_inputs)
        warn_of_idle_threshold(graph, preset, model->settings->iou_threshold);
    tc_edit edit = {model->document, {.allocator = model->settings->allocator}};
    const tc_status status = add_nodes(&edit, preset, false, request->only_inputs);
    tc_pool_free(&edit.scratch);
    return status;
}

tercel_status tc_pipeline_load(const tc_pipeline_request *request, const tercel_options *options,
                               tercel_model **model) {
    const tc_document nothing = {.graph = &(tc_graph){.name = "", .sink = &(tc_node){0}}};
    tc_model_source from = {
        .path = request->path, .owner = request->graph, .edit = wrap_network, .argument = request};
    if (!request->path) from.document = request->graph ? &request->graph->document : &nothing;
    return tc_create_model(&from, options, model);
}

static tc_status decode(tc_edit *edit, const tc_preset *preset) {
    tc_graph *graph = edit->document.graph;
    const tc_picture_rule *rule = &preset->picture;
    tc_builder b = {.graph = graph, .name = "preset", .opset = TC_RAISED_OPSET};
    tc_pipeline p = {.b = &b, .preset = preset, .batch = rule->batch};
    TC_TRY(tc_edit_complete_outputs(edit));
    tc_value *shape = TC_OP(&b, TC_ONNX_Shape, graph->inputs.items[rule->input]);
    const int64_t width_axis = rule->channels_last ? -2 : -1;
    p.canvas = TC_OP(&b, TC_ONNX_Gather, shape, TC_EMIT_LIST(&b, width_axis, width_axis - 1));
    p.offsets = tc_emit_constant(&b, TERCEL_FLOAT32, TC_SHAPE(1, 1, 4), NULL);
    p.scales = p.sides =
        tc_emit_constant(&b, TERCEL_FLOAT32, TC_SHAPE(1, 1, 4), (float[]){1, 1, 1, 1});
    TC_TRY(tc_add_pipeline_outputs(&p));
    return tc_node_set_inputs(graph, graph->sink, p.outputs.items, p.outputs.count);
}

tc_status tc_add_decoding(tercel_model *model, const tc_preset *preset) {
    tc_preset unclipped = *preset;
    unclipped.outputs.unclipped = true;
    tc_edit edit = {model->document, {.allocator = model->settings->allocator}};
    const tc_status status = decode(&edit, &unclipped);
    tc_pool_free(&edit.scratch);
    return status;
}

/* ---- A file ---------------------------------------------------------------------------------- */

static tc_status make_standard(tc_edit *edit, const tc_preset *preset, tc_thresholds thresholds,
                               const char *const *metadata) {
    warn_of_idle_threshold(edit->document.graph, preset, thresholds.iou);
    TC_TRY(tc_set_last_thresholds(edit->document.graph, thresholds));
    TC_TRY(tc_raise_opset(edit, TC_RAISED_OPSET, "a preset's nodes"));
    TC_TRY(tc_edit_lower(edit));
    TC_TRY(add_nodes(edit, preset, true, false));
    for (; *metadata; metadata += 2)
        TC_TRY(tc_set_metadata(&edit->document, metadata[0], metadata[1]));
    return TERCEL_OK;
}

tercel_status tc_graph_add_pipeline(tercel_graph *graph, const tc_preset *preset,
                                    const float *score_threshold, const float *iou_threshold,
                                    const char *const *metadata) {
    const tc_thresholds thresholds = {.score = score_threshold, .iou = iou_threshold};
    TC_RETURN_EDITED(graph, make_standard(&edit, preset, thresholds, metadata));
}
