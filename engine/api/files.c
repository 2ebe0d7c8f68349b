/* The files that a model or a graph was read from. */
#include "engine/api/handles.h"

static const char *file_at(const tc_document *document, size_t index) {
    return index < document->files.count ? document->files.items[index].path : NULL;
}

const char *tercel_model_file(const tercel_model *model, size_t index) {
    return model ? file_at(&model->document, index) : NULL;
}

const char *tercel_graph_file(const tercel_graph *graph, size_t index) {
    return graph ? file_at(&graph->document, index) : NULL;
}
