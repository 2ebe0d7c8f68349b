/* Emitting, replacing and pruning nodes. */
#include "engine/graph/builder.h"

#include "engine/graph/attributes.h"
#include "engine/graph/catalog.h"
#include "engine/graph/evaluate.h"

#include <string.h>

tc_builder tc_builder_at(tc_graph *graph, tc_node *node) {
    return (tc_builder){.graph = graph,
                        .before = node,
                        .name = tc_node_label(node),
                        .float32 = node->float32,
                        .needs = node->needs};
}

/* These are exact in any type, and passes move them far from where they began. */
static bool only_moves(const tc_node *node) {
    return TC_NODE_IS_ANY(node, TC_PRIM_Copy, TC_PRIM_Reshape);
}

static void release_inputs(tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++) tc_node_set_input(node, i, NULL);
}

tc_status tc_expand_node(tc_builder *b, const tc_node *node, tc_value **outputs) {
    memset(outputs, 0, node->output_count * sizeof *outputs);
    const tc_site site = {.op = node->op,
                          .params = node->params,
                          .inputs = node->inputs,
                          .outputs = outputs,
                          .input_count = node->input_count,
                          .output_count = node->output_count};
    const tc_status status = node->op->expand(b, &site);
    TC_TRY(status != TERCEL_OK ? status : b->status);
    for (size_t i = 1; outputs[0] && i < node->output_count; i++)
        if (!outputs[i])
            return TC_FAIL(TERCEL_ERROR_INTERNAL, "%s expands without output %zu", node->op->name,
                           i);
    return TERCEL_OK;
}

static tc_status add_expansion(tc_builder *b, tc_node *node, tc_value **outputs) {
    TC_TRY(tc_expand_node(b, node, outputs));
    if (!outputs[0]) return TC_UNSUPPORTED("this form of %s is not supported", node->op->name);
    release_inputs(node);
    return TERCEL_OK;
}

tc_status tc_add_node(tc_builder *b, tc_node *node, tc_value **outputs) {
    bool folded;
    TC_TRY(tc_node_evaluate(b->graph, node, b->must_fold, &folded));
    if (node->op->expand && !tc_has_reference(node->op)) return add_expansion(b, node, outputs);
    if (folded)
        release_inputs(node);
    else
        tc_node_insert(b->graph, node, b->before);
    memcpy(outputs, node->outputs, node->output_count * sizeof *outputs);
    return TERCEL_OK;
}

tc_status tc_add_clone(tc_builder *b, const tc_node *source, tc_value *const *inputs,
                       tc_value **outputs) {
    tc_node *node = tc_node_clone(b->graph, source, inputs);
    TC_TRY_MEMORY(node);
    node->needs = source->needs;
    node->has_model_params = true;
    for (size_t i = 0; i < node->output_count; i++)
        node->outputs[i]->name = source->outputs[i]->name;
    return tc_add_node(b, node, outputs);
}

/* Parameters may point into attributes, so those must outlive the caller's frame. */
static tc_status copy_attribute(tc_pool *pool, tc_attribute *attribute) {
    const size_t count = attribute->count;
    if (attribute->ints)
        TC_TRY_MEMORY(attribute->ints =
                          tc_pool_copy(pool, attribute->ints, count, sizeof(int64_t)));
    if (attribute->floats)
        TC_TRY_MEMORY(attribute->floats =
                          tc_pool_copy(pool, attribute->floats, count, sizeof(float)));
    if (attribute->strings) {
        tc_tensor text = {TERCEL_STRING, TC_SHAPE((int64_t)count), (void *)attribute->strings};
        TC_TRY(tc_tensor_clone(pool, &text, &text));
        attribute->strings = text.data;
    }
    if (!attribute->tensor) return TERCEL_OK;
    tc_tensor *tensor;
    TC_NEW(tensor, pool, 1);
    TC_TRY(tc_tensor_clone(pool, attribute->tensor, tensor));
    attribute->tensor = tensor;
    return TERCEL_OK;
}

tc_status tc_node_set_attributes(tc_pool *pool, tc_node *node, const tc_attribute *attributes) {
    node->attribute_count = 0;
    while (attributes[node->attribute_count].name) node->attribute_count++;
    tc_attribute *copies = tc_pool_copy(pool, attributes, node->attribute_count, sizeof *copies);
    TC_TRY_MEMORY(copies);
    for (size_t i = 0; i < node->attribute_count; i++) TC_TRY(copy_attribute(pool, &copies[i]));
    node->attributes = copies;
    return TERCEL_OK;
}

/* What a new node is made from. Its parameters come from `attributes` if those are given. */
typedef struct request {
    const tc_op *op;
    const void *params;
    const tc_attribute *attributes;
    tc_value *const *inputs;
    size_t input_count, output_count;
} request;

/* A file needs a name of its own for every value. */
static tc_status name_as_written(const tc_builder *b, tc_node *node) {
    tc_pool *pool = b->graph->pool;
    node->op_type = tc_op_type(node->op);
    node->domain = node->op->domain == TC_DOMAIN_TRT ? "TRT" : "";
    TC_TRY_MEMORY(node->name = tc_pool_format(pool, "%s/%s_%zu", b->name, node->op_type, node->id));
    for (size_t i = 0; i < node->output_count; i++)
        TC_TRY_MEMORY(node->outputs[i]->name = tc_pool_format(pool, "%s:%zu", node->name, i));
    return TERCEL_OK;
}

static tc_status bind(const tc_builder *b, const request *r, tc_node *node) {
    tc_pool *pool = b->graph->pool;
    node->name = b->name ? b->name : "";
    /* At load, messages name the type of the file's node that is being replaced. */
    const bool replaces =
        b->graph->form == TC_BOUND && b->before && tc_node_label(b->before) == b->name;
    node->op_type = replaces ? b->before->op_type : r->op->name;
    node->float32 = b->float32 && !only_moves(node);
    node->needs = only_moves(node) ? 0 : b->needs;
    if (r->attributes) return tc_bind_node(b->graph, node, r->op);
    node->params = r->params ? tc_pool_copy(pool, r->params, 1, r->op->params_size)
                             : tc_pool_zeroed(pool, 1, r->op->params_size);
    return node->params ? TERCEL_OK : TERCEL_ERROR_MEMORY;
}

static tc_status make_node(tc_builder *b, request r, tc_value **outputs) {
    tc_graph *graph = b->graph;
    while (r.input_count > 0 && !r.inputs[r.input_count - 1]) r.input_count--;
    tc_node *node = tc_node_create(graph, r.inputs, r.input_count, r.output_count);
    TC_TRY_MEMORY(node);
    node->op = r.op;
    node->opset = graph->form == TC_AS_WRITTEN ? b->opset : TC_NEWEST_OPSET;
    if (r.attributes) TC_TRY(tc_node_set_attributes(graph->pool, node, r.attributes));
    TC_TRY(graph->form == TC_AS_WRITTEN ? name_as_written(b, node) : bind(b, &r, node));
    if (graph->form == TC_SHAPED || b->has_shapes) return tc_add_node(b, node, outputs);
    tc_node_insert(graph, node, b->before);
    memcpy(outputs, node->outputs, node->output_count * sizeof *outputs);
    return TERCEL_OK;
}

static void emit(tc_builder *b, request r, tc_value **outputs) {
    if (b->status == TERCEL_OK) b->status = make_node(b, r, outputs);
    for (size_t i = 0; b->status != TERCEL_OK && i < r.output_count; i++) outputs[i] = &b->failed;
}

void tc_emit_outputs(tc_builder *b, const tc_op *op, const void *params, tc_value *const *inputs,
                     size_t input_count, tc_value **outputs, size_t output_count) {
    emit(b,
         (request){.op = op,
                   .params = params,
                   .inputs = inputs,
                   .input_count = input_count,
                   .output_count = output_count},
         outputs);
}

tc_value *tc_emit(tc_builder *b, tc_op_id op, const void *params, tc_value *const *inputs,
                  size_t input_count) {
    tc_value *output;
    tc_emit_outputs(b, tc_get_op(b->graph->settings, op), params, inputs, input_count, &output, 1);
    return output;
}

void tc_emit_onnx_outputs(tc_builder *b, tc_op_id op, const tc_attribute *attributes,
                          tc_value *const *inputs, size_t input_count, tc_value **outputs,
                          size_t output_count) {
    static const tc_attribute none = {NULL};
    emit(b,
         (request){.op = tc_get_op(b->graph->settings, op),
                   .attributes = attributes ? attributes : &none,
                   .inputs = inputs,
                   .input_count = input_count,
                   .output_count = output_count},
         outputs);
}

tc_value *tc_emit_onnx(tc_builder *b, tc_op_id op, const tc_attribute *attributes,
                       tc_value *const *inputs, size_t input_count) {
    tc_value *output;
    tc_emit_onnx_outputs(b, op, attributes, inputs, input_count, &output, 1);
    return output;
}

static bool is_unused(const tc_node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->use_count) return false;
    return true;
}

/* Unlinks the node but keeps its inputs, and stacks it through `previous` for tc_prune(). */
static tc_node *unlink_if_unused(tc_graph *graph, tc_node *node, tc_node *stack) {
    if (!node || node->removed || !is_unused(node)) return stack;
    const size_t input_count = node->input_count;
    node->input_count = 0;
    tc_node_remove(graph, node);
    node->input_count = input_count;
    node->previous = stack;
    return node;
}

typedef struct marks {
    bool float32;
    unsigned needs;
} marks;

/* Gives the marks of the nodes that went with `node`. */
static marks prune(tc_graph *graph, tc_node *node) {
    marks taken = {0};
    tc_node *stack = unlink_if_unused(graph, node, NULL);
    while (stack) {
        tc_node *dead = stack;
        stack = dead->previous;
        taken.float32 |= dead != node && dead->float32;
        taken.needs |= dead != node ? dead->needs : 0;
        for (size_t i = 0; i < dead->input_count; i++) {
            tc_node *producer = dead->inputs[i] ? dead->inputs[i]->producer : NULL;
            tc_node_set_input(dead, i, NULL);
            stack = unlink_if_unused(graph, producer, stack);
        }
    }
    return taken;
}

void tc_prune(tc_graph *graph, tc_node *node) {
    prune(graph, node);
}

static void mark_maker(const tc_value *value, marks taken) {
    if (!taken.float32 && !taken.needs) return;
    while (only_moves(value->producer)) value = value->producer->inputs[0];
    if (!value->producer) return;
    value->producer->float32 |= taken.float32;
    value->producer->needs |= taken.needs;
}

tc_status tc_replace_node(tc_builder *b, tc_node *node, tc_value *const *values) {
    TC_TRY(b->status);
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_tensor *old = &node->outputs[i]->tensor, *fresh = &values[i]->tensor;
        if (old->type != fresh->type || !tc_shape_equal(&old->shape, &fresh->shape))
            return TC_FAIL(TERCEL_ERROR_INTERNAL, "a rewrite turns output %zu from %s into %s", i,
                           TC_TENSOR_TEXT(old), TC_TENSOR_TEXT(fresh));
        tc_value_replace(node->outputs[i], values[i]);
    }
    /* What has taken in a pinned node is pinned too, and so with its needs. */
    mark_maker(values[0], prune(b->graph, node));
    return TERCEL_OK;
}

tc_status tc_replace_unshaped_node(tc_builder *b, tc_node *node, tc_value *value) {
    TC_TRY(b->status);
    value->name = node->outputs[0]->name;
    value->declared = node->outputs[0]->declared;
    tc_value_replace(node->outputs[0], value);
    tc_prune(b->graph, node);
    return TERCEL_OK;
}
