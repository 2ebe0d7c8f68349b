/* Attributes, with references to a function's own attributes followed. */
#include "parser/scope.h"

#include <string.h>

enum { SPARSE_TENSOR = 11 };

/* Files of the first IR version do not state the kind. */
static int kind_of(const Onnx__Attribute *a) {
    if (a->type) return a->type;
    if (a->has_f) return TC_ATTRIBUTE_FLOAT;
    if (a->has_i) return TC_ATTRIBUTE_INT;
    if (a->has_s) return TC_ATTRIBUTE_STRING;
    if (a->has_t) return TC_ATTRIBUTE_TENSOR;
    if (a->has_g) return TC_ATTRIBUTE_GRAPH;
    if (a->n_floats) return TC_ATTRIBUTE_FLOATS;
    return a->n_strings ? TC_ATTRIBUTE_STRINGS : TC_ATTRIBUTE_INTS;
}

static const Onnx__Attribute *find(Onnx__Attribute *const *list, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (list[i]->name && strcmp(list[i]->name, name) == 0) return list[i];
    return NULL;
}

/* The attribute that gives the value, or NULL if none does, and the scope where it stands. */
static const Onnx__Attribute *follow(const Onnx__Attribute *attribute, tc_scope **scope) {
    while (attribute && attribute->ref_attr_name && *attribute->ref_attr_name) {
        const tc_scope *inside = *scope;
        const char *name = attribute->ref_attr_name;
        if (!inside->call) return NULL;
        *scope = inside->caller;
        attribute = follow(find(inside->call->attribute, inside->call->n_attribute, name), scope);
        if (attribute) break;
        *scope = inside->caller;
        attribute = find(inside->function->defaults, inside->function->n_defaults, name);
    }
    return attribute;
}

static tc_status read_strings(tc_pool *pool, const tc_span *texts, size_t count, tc_attribute *a) {
    tercel_string *strings;
    TC_NEW(strings, pool, count);
    for (size_t i = 0; i < count; i++) {
        strings[i].size = texts[i].len;
        TC_TRY_MEMORY(strings[i].data = tc_pool_text(pool, (char *)texts[i].data, texts[i].len));
    }
    a->count = count;
    a->strings = strings;
    return TERCEL_OK;
}

static tc_status read_floats(tc_pool *pool, const float *floats, size_t count, tc_attribute *a) {
    a->count = count;
    TC_TRY_MEMORY(a->floats = tc_pool_copy(pool, floats, count, sizeof *floats));
    return TERCEL_OK;
}

static tc_status read_ints(tc_pool *pool, const int64_t *ints, size_t count, tc_attribute *a) {
    a->count = count;
    TC_TRY_MEMORY(a->ints = tc_pool_copy(pool, ints, count, sizeof *ints));
    return TERCEL_OK;
}

static tc_status read_tensor(tc_reader *reader, const Onnx__Attribute *message, tc_attribute *a) {
    tc_tensor *tensor;
    TC_NEW(tensor, reader->pool, 1);
    a->kind = TC_ATTRIBUTE_TENSOR;
    a->tensor = tensor;
    if (message->sparse_tensor)
        return tc_read_sparse_tensor(reader, message->sparse_tensor, tensor, NULL);
    return tc_read_tensor(reader, message->t, tensor, NULL);
}

static tc_status read_subgraph(tc_scope *outer, tc_span bytes, tc_attribute *a,
                               tc_node_inputs *inputs) {
    tc_scope inner = {.reader = outer->reader,
                      .outer = outer,
                      .function = outer->function,
                      .call = outer->call,
                      .caller = outer->caller,
                      .prefix = outer->prefix};
    TC_TRY(tc_read_graph(&inner, bytes));
    a->graph = inner.graph;
    for (size_t i = 0; i < inner.captured.count; i++)
        TC_PUSH(&outer->reader->scratch, inputs, inner.captured.items[i]);
    return TERCEL_OK;
}

static tc_status read_value(tc_scope *scope, const Onnx__Attribute *m, tc_attribute *a,
                            tc_node_inputs *inputs) {
    tc_pool *pool = scope->reader->pool;
    a->kind = (tc_attribute_kind)kind_of(m);
    switch (kind_of(m)) {
    case TC_ATTRIBUTE_FLOAT: return read_floats(pool, &m->f, 1, a);
    case TC_ATTRIBUTE_FLOATS: return read_floats(pool, m->floats, m->n_floats, a);
    case TC_ATTRIBUTE_INT: return read_ints(pool, &m->i, 1, a);
    case TC_ATTRIBUTE_INTS: return read_ints(pool, m->ints, m->n_ints, a);
    case TC_ATTRIBUTE_STRING: return read_strings(pool, &m->s, 1, a);
    case TC_ATTRIBUTE_STRINGS: return read_strings(pool, m->strings, m->n_strings, a);
    case TC_ATTRIBUTE_TENSOR:
    case SPARSE_TENSOR: return read_tensor(scope->reader, m, a);
    case TC_ATTRIBUTE_GRAPH: return read_subgraph(scope, m->g, a, inputs);
    case TC_ATTRIBUTE_TYPE: return tc_read_port(scope->reader, "", m->tp, &a->type);
    default: return TERCEL_OK; /* no operator takes the other kinds, and each refuses them */
    }
}

tc_status tc_read_attributes(tc_scope *scope, const Onnx__Node *message, tc_node *node,
                             tc_node_inputs *inputs) {
    tc_attribute *attributes;
    TC_NEW(attributes, scope->reader->pool, message->n_attribute);
    node->attributes = attributes;
    for (size_t i = 0; i < message->n_attribute; i++) {
        tc_scope *home = scope;
        const char *reference = message->attribute[i]->ref_attr_name;
        TC_REQUIRE(scope->call || !reference || !*reference,
                   "it refers to the attribute '%s' of a function, but is in none", reference);
        const Onnx__Attribute *source = follow(message->attribute[i], &home);
        if (!source) continue;
        if (home->graph != scope->graph && kind_of(source) == TC_ATTRIBUTE_GRAPH)
            return TC_UNSUPPORTED("a graph passed to a function is used inside another subgraph");
        tc_attribute *attribute = &attributes[node->attribute_count++];
        TC_TRY(tc_keep_text(scope->reader, message->attribute[i]->name, &attribute->name));
        TC_TRY_IN(read_value(home, source, attribute, inputs), "attribute '%s'", attribute->name);
    }
    return TERCEL_OK;
}
