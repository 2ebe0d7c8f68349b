/* Models whose runs show tensors to the caller. */
#include "tools/accuracy/watch.h"

#include "engine/api/handles.h"

static tc_status bind_watched(tercel_model *model, const void *argument) {
    const tercel_watch *wish = argument;
    tc_graph *graph = model->document.graph;
    tc_watch *watch;
    TC_NEW(watch, model->pool, 1);
    TC_TRY(tc_choose_tensors(graph, wish, watch));
    for (size_t i = 0; wish->dequantize && i < watch->tensors.count; i++)
        TC_TRY(tc_dequantize_value(graph, &watch->tensors.items[i].value));
    if (watch->tensors.count > 0) model->watch = watch;
    return tc_bind_with_taps(graph, watch);
}

tc_status tc_model_from_document(const tc_document *document, const tercel_options *options,
                                 const tercel_watch *watch, tercel_model **model) {
    const tc_model_source from = {
        .document = document, .bind = watch ? bind_watched : NULL, .argument = watch};
    return tc_create_model(&from, options, model);
}

tercel_status tercel_model_watch(const tercel_graph *graph, const tercel_options *options,
                                 const tercel_watch *watch, tercel_model **model) {
    TC_REQUIRE_POINTER(model);
    *model = NULL;
    TC_REQUIRE_POINTER(graph);
    TC_REQUIRE_POINTER(watch);
    tercel_watch ours;
    TC_TRY(tc_read_sized("tercel_watch", watch, &ours, sizeof ours));
    TC_REQUIRE_ARGUMENT(ours.show, "tercel_watch needs a callback in `show`");
    const tc_model_source from = {
        .document = &graph->document, .owner = graph, .bind = bind_watched, .argument = &ours};
    return tc_create_model(&from, options, model);
}

size_t tercel_model_watched_count(const tercel_model *model) {
    return model && model->watch ? model->watch->tensors.count : 0;
}

const tercel_origin *tercel_model_watched(const tercel_model *model, size_t index) {
    if (index >= tercel_model_watched_count(model)) return NULL;
    return &model->watch->tensors.items[index].origin;
}
