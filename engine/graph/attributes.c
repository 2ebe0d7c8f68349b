/* Typed access to attributes, and binding a node to its operator. */
#include "engine/graph/attributes.h"

#include "engine/graph/catalog.h"

#include "engine/graph/catalog.h"

#include <inttypes.h>
#include <string.h>

#define FAIL(p, ...)                                                                               \
    ((p)->status = (p)->status == TERCEL_OK ? TC_INVALID(__VA_ARGS__) : (p)->status)

static uint64_t bit_of(size_t attribute) {
    return attribute < 64 ? UINT64_C(1) << attribute : 0;
}

const tc_attribute *tc_read_attribute(tc_parse *p, const char *name) {
    const tc_attribute *attribute = tc_node_attribute(p->node, name);
    if (attribute) p->read |= bit_of((size_t)(attribute - p->node->attributes));
    return attribute;
}

void tc_ignore_attributes(tc_parse *p, const char *const *names) {
    for (; *names; names++) tc_read_attribute(p, *names);
}

bool tc_has_attribute(const tc_parse *p, const char *name) {
    return tc_node_attribute(p->node, name) != NULL;
}

void tc_require_attribute(tc_parse *p, const char *name) {
    if (tc_has_attribute(p, name) || p->status != TERCEL_OK) return;
    FAIL(p, "the attribute '%s' is required", name);
    /* It may be there, misspelt. */
    for (size_t i = 0; i < p->node->attribute_count; i++)
        tc_message_append("%s '%s'", i ? "," : ", but it has only", p->node->attributes[i].name);
}

/* The attribute if it has either kind; one that has neither fails the node. */
static const tc_attribute *find(tc_parse *p, const char *name, tc_attribute_kind kind,
                                tc_attribute_kind other_kind, const char *expected) {
    const tc_attribute *attribute = tc_read_attribute(p, name);
    if (!attribute || attribute->kind == kind || attribute->kind == other_kind) return attribute;
    FAIL(p, "the attribute '%s' must be %s", name, expected);
    return NULL;
}

#define FIND_ONE(p, name, KIND, expected)                                                          \
    find(p, name, TC_ATTRIBUTE_##KIND, TC_ATTRIBUTE_##KIND, expected)
#define FIND_LIST(p, name, KIND, expected)                                                         \
    find(p, name, TC_ATTRIBUTE_##KIND##S, TC_ATTRIBUTE_##KIND, expected)

int64_t tc_attribute_int(tc_parse *p, const char *name, int64_t fallback) {
    const tc_attribute *attribute = FIND_ONE(p, name, INT, "an integer");
    return attribute ? attribute->ints[0] : fallback;
}

bool tc_attribute_flag(tc_parse *p, const char *name, bool fallback) {
    const int64_t number = tc_attribute_int(p, name, fallback);
    if (number != 0 && number != 1)
        FAIL(p, "the attribute '%s' is %" PRId64 ", but must be 0 or 1", name, number);
    return number != 0;
}

float tc_attribute_float(tc_parse *p, const char *name, float fallback) {
    const tc_attribute *attribute = FIND_ONE(p, name, FLOAT, "a float");
    return attribute ? attribute->floats[0] : fallback;
}

const char *tc_attribute_string(tc_parse *p, const char *name, const char *fallback) {
    const tc_attribute *attribute = FIND_ONE(p, name, STRING, "a string");
    return attribute ? attribute->strings[0].data : fallback;
}

tercel_type tc_attribute_type(tc_parse *p, const char *name, tercel_type fallback) {
    const int64_t number = tc_attribute_int(p, name, fallback);
    if (number == fallback) return fallback;
    if (number > 0 && number < TERCEL_SEQUENCE && tc_type_is((tercel_type)number, TC_ELEMENTS))
        return (tercel_type)number;
    FAIL(p, "the attribute '%s' is %" PRId64 ", which is no element type", name, number);
    return fallback;
}

int tc_attribute_choice(tc_parse *p, const char *name, const char *const *choices) {
    const char *text = tc_attribute_string(p, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(text, choices[i]) == 0) return i;
    if (p->status != TERCEL_OK) return 0;
    FAIL(p, "the attribute '%s' is '%s', but must be one of", name, text);
    for (int i = 0; choices[i]; i++) tc_message_append("%s '%s'", i ? "," : "", choices[i]);
    return 0;
}

tc_ints tc_attribute_ints(tc_parse *p, const char *name) {
    const tc_attribute *attribute = FIND_LIST(p, name, INT, "a list of integers");
    return attribute ? (tc_ints){attribute->ints, attribute->count} : (tc_ints){0};
}

tc_floats tc_attribute_floats(tc_parse *p, const char *name) {
    const tc_attribute *attribute = FIND_LIST(p, name, FLOAT, "a list of floats");
    return attribute ? (tc_floats){attribute->floats, attribute->count} : (tc_floats){0};
}

tc_strings tc_attribute_strings(tc_parse *p, const char *name) {
    const tc_attribute *attribute = FIND_LIST(p, name, STRING, "a list of strings");
    return attribute ? (tc_strings){attribute->strings, attribute->count} : (tc_strings){0};
}

const tc_tensor *tc_attribute_tensor(tc_parse *p, const char *name) {
    const tc_attribute *attribute = FIND_ONE(p, name, TENSOR, "a tensor");
    return attribute ? attribute->tensor : NULL;
}

tc_graph *tc_attribute_graph(tc_parse *p, const char *name) {
    const tc_attribute *attribute = FIND_ONE(p, name, GRAPH, "a graph");
    return attribute ? attribute->graph : NULL;
}

static tc_status set_input(tc_graph *graph, tc_node *node, size_t index, tc_value *value) {
    if (index >= node->input_count) {
        tc_value **longer;
        TC_NEW(longer, graph->pool, index + 1);
        memcpy(longer, node->inputs, node->input_count * sizeof *longer);
        TC_TRY(tc_node_set_inputs(graph, node, longer, index + 1));
    }
    tc_node_set_input(node, index, value);
    return TERCEL_OK;
}

void tc_parse_set_input(tc_parse *p, size_t index, tc_value *value) {
    if (p->status == TERCEL_OK) p->status = set_input(p->graph, p->node, index, value);
}

void tc_parse_set_constant(tc_parse *p, size_t index, const tc_tensor *tensor) {
    if (p->status != TERCEL_OK) return;
    tc_value *constant = tc_constant_create(p->graph, tensor);
    p->status =
        constant ? tc_tensor_clone(p->graph->pool, tensor, &constant->tensor) : TERCEL_ERROR_MEMORY;
    tc_parse_set_input(p, index, constant);
}

void tc_attribute_to_input(tc_parse *p, const char *name, size_t index) {
    const tc_attribute *attribute = tc_read_attribute(p, name);
    if (!attribute) return;
    const tc_attribute_kind kind = attribute->kind;
    tc_tensor tensor = {TERCEL_INT64, TC_SHAPE((int64_t)attribute->count), (void *)attribute->ints};
    if (kind == TC_ATTRIBUTE_FLOAT || kind == TC_ATTRIBUTE_FLOATS)
        tensor = (tc_tensor){TERCEL_FLOAT32, tensor.shape, (void *)attribute->floats};
    else if (kind != TC_ATTRIBUTE_INT && kind != TC_ATTRIBUTE_INTS)
        FAIL(p, "the attribute '%s' must hold numbers", name);
    if (kind == TC_ATTRIBUTE_FLOAT || kind == TC_ATTRIBUTE_INT) tensor.shape.rank = 0;
    tc_parse_set_constant(p, index, &tensor);
}

static tc_status check_count(const char *what, size_t count, tc_arity arity) {
    TC_REQUIRE(count >= arity.least, "it has %zu %s, but needs at least %zu", count, what,
               arity.least);
    TC_REQUIRE(count <= arity.most, "it has %zu %s, but takes at most %zu", count, what,
               arity.most);
    return TERCEL_OK;
}

static tc_status check_arity(tc_node *node) {
    const tc_op *op = node->op;
    TC_TRY(check_count("inputs", node->input_count - node->capture_count, op->inputs));
    TC_TRY(check_count("outputs", node->output_count, op->outputs));
    TC_REQUIRE(node->output_count > 0, "it has no output");
    for (size_t i = 0; i < op->inputs.least; i++)
        TC_REQUIRE(node->inputs[i], "input %zu is required", i);
    return TERCEL_OK;
}

static tc_status parse_as(tc_parse *p, const tc_op *op) {
    void *params = tc_pool_zeroed(p->graph->pool, 1, op->params_size);
    TC_TRY_MEMORY(params);
    p->node->op = op;
    p->node->params = params;
    if (op->parse) TC_TRY(op->parse(p, params));
    return p->status;
}

tc_status tc_hand_on_attributes(tc_parse *p, tc_op_id op, const tc_attribute **attributes) {
    tc_attribute *ended;
    TC_NEW(ended, p->graph->pool, p->node->attribute_count + 1);
    for (size_t i = 0; i < p->node->attribute_count; i++) ended[i] = p->node->attributes[i];
    *attributes = ended;
    tc_parse other = {p->graph, tc_node_create(p->graph, NULL, 0, 1), TC_NEWEST_OPSET};
    TC_TRY_MEMORY(other.node);
    other.node->attributes = p->node->attributes;
    other.node->attribute_count = p->node->attribute_count;
    TC_TRY(parse_as(&other, tc_get_op(p->graph->settings, op)));
    p->read |= other.read;
    return TERCEL_OK;
}

tc_status tc_bind_node(tc_graph *graph, tc_node *node, const tc_op *op) {
    TC_TRY(parse_as(&(tc_parse){graph, node, node->opset}, op));
    return check_arity(node);
}

bool tc_attribute_never_matters(const char *name) {
    return strcmp(name, "consumed_inputs") == 0 || strncmp(name, "__", 2) == 0;
}

static tc_status check_all_read(const tc_parse *p) {
    const tc_node *node = p->node;
    size_t unknown = 0;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const tc_attribute *attribute = &node->attributes[i];
        if (p->read & bit_of(i) || tc_attribute_never_matters(attribute->name)) continue;
        if (unknown == 0 && tc_node_attribute(node, attribute->name) != attribute)
            return TC_INVALID("the attribute '%s' is given twice", attribute->name);
        if (unknown++ == 0)
            tc_message_set("in opset %" PRId64 " it has no attribute '%s'", p->opset,
                           attribute->name);
        else
            tc_message_append(" or '%s'", attribute->name);
    }
    return unknown ? TERCEL_ERROR_UNSUPPORTED : TERCEL_OK;
}

tc_status tc_bind_written_node(tc_graph *graph, tc_node *node, const tc_op *op) {
    if (node->opset == 0) node->opset = *node->domain ? 1 : TC_NEWEST_OPSET;
    tc_parse parse = {graph, node, node->opset};
    TC_TRY(parse_as(&parse, op));
    /* A user's own operator reads what it likes. */
    if (op->domain != TC_DOMAIN_CUSTOM) TC_TRY(check_all_read(&parse));
    return check_arity(node);
}
