/* Nodes, constants and calls of model-local functions. */
#include "engine/graph/attributes.h"
#include "engine/graph/catalog.h"
#include "parser/scope.h"

#include <inttypes.h>
#include <string.h>

const char *tc_function_key(tc_pool *pool, const char *domain, const char *name,
                            const char *overload) {
    return tc_pool_format(pool, "%s\n%s\n%s", tc_plain_domain(domain), name ? name : "",
                          overload ? overload : "");
}

static int64_t opset_in_scope(const tc_scope *scope, const char *domain) {
    int64_t highest = 0;
    for (size_t i = 0; scope->function && i < scope->function->n_opset_import; i++) {
        const Onnx__Opset *opset = scope->function->opset_import[i];
        if (strcmp(tc_plain_domain(opset->domain), domain) == 0)
            highest = TC_MAX(highest, opset->version);
    }
    return highest ? highest : tc_opset_version(scope->reader->document, domain);
}

tc_status tc_refuse_opset(const char *domain, int64_t version) {
    return TC_UNSUPPORTED("opset %" PRId64
                          " of %s is unknown; the newest that Tercel reads is %" PRId64,
                          version, *domain ? domain : "ai.onnx", tc_newest_opset(domain));
}

/* A later opset may give any operator another meaning, so nothing can be done with such a node. */
static tc_status check_opset(const tc_node *node) {
    const int64_t newest = tc_newest_opset(node->domain);
    if (!newest || node->opset <= newest || (node->op && node->op->domain == TC_DOMAIN_CUSTOM))
        return TERCEL_OK;
    return tc_refuse_opset(node->domain, node->opset);
}

static size_t count_without_trailing_blanks(char *const *names, size_t count) {
    while (count > 0 && !*names[count - 1]) count--;
    return count;
}

static bool is_function_output(const tc_scope *scope, const char *name) {
    for (size_t i = 0; scope->function && !scope->outer && i < scope->function->n_output; i++)
        if (strcmp(scope->function->output[i], name) == 0) return true;
    return false;
}

/* All outputs are named before any input is looked up, because nodes may come in any order. */
static tc_status define_outputs(tc_scope *scope, const Onnx__Node *message) {
    for (size_t i = 0; i < message->n_output; i++) {
        const char *name = message->output[i];
        tc_value *value;
        if (*name && !(is_function_output(scope, name) && tc_names_find(&scope->values, name)))
            TC_TRY(tc_scope_define(scope, name, &value));
    }
    return TERCEL_OK;
}

static tc_status claim_outputs(tc_scope *scope, const Onnx__Node *message, tc_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        tc_value *value;
        TC_TRY(tc_scope_find(scope, message->output[i], &value));
        if (!value) continue;
        TC_REQUIRE(!value->producer && !value->constant, "the tensor '%s' is defined twice",
                   value->name);
        value->producer = node;
        node->outputs[i] = value;
    }
    return TERCEL_OK;
}

static tc_status constant_from_attribute(const tc_attribute *a, tc_tensor *tensor) {
    const tc_shape list = TC_SHAPE((int64_t)a->count);
    if (a->tensor)
        *tensor = *a->tensor;
    else if (a->ints)
        *tensor = (tc_tensor){TERCEL_INT64, list, (void *)a->ints};
    else if (a->floats)
        *tensor = (tc_tensor){TERCEL_FLOAT32, list, (void *)a->floats};
    else if (a->strings)
        *tensor = (tc_tensor){TERCEL_STRING, list, (void *)a->strings};
    else
        return TC_INVALID("the attribute '%s' holds no value", a->name);
    if (a->kind <= TC_ATTRIBUTE_STRING) tensor->shape.rank = 0;
    return TERCEL_OK;
}

static bool names_a_value(const char *name) {
    static const char *const names[] = {"value",        "sparse_value", "value_float",
                                        "value_floats", "value_int",    "value_ints",
                                        "value_string", "value_strings"};
    for (size_t i = 0; i < TC_COUNT(names); i++)
        if (strcmp(names[i], name) == 0) return true;
    return false;
}

static tc_status become_constant(tc_reader *reader, const tc_node *node) {
    const tc_attribute *value = NULL;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const tc_attribute *attribute = &node->attributes[i];
        if (tc_attribute_never_matters(attribute->name)) continue;
        if (!names_a_value(attribute->name))
            return TC_UNSUPPORTED("it has no attribute '%s'", attribute->name);
        TC_REQUIRE(!value, "it has both '%s' and '%s'", value->name, attribute->name);
        value = attribute;
    }
    TC_REQUIRE(value && node->output_count == 1, "it needs a value and one output");
    tc_value *output = node->outputs[0];
    output->producer = NULL;
    output->constant = output->model_owned = true;
    if (node->notes) TC_TRY(tc_note_constant(reader, output, node->notes->comment));
    return constant_from_attribute(value, &output->tensor);
}

static tc_status connect(tc_scope *scope, const Onnx__Node *message, tc_node *node) {
    TC_TRY(claim_outputs(scope, message, node));
    tc_node_inputs inputs = {0};
    for (size_t i = 0; i < message->n_input; i++) {
        tc_value *value;
        TC_TRY(tc_scope_find(scope, message->input[i], &value));
        TC_PUSH(&scope->reader->scratch, &inputs, value);
    }
    while (inputs.count > 0 && !inputs.items[inputs.count - 1]) inputs.count--;
    const size_t own_count = inputs.count;
    TC_TRY(tc_read_attributes(scope, message, node, &inputs));
    if (!*node->domain && strcmp(node->op_type, "Constant") == 0)
        return become_constant(scope->reader, node);
    node->capture_count = inputs.count - own_count;
    tc_node_insert(scope->graph, node, NULL);
    return tc_node_set_inputs(scope->graph, node, inputs.items, inputs.count);
}

static tc_status read_node(tc_scope *scope, const Onnx__Node *message) {
    tc_reader *reader = scope->reader;
    const size_t outputs = count_without_trailing_blanks(message->output, message->n_output);
    tc_node *node = tc_node_create(scope->graph, NULL, 0, outputs);
    TC_TRY_MEMORY(node);
    if (message->name && *message->name)
        TC_TRY_MEMORY(node->name = tc_pool_join(reader->pool, scope->prefix, message->name));
    TC_TRY(tc_keep_text(reader, message->op_type, &node->op_type));
    TC_TRY(tc_keep_text(reader, tc_plain_domain(message->domain), &node->domain));
    node->op = tc_find_op(reader->settings, node->domain, node->op_type);
    node->opset = opset_in_scope(scope, node->domain);
    TC_TRY(check_opset(node));
    if (reader->keeps_notes) TC_TRY(tc_read_node_notes(scope, message, node));
    return tc_node_blame(node, connect(scope, message, node));
}

static tc_status bind_arguments(tc_scope *inside) {
    const Onnx__Function *function = inside->function;
    const Onnx__Node *call = inside->call;
    TC_REQUIRE(call->n_input <= function->n_input && call->n_output <= function->n_output,
               "a call has more inputs or outputs than the function");
    for (size_t i = 0; i < function->n_input; i++) {
        tc_value *value;
        TC_TRY(tc_scope_find(inside->caller, i < call->n_input ? call->input[i] : "", &value));
        TC_TRY(tc_scope_alias(inside, function->input[i], value));
    }
    for (size_t i = 0; i < call->n_output; i++) {
        tc_value *value;
        TC_TRY(tc_scope_find(inside->caller, call->output[i], &value));
        if (value) TC_TRY(tc_scope_alias(inside, function->output[i], value));
    }
    return TERCEL_OK;
}

static tc_status inline_call(tc_scope *scope, const Onnx__Node *call,
                             const Onnx__Function *function) {
    tc_reader *reader = scope->reader;
    tc_scope inside = {reader, scope->graph, .function = function, .call = call, .caller = scope};
    inside.prefix =
        tc_pool_format(&reader->scratch, "%s#%zu/", call->op_type, ++reader->call_count);
    TC_TRY_MEMORY(inside.prefix);
    TC_TRY(tc_descend(reader));
    TC_TRY(bind_arguments(&inside));
    TC_TRY(tc_read_nodes(&inside, function->node, function->n_node));
    for (size_t i = 0; i < call->n_output; i++) {
        tc_value *value;
        TC_TRY(tc_scope_find(scope, call->output[i], &value));
        TC_REQUIRE(!value || value->producer || value->constant, "no node gives its output '%s'",
                   function->output[i]);
    }
    reader->depth--;
    return TERCEL_OK;
}

static tc_status read_node_or_call(tc_scope *scope, const Onnx__Node *message) {
    tc_reader *reader = scope->reader;
    if (reader->functions.count == 0 || !message->op_type) return read_node(scope, message);
    const char *key =
        tc_function_key(&reader->scratch, message->domain, message->op_type, message->overload);
    TC_TRY_MEMORY(key);
    const Onnx__Function *function = tc_names_find(&reader->functions, key);
    if (!function) return read_node(scope, message);
    TC_TRY_IN(inline_call(scope, message, function), "function '%s'", message->op_type);
    return TERCEL_OK;
}

tc_status tc_read_nodes(tc_scope *scope, Onnx__Node *const *nodes, size_t count) {
    /* The count made beforehand misses graphs that a function gets as attributes. */
    TC_TRY(tc_check_node_count(scope->reader, scope->reader->node_count += count));
    for (size_t i = 0; i < count; i++) TC_TRY(define_outputs(scope, nodes[i]));
    for (size_t i = 0; i < count; i++) TC_TRY(read_node_or_call(scope, nodes[i]));
    return TERCEL_OK;
}
