/* Gradient. The nodes between the variables and y are recorded when the model is read. The node
 * then expands to those again, on its own inputs, and to their derivatives in reverse. */
#include "engine/graph/attributes.h"
#include "engine/ops/training/derivatives.h"

#include <string.h>

/* A value of the recorded function: one of the node's inputs, a constant, or a result. */
typedef struct term {
    const tc_tensor *constant;
    const tc_op *op;
    const void *params;
    size_t *operands, operand_count; /* positions of earlier terms */
    bool varies;                     /* with one of xs */
} term;

/* The node's inputs come first. */
typedef struct gradient_params {
    TC_LIST(term) terms;
    size_t input_count, y;
} gradient_params;

typedef struct recorder {
    tc_pool *pool;
    gradient_params *function;
    tc_names variables; /* each one's position, as `known` has it */
    size_t *known;      /* by a value's id: its term's position plus one, or 0 */
    bool *needed;       /* by a node's id */
} recorder;

static const size_t *find_variable(const recorder *r, const tc_value *value) {
    return tc_names_find(&r->variables, value->name);
}

static tc_status name_variables(tc_parse *p, recorder *r) {
    const tc_strings xs = tc_attribute_strings(p, "xs"), zs = tc_attribute_strings(p, "zs");
    const size_t count = r->function->input_count = xs.count + zs.count;
    TC_REQUIRE(count == p->node->input_count, "it has %zu inputs, but xs and zs name %zu",
               p->node->input_count, count);
    TC_REQUIRE(p->node->output_count <= xs.count, "it has %zu outputs, but xs names %zu",
               p->node->output_count, xs.count);
    size_t *positions;
    TC_NEW(positions, r->pool, count);
    for (size_t i = 0; i < count; i++) {
        const char *name = i < xs.count ? xs.items[i].data : zs.items[i - xs.count].data;
        TC_REQUIRE(p->node->inputs[i], "input %zu is required", i);
        positions[i] = i + 1;
        TC_TRY(tc_names_set(&r->variables, r->pool, name, &positions[i]));
        TC_PUSH(r->pool, &r->function->terms, ((term){.varies = i < xs.count}));
    }
    return TERCEL_OK;
}

static tc_status find_term(recorder *r, const tc_value *value, size_t *position) {
    TC_REQUIRE(value, "y depends on a node that omits an input");
    size_t *known = &r->known[value->id];
    if (find_variable(r, value)) *known = *find_variable(r, value);
    if (!*known) {
        TC_REQUIRE(value->constant, "y depends on '%s', which neither xs nor zs names",
                   value->name);
        TC_PUSH(r->pool, &r->function->terms, ((term){.constant = &value->tensor}));
        *known = r->function->terms.count;
    }
    *position = *known - 1;
    return TERCEL_OK;
}

static tc_status record_node(recorder *r, const tc_node *node) {
    term result = {.op = node->op, .params = node->params, .operand_count = node->input_count};
    TC_NEW(result.operands, r->pool, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        TC_TRY(find_term(r, node->inputs[i], &result.operands[i]));
        result.varies |= r->function->terms.items[result.operands[i]].varies;
    }
    if (!node->params || node->output_count != 1 || (node->op->traits & TC_OP_DYNAMIC) ||
        (result.varies && !tc_find_derivative(node->op)))
        return TC_UNSUPPORTED("y depends on %s, whose derivative is not known", node->op_type);
    TC_PUSH(r->pool, &r->function->terms, result);
    r->known[node->outputs[0]->id] = r->function->terms.count;
    return TERCEL_OK;
}

static void need(recorder *r, const tc_value *value) {
    if (value && value->producer && !find_variable(r, value)) r->needed[value->producer->id] = true;
}

static const tc_value *find_result(const tc_node *before, const char *name) {
    for (const tc_node *node = before->previous; node; node = node->previous)
        for (size_t i = 0; i < node->output_count; i++)
            if (strcmp(node->outputs[i]->name, name) == 0) return node->outputs[i];
    return NULL;
}

static tc_status parse_gradient(tc_parse *p, void *params) {
    recorder r = {p->graph->pool, params};
    const char *name = tc_attribute_string(p, "y", "");
    const tc_value *y = *name ? find_result(p->node, name) : NULL;
    TC_REQUIRE(y, "y is '%s', which no earlier node computes", name);
    TC_TRY(name_variables(p, &r));
    TC_NEW(r.known, r.pool, p->graph->value_count);
    TC_NEW(r.needed, r.pool, p->graph->node_count);
    need(&r, y);
    for (const tc_node *node = p->node->previous; node; node = node->previous)
        for (size_t i = 0; r.needed[node->id] && i < node->input_count; i++)
            need(&r, node->inputs[i]);
    for (const tc_node *node = p->graph->first; node != p->node; node = node->next)
        if (r.needed[node->id]) TC_TRY(record_node(&r, node));
    return find_term(&r, y, &r.function->y);
}

static tc_status emit_forward(tc_builder *b, const tc_site *site, tc_backward_step *steps) {
    const gradient_params *function = site->params;
    for (size_t i = 0; i < function->terms.count; i++) {
        const term *t = &function->terms.items[i];
        tc_value **operands;
        TC_NEW(operands, b->graph->pool, t->operand_count);
        for (size_t k = 0; k < t->operand_count; k++) operands[k] = steps[t->operands[k]].y;
        steps[i].inputs = operands;
        if (i < function->input_count)
            steps[i].y = site->inputs[i];
        else if (t->constant)
            TC_TRY_MEMORY(steps[i].y = tc_constant_create(b->graph, t->constant));
        else
            tc_emit_outputs(b, t->op, t->params, operands, t->operand_count, &steps[i].y, 1);
    }
    return b->status;
}

static tc_value *emit_filled(tc_builder *b, const tc_value *like, double value) {
    return tc_emit_broadcast(b, tc_emit_scalar(b, like->tensor.type, value), like->tensor.shape);
}

static void emit_backward(tc_builder *b, const gradient_params *function, tc_backward_step *steps) {
    steps[function->y].dy = emit_filled(b, steps[function->y].y, 1);
    for (size_t i = function->terms.count; i-- > 0;) {
        const term *t = &function->terms.items[i];
        for (size_t k = 0; steps[i].dy && k < t->operand_count && b->status == TERCEL_OK; k++) {
            if (!function->terms.items[t->operands[k]].varies) continue;
            tc_backward_step *operand = &steps[t->operands[k]];
            tc_value *share = tc_find_derivative(t->op)(b, &steps[i], k);
            if (!share) continue;
            share = tc_emit_sum_to(b, share, &operand->y->tensor.shape);
            operand->dy = operand->dy ? TC_OP(b, TC_ONNX_Add, operand->dy, share) : share;
        }
    }
}

static tc_status expand_gradient(tc_builder *b, const tc_site *site) {
    const gradient_params *function = site->params;
    tc_backward_step *steps;
    TC_NEW(steps, b->graph->pool, function->terms.count);
    TC_TRY(emit_forward(b, site, steps));
    TC_TRY(tc_expect_type(&steps[function->y].y->tensor, "y", TC_FLOATS));
    emit_backward(b, function, steps);
    for (size_t i = 0; i < site->output_count; i++)
        site->outputs[i] = steps[i].dy ? steps[i].dy : emit_filled(b, steps[i].y, 0);
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(TRAINING, Gradient, .since = 1, .inputs = {1, TC_MANY}, .outputs = {1, TC_MANY}, .params_size = sizeof(gradient_params), .parse = parse_gradient, .expand = expand_gradient);
/* clang-format on */
