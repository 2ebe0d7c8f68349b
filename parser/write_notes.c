/* Writes doc strings, metadata and quantization annotations. */
#include "parser/writer.h"

#include <string.h>

tc_status tc_write_entries(tc_pool *pool, const tc_metadata *metadata, size_t count,
                           Onnx__Entry ***entries) {
    if (count == 0) return TERCEL_OK;
    Onnx__Entry *items;
    TC_NEW(items, pool, count);
    TC_NEW(*entries, pool, count);
    for (size_t i = 0; i < count; i++) {
        onnx__entry__init((*entries)[i] = &items[i]);
        items[i].key = (char *)metadata[i].key;
        items[i].value = (char *)metadata[i].value;
    }
    return TERCEL_OK;
}

tc_status tc_write_comment(tc_pool *pool, const tc_comment *comment, char **doc,
                           Onnx__Entry ***entries, size_t *count) {
    if (!comment) return TERCEL_OK;
    *doc = (char *)comment->doc;
    *count = comment->metadata_count;
    return tc_write_entries(pool, comment->metadata, *count, entries);
}

char *tc_attribute_doc(const tc_node *node, const char *name) {
    for (size_t i = 0; node->notes && i < node->notes->attribute_docs.count; i++) {
        const tc_metadata *doc = &node->notes->attribute_docs.items[i];
        if (strcmp(doc->key, name) == 0) return (char *)doc->value;
    }
    return NULL;
}

tc_status tc_write_annotation(tc_pool *pool, const tc_notes *notes, const char *name,
                              Onnx__TensorAnnotation **annotation) {
    const size_t count = notes->quantization.count;
    tc_metadata *parameters;
    TC_NEW(parameters, pool, count);
    for (size_t i = 0; i < count; i++)
        parameters[i] = (tc_metadata){.key = notes->quantization.items[i].key,
                                      .value = notes->quantization.items[i].name};
    TC_NEW(*annotation, pool, 1);
    onnx__tensor_annotation__init(*annotation);
    (*annotation)->tensor_name = (char *)name;
    (*annotation)->n_parameters = count;
    return tc_write_entries(pool, parameters, count, &(*annotation)->parameters);
}
