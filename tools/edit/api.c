/* Editing and saving an ONNX file as written. */
#include "tools/edit/edit.h"

#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "engine/graph/order.h"

tc_status tc_begin_edit(const tercel_graph *graph, tc_edit *edit) {
    *edit = (tc_edit){graph->document, {.allocator = graph->document.graph->settings->allocator}};
    return tc_public_status(tc_graph_copy(graph->document.graph, &edit->document.graph));
}

tc_status tc_finish_edit(tercel_graph *graph, tc_edit *edit, tc_status status) {
    if (status == TERCEL_OK) status = tc_graph_check(edit->document.graph);
    if (status == TERCEL_OK) graph->document = edit->document;
    tc_pool_free(&edit->scratch);
    return tc_public_status(status);
}

static tc_status read_specs(const tercel_graph *graph, const tercel_tensor_spec *const *theirs,
                            size_t count, tc_specs *specs) {
    TC_REQUIRE_ARGUMENT(graph, "the graph is NULL");
    tercel_tensor_spec *ours = tc_pool_zeroed(graph->pool, count, sizeof *ours);
    *specs = (tc_specs){ours, count};
    if (!ours) return tc_public_status(TERCEL_ERROR_MEMORY);
    for (size_t i = 0; i < count; i++) {
        TC_REQUIRE_ARGUMENT(theirs && theirs[i], "tensor %zu is NULL", i);
        TC_TRY(tc_read_sized("tercel_tensor_spec", theirs[i], &ours[i], sizeof *ours));
        TC_REQUIRE_ARGUMENT(ours[i].shape || !ours[i].rank, "the shape of tensor %zu is NULL", i);
    }
    return TERCEL_OK;
}

static tc_status save(tc_edit *edit, const char *path) {
    /* An output that cannot be inferred is written as the file had it. */
    if (tc_edit_complete_outputs(edit) == TERCEL_ERROR_MEMORY) return TERCEL_ERROR_MEMORY;
    TC_TRY_IN(tc_write_file(&edit->document, path), "%s", path);
    return TERCEL_OK;
}

tercel_status tercel_graph_save(tercel_graph *graph, const char *path) {
    TC_REQUIRE_POINTER(path);
    TC_RETURN_EDITED(graph, save(&edit, path));
}

tercel_status tercel_graph_fold(tercel_graph *graph) {
    TC_RETURN_EDITED(graph, tc_edit_fold(&edit));
}

tercel_status tercel_graph_set_batch(tercel_graph *graph, int64_t batch) {
    TC_RETURN_EDITED(graph, tc_edit_set_batch(&edit, batch));
}

tercel_status tercel_graph_make_batch_free(tercel_graph *graph) {
    TC_RETURN_EDITED(graph, tc_edit_make_batch_free(&edit));
}

tercel_status tercel_graph_set_shapes(tercel_graph *graph, const tercel_tensor_spec *const *inputs,
                                      size_t count) {
    tc_specs specs;
    TC_TRY(read_specs(graph, inputs, count, &specs));
    TC_RETURN_EDITED(graph, tc_edit_set_shapes(&edit, specs));
}

tercel_status tercel_graph_cut(tercel_graph *graph, const tercel_tensor_spec *const *inputs,
                               size_t input_count, const tercel_tensor_spec *const *outputs,
                               size_t output_count) {
    tc_specs starts, ends;
    TC_TRY(read_specs(graph, inputs, input_count, &starts));
    TC_TRY(read_specs(graph, outputs, output_count, &ends));
    TC_RETURN_EDITED(graph, tc_edit_cut(&edit, starts, ends));
}

tercel_status tercel_graph_add_outputs(tercel_graph *graph,
                                       const tercel_tensor_spec *const *outputs, size_t count) {
    tc_specs specs;
    TC_TRY(read_specs(graph, outputs, count, &specs));
    TC_RETURN_EDITED(graph, tc_edit_add_outputs(&edit, specs));
}

tercel_status tercel_graph_convert_input(tercel_graph *graph, const tercel_input_form *form) {
    tercel_input_form ours;
    TC_REQUIRE_POINTER(form);
    TC_TRY(tc_read_sized("tercel_input_form", form, &ours, sizeof ours));
    TC_RETURN_EDITED(graph, tc_edit_convert_input(&edit, &ours));
}

tercel_status tercel_graph_append_nms(tercel_graph *graph, const tercel_nms_spec *spec) {
    tercel_nms_spec ours;
    TC_REQUIRE_POINTER(spec);
    TC_TRY(tc_read_sized("tercel_nms_spec", spec, &ours, sizeof ours));
    TC_RETURN_EDITED(graph, tc_edit_append_nms(&edit, &ours));
}

tercel_status tercel_graph_set_thresholds(tercel_graph *graph, const char *node, const float *score,
                                          const float *iou) {
    TC_RETURN_EDITED(graph, tc_edit_set_thresholds(&edit, node, score, iou));
}

tercel_status tercel_graph_lower(tercel_graph *graph) {
    TC_RETURN_EDITED(graph, tc_edit_lower(&edit));
}
