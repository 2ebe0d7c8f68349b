/* Reads doc strings, metadata, denotations and quantization annotations. */
#include "parser/notes.h"

#include "parser/scope.h"

static bool has_text(const char *text) {
    return text && *text;
}

static tc_status keep_if_any(tc_reader *reader, const char *text, const char **kept) {
    return has_text(text) ? tc_keep_text(reader, text, kept) : TERCEL_OK;
}

tc_status tc_read_comment(tc_reader *reader, const char *doc, Onnx__Entry *const *entries,
                          size_t count, tc_comment *comment) {
    TC_TRY(keep_if_any(reader, doc, &comment->doc));
    if (count == 0) return TERCEL_OK;
    tc_metadata *metadata;
    TC_NEW(metadata, reader->pool, count);
    for (size_t i = 0; i < count; i++) {
        TC_TRY(tc_keep_text(reader, entries[i]->key, &metadata[i].key));
        TC_TRY(tc_keep_text(reader, entries[i]->value, &metadata[i].value));
    }
    comment->metadata = metadata;
    comment->metadata_count = count;
    return TERCEL_OK;
}

/* Most things have no notes, and take no memory for them. */
static tc_status keep_notes(tc_reader *reader, const tc_notes *notes, const tc_notes **kept) {
    if (tc_has_comment(&notes->comment) || tc_has_comment(&notes->constant_comment) ||
        notes->attribute_docs.count || notes->denotation || notes->rank ||
        notes->quantization.count)
        TC_TRY_MEMORY(*kept = tc_pool_copy(reader->pool, notes, 1, sizeof *notes));
    return TERCEL_OK;
}

static tc_notes notes_of(const tc_value *value) {
    return value->notes ? *value->notes : (tc_notes){0};
}

tc_status tc_note_constant(tc_reader *reader, tc_value *value, tc_comment comment) {
    return keep_notes(reader, &(tc_notes){.constant_comment = comment}, &value->notes);
}

/* A node of an inlined function that says nothing itself takes what the call says. */
tc_status tc_read_node_notes(const tc_scope *scope, const Onnx__Node *message, tc_node *node) {
    tc_reader *reader = scope->reader;
    tc_notes notes = {0};
    TC_TRY(TC_READ_COMMENT(reader, message, &notes.comment));
    for (; scope->call && !tc_has_comment(&notes.comment); scope = scope->caller)
        TC_TRY(TC_READ_COMMENT(reader, scope->call, &notes.comment));
    for (size_t i = 0; i < message->n_attribute; i++) {
        if (!has_text(message->attribute[i]->doc_string)) continue;
        tc_metadata doc;
        TC_TRY(tc_keep_text(reader, message->attribute[i]->name, &doc.key));
        TC_TRY(tc_keep_text(reader, message->attribute[i]->doc_string, &doc.value));
        TC_PUSH(reader->pool, &notes.attribute_docs, doc);
    }
    return keep_notes(reader, &notes, &node->notes);
}

static tc_status read_denotations(tc_reader *reader, const Onnx__Type *type, tc_notes *notes) {
    TC_TRY(keep_if_any(reader, type->denotation, &notes->denotation));
    if (!type->tensor_type) return TERCEL_OK;
    notes->type = (tercel_type)type->tensor_type->elem_type;
    const Onnx__Shape *shape = type->tensor_type->shape;
    for (size_t i = 0; shape && shape->n_dim <= TC_MAX_RANK && i < shape->n_dim; i++) {
        TC_TRY(keep_if_any(reader, shape->dim[i]->denotation, &notes->axis_denotations[i]));
        if (notes->axis_denotations[i]) notes->rank = shape->n_dim;
    }
    return TERCEL_OK;
}

static tc_value *find_value(const tc_scope *scope, const char *name) {
    return name ? tc_names_find(&scope->values, name) : NULL;
}

static tc_status read_value_notes(const tc_scope *scope, Onnx__ValueInfo *const *infos,
                                  size_t count) {
    tc_reader *reader = scope->reader;
    for (size_t i = 0; i < count; i++) {
        tc_value *value = find_value(scope, infos[i]->name);
        if (!value) continue;
        tc_notes notes = notes_of(value);
        Onnx__Type *type;
        TC_TRY(TC_READ_COMMENT(reader, infos[i], &notes.comment));
        TC_TRY(tc_unpack(&reader->scratch, &onnx__type__descriptor, infos[i]->type, &type));
        TC_TRY(read_denotations(reader, type, &notes));
        TC_TRY(keep_notes(reader, &notes, &value->notes));
    }
    return TERCEL_OK;
}

static tc_status read_annotation(const tc_scope *scope, const Onnx__TensorAnnotation *annotation) {
    tc_reader *reader = scope->reader;
    tc_value *value = find_value(scope, annotation->tensor_name);
    if (!value) return TERCEL_OK;
    tc_notes notes = notes_of(value);
    for (size_t i = 0; i < annotation->n_parameters; i++) {
        tc_quantization_parameter parameter = {0};
        TC_TRY(tc_keep_text(reader, annotation->parameters[i]->key, &parameter.key));
        TC_TRY(tc_keep_text(reader, annotation->parameters[i]->value, &parameter.name));
        const tc_value *named = find_value(scope, parameter.name);
        if (named && named->constant) parameter.tensor = &named->tensor;
        TC_PUSH(reader->pool, &notes.quantization, parameter);
    }
    return keep_notes(reader, &notes, &value->notes);
}

tc_status tc_read_graph_notes(const tc_scope *scope, const Onnx__Graph *message) {
    tc_notes notes = {0};
    TC_TRY(read_value_notes(scope, message->value_info, message->n_value_info));
    TC_TRY(read_value_notes(scope, message->output, message->n_output));
    TC_TRY(read_value_notes(scope, message->input, message->n_input));
    for (size_t i = 0; i < message->n_quantization_annotation; i++)
        TC_TRY(read_annotation(scope, message->quantization_annotation[i]));
    TC_TRY(TC_READ_COMMENT(scope->reader, message, &notes.comment));
    return keep_notes(scope->reader, &notes, &scope->graph->notes);
}
