/* Writes graphs and nodes. Names are kept, except where ONNX's rule of one definition for each
 * name, outer graphs included, needs a suffix; a graph's inputs and outputs have the first
 * claim. */
#include "engine/graph/catalog.h"
#include "parser/writer.h"

#include <inttypes.h>

typedef struct scope {
    tc_writer *writer;
    const struct scope *outer;
    const tc_graph *graph;
    char **names; /* by value */
    tc_names taken, node_names;
    TC_LIST(tc_span) initializers;
    TC_LIST(Onnx__Node *) nodes;
    TC_LIST(const tc_value *) noted; /* the values that have notes, the ports first */
    size_t noted_ports;
    TC_LIST(Onnx__ValueInfo *) value_infos;
    TC_LIST(Onnx__TensorAnnotation *) annotations;
} scope;

static bool is_taken(const scope *s, const char *name) {
    for (; s; s = s->outer)
        if (tc_names_find(&s->taken, name)) return true;
    return false;
}

static tc_status claim_name(scope *s, const char *wanted, char **name) {
    *name = (char *)wanted;
    while (!**name || is_taken(s, *name))
        TC_TRY_MEMORY(*name = tc_pool_format(s->writer->pool, "%s_%zu", *wanted ? wanted : "tensor",
                                             ++s->writer->serial));
    return tc_names_set(&s->taken, s->writer->pool, *name, *name);
}

static tc_status add_initializer(scope *s, const tc_tensor *tensor, const char *name,
                                 const tc_notes *notes) {
    tc_span bytes;
    TC_TRY(tc_write_tensor(s->writer, tensor, name, notes, &bytes));
    TC_PUSH(s->writer->pool, &s->initializers, bytes);
    return TERCEL_OK;
}

static tc_status name_value(scope *s, const tc_value *value) {
    if (!value || s->names[value->id]) return TERCEL_OK;
    TC_TRY(claim_name(s, value->name, &s->names[value->id]));
    if (value->notes) TC_PUSH(s->writer->pool, &s->noted, value);
    if (!value->constant) return TERCEL_OK;
    return add_initializer(s, &value->tensor, s->names[value->id], value->notes);
}

static tc_status name_values(scope *s) {
    const tc_graph *graph = s->graph;
    for (size_t i = 0; i < graph->inputs.count; i++) TC_TRY(name_value(s, graph->inputs.items[i]));
    for (size_t i = 0; i < graph->sink->input_count; i++)
        TC_TRY(name_value(s, graph->sink->inputs[i]));
    s->noted_ports = s->noted.count;
    TC_FOR_NODES (node, graph) {
        for (size_t i = 0; i < node->input_count; i++) TC_TRY(name_value(s, node->inputs[i]));
        for (size_t i = 0; i < node->output_count; i++)
            if (*node->outputs[i]->name || node->outputs[i]->use_count)
                TC_TRY(name_value(s, node->outputs[i]));
    }
    return TERCEL_OK;
}

static tc_status list_names(const scope *s, tc_value *const *values, size_t count, char ***names) {
    TC_NEW(*names, s->writer->pool, count);
    for (size_t i = 0; i < count; i++) {
        char *name = values[i] ? s->names[values[i]->id] : NULL;
        (*names)[i] = name ? name : (char *)"";
    }
    return TERCEL_OK;
}

/* An inlined function's nodes are written at the model's opset. Most then mean the same or are
 * plainly invalid, but these would compute something else. */
static tc_status check_opset(const tc_writer *writer, const tc_node *node) {
    static const struct {
        tc_op_id op;
        int64_t opset;
    } changes[] = {{TC_ONNX_Softmax, 13},           {TC_ONNX_LogSoftmax, 13},
                   {TC_ONNX_Hardmax, 13},           {TC_ONNX_Resize, 11},
                   {TC_ONNX_RoiAlign, 16},          {TC_ONNX_DFT, 20},
                   {TC_ONNX_GroupNormalization, 21}};
    const int64_t written = tc_opset_version(&writer->imports, "");
    for (size_t i = 0; node->opset && written && i < TC_COUNT(changes); i++)
        if (tc_node_is(node, changes[i].op) &&
            (node->opset < changes[i].opset) != (written < changes[i].opset))
            return TC_UNSUPPORTED("its function has opset %" PRId64
                                  ", and it means something else in the model's opset %" PRId64,
                                  node->opset, written);
    return TERCEL_OK;
}

/* ONNX's checker refuses a plugin node in ONNX's own domain, and TensorRT ignores the domain. */
static tc_status import_domain(tc_writer *writer, const tc_node *node, char **domain) {
    const bool is_plugin = node->op && node->op->domain == TC_DOMAIN_TRT;
    const char *name = is_plugin && !*node->domain ? "TRT" : node->domain;
    if (*name) *domain = (char *)name;
    if (!tc_opset_version(&writer->imports, name))
        TC_PUSH(writer->pool, &writer->imports.opsets,
                ((tc_opset){name, *name ? 1 : TC_NEWEST_OPSET}));
    return TERCEL_OK;
}

static tc_status write_scope(scope *s, tc_value *const *captured, tc_span *bytes);

static tc_status write_attributes(const scope *s, const tc_node *node, Onnx__Node *message) {
    tc_value *const *captured = node->inputs + node->input_count - node->capture_count;
    message->n_attribute = node->attribute_count;
    TC_NEW(message->attribute, s->writer->pool, node->attribute_count);
    for (size_t i = 0; i < node->attribute_count; i++) {
        const tc_attribute *attribute = &node->attributes[i];
        TC_NEW(message->attribute[i], s->writer->pool, 1);
        TC_TRY(tc_write_attribute(s->writer, attribute, message->attribute[i]));
        message->attribute[i]->doc_string = tc_attribute_doc(node, attribute->name);
        if (!attribute->graph) continue;
        scope inner = {s->writer, s, attribute->graph};
        TC_TRY(write_scope(&inner, captured, &message->attribute[i]->g));
        captured += attribute->graph->capture_count;
    }
    return TERCEL_OK;
}

static tc_status start_node(scope *s, const char *op_type, Onnx__Node **message) {
    TC_NEW(*message, s->writer->pool, 1);
    onnx__node__init(*message);
    (*message)->op_type = (char *)op_type;
    TC_PUSH(s->writer->pool, &s->nodes, *message);
    return TERCEL_OK;
}

static tc_status write_node(scope *s, const tc_node *node) {
    tc_pool *pool = s->writer->pool;
    Onnx__Node *message;
    TC_TRY(start_node(s, node->op_type, &message));
    if (*node->name) {
        message->name = (char *)node->name;
        while (tc_names_find(&s->node_names, message->name))
            TC_TRY_MEMORY(message->name =
                              tc_pool_format(pool, "%s_%zu", node->name, ++s->writer->serial));
        TC_TRY(tc_names_set(&s->node_names, pool, message->name, message));
    }
    TC_TRY(TC_WRITE_COMMENT(pool, tc_comment_in(node->notes), message));
    TC_TRY(check_opset(s->writer, node));
    TC_TRY(import_domain(s->writer, node, &message->domain));
    message->n_input = node->input_count - node->capture_count;
    message->n_output = node->output_count;
    TC_TRY(list_names(s, node->inputs, message->n_input, &message->input));
    TC_TRY(list_names(s, node->outputs, message->n_output, &message->output));
    return write_attributes(s, node, message);
}

/* A subgraph may leave an output's type to inference, unless that output is an initializer. */
static tc_status write_value_type(tc_writer *writer, const tc_value *value, tc_span *bytes) {
    if (!value->constant || (value->declared && value->declared->type))
        return tc_write_type(writer, value->declared, value->notes, bytes);
    const tc_tensor *tensor = &value->tensor;
    const tercel_port port = {.type = tensor->type,
                              .has_shape = true,
                              .rank = (size_t)tensor->shape.rank,
                              .shape = tensor->shape.dims};
    return tc_write_type(writer, &port, value->notes, bytes);
}

static tc_status write_value_info(const scope *s, const tc_value *value, tc_span type,
                                  Onnx__ValueInfo **info) {
    TC_NEW(*info, s->writer->pool, 1);
    onnx__value_info__init(*info);
    (*info)->name = s->names[value->id];
    (*info)->type = type;
    (*info)->has_type = type.len > 0;
    return TC_WRITE_COMMENT(s->writer->pool, tc_comment_in(value->notes), *info);
}

static tc_status write_ports(const scope *s, tc_value *const *values, size_t count,
                             Onnx__ValueInfo ***ports) {
    TC_NEW(*ports, s->writer->pool, count);
    for (size_t i = 0; i < count; i++) {
        tc_span type;
        TC_TRY(write_value_type(s->writer, values[i], &type));
        TC_TRY(write_value_info(s, values[i], type, &(*ports)[i]));
    }
    return TERCEL_OK;
}

/* It is there for its notes alone. Its sizes are left free, as an edit may have changed them. */
static tc_status add_value_info(scope *s, const tc_value *value) {
    const tc_notes *notes = value->notes;
    if (!tc_has_comment(&notes->comment) && !notes->denotation && !notes->rank) return TERCEL_OK;
    int64_t sizes[TC_MAX_RANK];
    for (size_t i = 0; i < notes->rank; i++) sizes[i] = -1;
    const tercel_port port = {.type = tc_type_is(notes->type, TC_ELEMENTS) ? notes->type
                                                                           : TERCEL_UNDEFINED,
                              .has_shape = notes->rank > 0,
                              .rank = notes->rank,
                              .shape = sizes};
    tc_span type;
    Onnx__ValueInfo *info;
    TC_TRY(tc_write_type(s->writer, &port, notes, &type));
    TC_TRY(write_value_info(s, value, type, &info));
    TC_PUSH(s->writer->pool, &s->value_infos, info);
    return TERCEL_OK;
}

static tc_status add_annotation(scope *s, const tc_value *value) {
    const tc_notes *notes = value->notes;
    if (notes->quantization.count == 0) return TERCEL_OK;
    for (size_t i = 0; i < notes->quantization.count; i++) {
        const tc_quantization_parameter *parameter = &notes->quantization.items[i];
        if (!parameter->tensor || is_taken(s, parameter->name)) continue;
        char *name;
        TC_TRY(claim_name(s, parameter->name, &name));
        TC_TRY(add_initializer(s, parameter->tensor, name, NULL));
    }
    Onnx__TensorAnnotation *annotation;
    TC_TRY(tc_write_annotation(s->writer->pool, notes, s->names[value->id], &annotation));
    TC_PUSH(s->writer->pool, &s->annotations, annotation);
    return TERCEL_OK;
}

static tc_status write_notes(scope *s, Onnx__Graph *message) {
    for (size_t i = 0; i < s->noted.count; i++) {
        if (i >= s->noted_ports) TC_TRY(add_value_info(s, s->noted.items[i]));
        TC_TRY(add_annotation(s, s->noted.items[i]));
    }
    message->n_value_info = s->value_infos.count;
    message->value_info = s->value_infos.items;
    message->n_quantization_annotation = s->annotations.count;
    message->quantization_annotation = s->annotations.items;
    return TC_WRITE_COMMENT(s->writer->pool, tc_comment_in(s->graph->notes), message);
}

/* A subgraph may not return an outer value directly. */
static tc_status copy_outer_output(scope *s, Onnx__ValueInfo *output) {
    if (tc_names_find(&s->taken, output->name)) return TERCEL_OK;
    Onnx__Node *identity;
    TC_TRY(start_node(s, "Identity", &identity));
    identity->n_input = identity->n_output = 1;
    TC_TRY_MEMORY(identity->input =
                      tc_pool_copy(s->writer->pool, &output->name, 1, sizeof(char *)));
    identity->output = &output->name;
    return claim_name(s, identity->input[0], &output->name);
}

static tc_status write_scope(scope *s, tc_value *const *captured, tc_span *bytes) {
    const tc_graph *graph = s->graph;
    Onnx__Graph message = ONNX__GRAPH__INIT;
    message.name = (char *)(*graph->name ? graph->name : "graph");
    message.n_input = graph->inputs.count - graph->capture_count;
    message.n_output = graph->sink->input_count;
    TC_NEW(s->names, s->writer->pool, graph->value_count);
    for (size_t i = 0; s->outer && i < graph->capture_count; i++)
        s->names[graph->inputs.items[message.n_input + i]->id] = s->outer->names[captured[i]->id];
    TC_TRY(name_values(s));
    TC_TRY(write_notes(s, &message));
    TC_FOR_NODES (node, graph) TC_TRY(tc_node_blame(node, write_node(s, node)));
    TC_TRY(write_ports(s, graph->inputs.items, message.n_input, &message.input));
    TC_TRY(write_ports(s, graph->sink->inputs, message.n_output, &message.output));
    for (size_t i = 0; i < message.n_output; i++) TC_TRY(copy_outer_output(s, message.output[i]));
    message.n_node = s->nodes.count;
    message.node = s->nodes.items;
    message.n_initializer = s->initializers.count;
    message.initializer = s->initializers.items;
    return tc_pack(s->writer, &message, bytes);
}

tc_status tc_write_graph(tc_writer *writer, const tc_graph *graph, tc_span *bytes) {
    return write_scope(&(scope){writer, NULL, graph}, NULL, bytes);
}
