/* A graph's initializers, inputs and outputs. */
#include "engine/graph/order.h"
#include "parser/scope.h"

static tc_status define_constant(tc_scope *scope, const char *name, const tc_tensor *tensor,
                                 tc_comment comment) {
    /* Some exporters repeat an initializer; the last one counts, as in other runtimes. */
    tc_value *value = tc_names_find(&scope->values, name);
    if (!value) TC_TRY(tc_scope_define(scope, name, &value));
    value->tensor = *tensor;
    value->constant = value->model_owned = true;
    return tc_note_constant(scope->reader, value, comment);
}

static tc_status read_initializers(tc_scope *scope, const Onnx__Graph *message, tc_spans dense) {
    tc_tensor tensor;
    const char *name;
    for (size_t i = 0; i < dense.count; i++) {
        tc_comment comment = {0};
        TC_TRY(tc_read_initializer(scope->reader, dense.items[i], &tensor, &name, &comment));
        TC_TRY(define_constant(scope, name, &tensor, comment));
    }
    for (size_t i = 0; i < message->n_sparse_initializer; i++) {
        TC_TRY(
            tc_read_sparse_tensor(scope->reader, message->sparse_initializer[i], &tensor, &name));
        TC_TRY(define_constant(scope, name, &tensor, (tc_comment){0}));
    }
    return TERCEL_OK;
}

/* Earlier files had to list every initializer as an input, so there that means nothing. */
static tc_status note_default(const tc_scope *scope, const tc_value *value, tc_span type) {
    enum { FIRST_IR_VERSION = 4 };
    tc_reader *reader = scope->reader;
    const tercel_port *port;
    if (scope->outer || reader->document->ir_version < FIRST_IR_VERSION) return TERCEL_OK;
    TC_TRY(tc_read_port(reader, value->name, type, &port));
    TC_PUSH(reader->pool, &reader->document->defaults, port);
    return TERCEL_OK;
}

static tc_status read_input(tc_scope *scope, const Onnx__ValueInfo *info) {
    TC_REQUIRE(info->name && *info->name, "a graph input has no name");
    tc_value *value = tc_names_find(&scope->values, info->name);
    if (value && value->constant) return note_default(scope, value, info->type);
    TC_TRY(tc_scope_define(scope, info->name, &value));
    TC_PUSH(scope->graph->pool, &scope->graph->inputs, value);
    return tc_read_port(scope->reader, value->name, info->type, &value->declared);
}

static tc_status read_outputs(tc_scope *scope, const Onnx__Graph *message) {
    tc_value **outputs;
    TC_NEW(outputs, &scope->reader->scratch, message->n_output);
    for (size_t i = 0; i < message->n_output; i++) {
        const Onnx__ValueInfo *info = message->output[i];
        TC_TRY_IN(tc_scope_find(scope, info->name ? info->name : "", &outputs[i]), "output %zu", i);
        TC_REQUIRE(outputs[i], "output %zu has no name", i);
        if (!outputs[i]->declared)
            TC_TRY(
                tc_read_port(scope->reader, outputs[i]->name, info->type, &outputs[i]->declared));
    }
    return tc_node_set_inputs(scope->graph, scope->graph->sink, outputs, message->n_output);
}

tc_status tc_read_graph(tc_scope *scope, tc_span bytes) {
    tc_reader *reader = scope->reader;
    Onnx__Graph *message;
    tc_spans initializers;
    TC_TRY(tc_descend(reader));
    TC_TRY(tc_unpack_around(&reader->scratch, &onnx__graph__descriptor, bytes, "initializer",
                            reader->keeps_notes ? NULL : "value_info", &initializers, &message));
    TC_TRY_MEMORY(scope->graph = tc_graph_create(reader->pool, reader->settings, TC_AS_WRITTEN));
    TC_TRY(tc_keep_text(reader, message->name, &scope->graph->name));
    if (!scope->outer)
        TC_TRY(tc_keep_text(reader, message->doc_string, &reader->document->graph_doc_string));
    TC_TRY(read_initializers(scope, message, initializers));
    for (size_t i = 0; i < message->n_input; i++) TC_TRY(read_input(scope, message->input[i]));
    TC_TRY(tc_read_nodes(scope, message->node, message->n_node));
    TC_TRY(read_outputs(scope, message));
    if (reader->keeps_notes) TC_TRY(tc_read_graph_notes(scope, message));
    reader->depth--;
    return tc_graph_sort(scope->graph, &reader->scratch);
}
