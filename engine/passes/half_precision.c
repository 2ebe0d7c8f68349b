/* Puts a network's layers in float16, with what lies between them. Whatever leads to an output, or
 * to an operator that is not listed here, stays in float32: so do box decoding, scores and NMS,
 * the nodes that the user has pinned, and layers whose weights float16 cannot hold. In the
 * precision `fast`, so do the nodes that have overflowed before, and those with any constant that
 * would.
 *
 * A walk backwards finds what each value's readers ask of it; a walk forwards then sets the types.
 * Elementwise programs read and write either type, so most changes of type cost no step.
 * In a plan that looks for overflows, the second walk adds range checks instead of changing types.
 */
#include "engine/graph/builder.h"
#include "engine/graph/op.h"
#include "engine/graph/primitives/products.h"
#include "engine/passes/passes.h"
#include "engine/passes/range_check.h"
#include "engine/passes/sample.h"

/* In order of strictness: a value gets the strictest that any reader asks. */
typedef enum demand {
    ROUNDED_ANYWAY, /* it reaches only layers, unchanged */
    MAY_BE_HALF,
    STAYS_FLOAT
} demand;

typedef enum role {
    OTHER,
    LAYER,
    PROGRAM,
    MOVES,    /* exact in any type */
    BLENDS,   /* its outputs are no larger than its inputs, or are normalized */
    SENSITIVE /* may take half inputs that exist, but float32 ones may be out of half's range */
} role;

typedef struct behavior {
    tc_op_id op;
    role role;
    unsigned data_inputs; /* those whose type is the output's; the top bit covers any further */
} behavior;

static const behavior behaviors[] = {
    {TC_PRIM_Elementwise, PROGRAM, ~0U},
    {TC_PRIM_Reshape, MOVES, 1},
    {TC_PRIM_Copy, MOVES, 1},
    {TC_PRIM_Pad, MOVES, ~0U},
    {TC_ONNX_Concat, MOVES, ~0U},
    {TC_ONNX_Gather, MOVES, 1},
    {TC_ONNX_GatherElements, MOVES, 1},
    {TC_ONNX_GatherND, MOVES, 1},
    {TC_PRIM_Pool, BLENDS, 1},
    {TC_PRIM_Resize, BLENDS, 1},
    {TC_PRIM_Reduce, BLENDS, 1},
    {TC_PRIM_Normalize, BLENDS, 1},
    {TC_PRIM_GridSample, BLENDS, 1},
    {TC_PRIM_Crop, BLENDS, ~(TC_BIT(1) | TC_BIT(2) | TC_BIT(3))}, /* its maps */
    {TC_PRIM_Softmax, SENSITIVE, 1},
};

typedef enum treatment {
    KEEP_FLOAT,
    NARROW,
    NARROW_SUMS /* of a layer, whose epilogue becomes a float32 program */
} treatment;

typedef struct narrowing {
    tc_graph *graph;
    size_t old_values, old_nodes; /* what was there before the pass has ids below these */
    demand *demands;
    bool *narrowed;
    bool *is_wide; /* by node; NULL unless the precision is `fast` */
} narrowing;

static behavior behavior_of(const tc_node *node) {
    if (node->float32 || node->output_count != 1 || node->outputs[0]->tensor.type != TERCEL_FLOAT32)
        return (behavior){0};
    if (tc_node_has_trait(node, TC_OP_PRODUCT) && !tc_is_light_product(node))
        return (behavior){.role = LAYER,
                          .data_inputs =
                              TC_BIT(TC_IN_X) | TC_BIT(TC_IN_W) | TC_BIT(TC_IN_RESIDUAL)};
    if (tc_node_is(node, TC_PRIM_Reduce) &&
        ((const tc_reduce_params *)node->params)->kind == TC_REDUCE_SUM)
        return (behavior){0};
    for (size_t i = 0; i < TC_COUNT(behaviors); i++)
        if (tc_node_is(node, behaviors[i].op)) return behaviors[i];
    return (behavior){0};
}

static tc_status pin_if_weights_overflow(const tc_graph *graph, tc_node *node) {
    const float largest_half = 65504;
    if (behavior_of(node).role != LAYER || !node->inputs[TC_IN_W]->constant) return TERCEL_OK;
    const tc_value *scale = tc_node_input(node, TC_IN_SCALE);
    float weight, factor = 1;
    TC_TRY(tc_largest_magnitude(node->inputs[TC_IN_W], graph->pool, &weight));
    if (scale) TC_TRY(tc_largest_magnitude(scale, graph->pool, &factor));
    node->float32 = weight * factor > largest_half;
    return TERCEL_OK;
}

static bool is_data(behavior how, const tc_node *node, size_t input) {
    return node->inputs[input] && (how.data_inputs & TC_BIT(TC_MIN(input, 31)));
}

static demand asked_of_input(behavior how, size_t input, demand of_output) {
    switch (how.role) {
    case LAYER: return input == TC_IN_RESIDUAL ? TC_MAX(of_output, MAY_BE_HALF) : ROUNDED_ANYWAY;
    case MOVES: return of_output;
    case PROGRAM:
    case BLENDS: return TC_MAX(of_output, MAY_BE_HALF);
    default: return STAYS_FLOAT;
    }
}

static bool is_wide(const narrowing *n, const tc_node *node) {
    return n->is_wide && node != n->graph->sink && n->is_wide[node->id];
}

static void find_demands(narrowing *n, const tc_node *node) {
    const behavior how = is_wide(n, node) ? (behavior){0} : behavior_of(node);
    for (size_t i = 0; i < node->input_count; i++) {
        /* Watching a tensor must not change its precision. */
        if (!node->inputs[i] || tc_node_has_trait(node, TC_OP_OBSERVES)) continue;
        demand *known = &n->demands[node->inputs[i]->id], asked = STAYS_FLOAT;
        if (is_data(how, node, i)) asked = asked_of_input(how, i, n->demands[node->outputs[0]->id]);
        *known = TC_MAX(*known, asked);
    }
}

static bool was_narrowed(const narrowing *n, const tc_value *value) {
    return value && value->id < n->old_values && n->narrowed[value->id];
}

static bool is_square(const tc_node *node, const tc_instruction *step) {
    const bool of_inputs = step->a < TC_PROGRAM_INPUTS && step->b < TC_PROGRAM_INPUTS;
    return step->code == TC_MULTIPLY &&
           (step->a == step->b || (of_inputs && node->inputs[step->a] == node->inputs[step->b]));
}

/* Squares, powers and reciprocals leave half's range from ordinary inputs, as in a variance. */
static bool stays_in_range(const tc_node *node) {
    const tc_program *program = node->params;
    for (const tc_instruction *step = program->code; step < program->code + program->length; step++)
        if (step->code == TC_EXP || step->code == TC_EXPM1 || step->code == TC_POWER ||
            step->code == TC_RECIPROCAL || is_square(node, step))
            return false;
    return true;
}

static bool becomes_half(const narrowing *n, const tc_node *node, behavior how) {
    if (how.role == OTHER || how.role == LAYER) return how.role == LAYER;
    bool any = false, all = true;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!is_data(how, node, i)) continue;
        any |= was_narrowed(n, node->inputs[i]);
        all &= was_narrowed(n, node->inputs[i]);
    }
    const demand asked = n->demands[node->outputs[0]->id];
    if (how.role == PROGRAM)
        return asked == ROUNDED_ANYWAY || (asked == MAY_BE_HALF && any && stays_in_range(node));
    const bool grows = tc_node_is(node, TC_PRIM_Pad); /* so it is cheaper to cast first */
    if (how.role == MOVES) return all || ((any || grows) && asked == ROUNDED_ANYWAY);
    return all && asked != STAYS_FLOAT;
}

/* Readers share one cast. Those that this pass has made all come before the current node. */
static tc_value *cast_once(const narrowing *n, tc_builder *b, tc_value *value, tercel_type type) {
    if (value->tensor.type == type) return value;
    TC_FOR_USES (use, value)
        if (use->node->id >= n->old_nodes && tc_node_is(use->node, TC_ONNX_Cast))
            return use->node->outputs[0];
    return tc_emit_cast(b, value, type);
}

static tc_status cast_inputs(const narrowing *n, tc_node *node, behavior how, bool half) {
    tc_builder b = {n->graph, node == n->graph->sink ? NULL : node};
    for (size_t i = 0; i < node->input_count; i++) {
        tc_value *input = node->inputs[i];
        /* A backend packs constant weights itself, after multiplying their scale in. */
        if (!input || (how.role == LAYER && i == TC_IN_W && input->constant)) continue;
        const bool wants_half = half && is_data(how, node, i);
        if (!wants_half && !was_narrowed(n, input)) continue;
        b.name = tc_node_label(b.before ? node : input->producer);
        input = cast_once(n, &b, input, wants_half ? TERCEL_FLOAT16 : TERCEL_FLOAT32);
        TC_TRY(b.status);
        tc_node_set_input(node, i, input);
    }
    return TERCEL_OK;
}

/* Whether a layer's epilogue has taken in the start of what must stay in float32: the squashing of
 * scores, or the addition of anchors. */
static bool ends_in_decoding(const narrowing *n, const tc_node *node) {
    const tc_opcode code = ((const tc_epilogue *)node->params)->activation.code;
    const tc_value *residual = tc_node_input(node, TC_IN_RESIDUAL);
    return n->demands[node->outputs[0]->id] == STAYS_FLOAT &&
           (code == TC_SIGMOID || code == TC_TANH || (residual && !was_narrowed(n, residual)));
}

static tc_program epilogue_as_program(const tc_epilogue *epilogue, bool adds) {
    const tc_activation *activation = &epilogue->activation;
    const tc_instruction activate = {
        .code = activation->code, .alpha = activation->alpha, .beta = activation->beta};
    const tc_instruction add = {TC_ADD, 0, 1};
    if (!adds) return (tc_program){TERCEL_FLOAT32, 1, {activate}};
    tc_program program = {TERCEL_FLOAT32, 2};
    program.code[epilogue->residual_last] = add;
    program.code[!epilogue->residual_last] = activate;
    program.code[1].a = TC_PROGRAM_INPUTS;
    return program;
}

/* A copy of the layer's parameters, or NULL. */
static const void *without_epilogue(const tc_graph *graph, const tc_node *layer) {
    tc_epilogue *plain = tc_pool_copy(graph->pool, layer->params, 1, layer->op->params_size);
    if (plain) *plain = (tc_epilogue){0};
    return plain;
}

static tc_status detach_epilogue(const narrowing *n, tc_node *node, behavior how) {
    tc_value *residual = tc_node_input(node, TC_IN_RESIDUAL), *sums;
    const tc_program program = epilogue_as_program(node->params, residual != NULL);
    const void *plain = without_epilogue(n->graph, node);
    TC_TRY_MEMORY(plain);
    if (residual) tc_node_set_input(node, TC_IN_RESIDUAL, NULL);
    TC_TRY(cast_inputs(n, node, how, true));
    tc_builder b = tc_builder_at(n->graph, node);
    tc_emit_outputs(&b, node->op, plain, node->inputs, node->input_count, &sums, 1);
    tc_value *finished = TC_EMIT(&b, TC_PRIM_Elementwise, &program, sums, residual);
    return tc_replace_node(&b, node, &finished);
}

/* Whether the treatment has the node read that input as float16. */
static bool reads_as_half(const tc_node *node, behavior how, treatment chosen, size_t input) {
    return how.role != PROGRAM && is_data(how, node, input) &&
           !(chosen == NARROW_SUMS && input == TC_IN_RESIDUAL);
}

/* No kernel sees these overflow, as they are rounded while planning. Libraries round a bias too. */
static tc_status keep_if_constants_overflow(const narrowing *n, const tc_node *node, behavior how,
                                            treatment *chosen) {
    for (size_t i = 0; *chosen != KEEP_FLOAT && i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        const bool is_bias = how.role == LAYER && i == TC_IN_BIAS;
        if (!input || !input->constant || (how.role == LAYER && i == TC_IN_W) ||
            !(is_bias || reads_as_half(node, how, *chosen, i)))
            continue;
        float largest;
        TC_TRY(tc_largest_magnitude(input, n->graph->pool, &largest));
        if (largest > TC_COMFORTABLE_HALF) *chosen = KEEP_FLOAT;
    }
    return TERCEL_OK;
}

static tc_status choose_treatment(const narrowing *n, const tc_node *node, behavior how,
                                  treatment *chosen) {
    *chosen = is_wide(n, node) || !becomes_half(n, node, how)  ? KEEP_FLOAT
              : how.role == LAYER && ends_in_decoding(n, node) ? NARROW_SUMS
                                                               : NARROW;
    return n->is_wide ? keep_if_constants_overflow(n, node, how, chosen) : TERCEL_OK;
}

static tc_status set_types(narrowing *n, tc_node *node) {
    const behavior how = behavior_of(node);
    treatment chosen;
    TC_TRY(choose_treatment(n, node, how, &chosen));
    if (chosen == NARROW_SUMS) return detach_epilogue(n, node, how);
    if (how.role != PROGRAM) TC_TRY(cast_inputs(n, node, how, chosen == NARROW));
    if (chosen == KEEP_FLOAT) return TERCEL_OK;
    if (how.role == PROGRAM) {
        tc_program *program = tc_pool_copy(n->graph->pool, node->params, 1, sizeof *program);
        TC_TRY_MEMORY(node->params = program);
        program->output_type = TERCEL_FLOAT16;
    }
    node->outputs[0]->tensor.type = TERCEL_FLOAT16;
    n->narrowed[node->outputs[0]->id] = true;
    return TERCEL_OK;
}

/* A library stores these in float16 before our pass adds the epilogue. */
static tc_status emit_bare_sums(tc_builder *b, const tc_node *layer, tc_value **sums) {
    tc_value *inputs[TC_LINEAR_INPUTS] = {[TC_IN_X] = layer->inputs[TC_IN_X],
                                          [TC_IN_W] = layer->inputs[TC_IN_W],
                                          [TC_IN_SCALE] = tc_node_input(layer, TC_IN_SCALE)};
    const void *plain = without_epilogue(b->graph, layer);
    TC_TRY_MEMORY(plain);
    tc_emit_outputs(b, layer->op, plain, inputs, TC_LINEAR_INPUTS, sums, 1);
    return b->status;
}

/* Of all that set_types() would have the node read or write as float16. */
static tc_status check_operands(narrowing *n, tc_node *node, tc_range_checks *checks) {
    const behavior how = behavior_of(node);
    treatment chosen;
    TC_TRY(choose_treatment(n, node, how, &chosen));
    if (chosen == KEEP_FLOAT) return TERCEL_OK;
    tc_builder b = {.graph = n->graph, .before = node->next, .name = tc_node_label(node)};
    tc_value **operands;
    size_t count = 0;
    TC_NEW(operands, n->graph->pool, node->input_count + 2);
    for (size_t i = 0; i < node->input_count; i++)
        if (reads_as_half(node, how, chosen, i) && !node->inputs[i]->constant)
            operands[count++] = node->inputs[i];
    if (how.role == LAYER) TC_TRY(emit_bare_sums(&b, node, &operands[count++]));
    if (chosen == NARROW) operands[count++] = node->outputs[0];
    n->narrowed[node->outputs[0]->id] = chosen == NARROW;
    return tc_add_range_check(checks, &b, operands, count);
}

static tc_status add_range_checks(narrowing *n, tc_name_set *misfits) {
    tc_range_checks checks;
    TC_TRY(tc_begin_range_checks(n->graph, misfits, &checks));
    TC_FOR_NODES (node, n->graph)
        if (node->id < n->old_nodes) TC_TRY(check_operands(n, node, &checks));
    return tc_end_range_checks(&checks);
}

/* Each name is looked up once, since another context may add to the set meanwhile. */
static tc_status find_wide_nodes(narrowing *n, const tc_name_set *names) {
    TC_NEW(n->is_wide, n->graph->pool, n->old_nodes);
    TC_FOR_NODES (node, n->graph)
        n->is_wide[node->id] = tc_name_set_has(names, tc_node_label(node));
    return TERCEL_OK;
}

TC_PASS(tc_use_half_precision, graph, traits) {
    if (!traits->half) return TERCEL_OK;
    narrowing n = {graph, graph->value_count, graph->node_count};
    TC_NEW(n.demands, graph->pool, n.old_values);
    TC_NEW(n.narrowed, graph->pool, n.old_values);
    if (traits->wide_nodes) TC_TRY(find_wide_nodes(&n, traits->wide_nodes));
    TC_FOR_NODES (node, graph) TC_TRY(pin_if_weights_overflow(graph, node));
    find_demands(&n, graph->sink);
    for (const tc_node *node = graph->last; node; node = node->previous) find_demands(&n, node);
    if (traits->misfits) return add_range_checks(&n, traits->misfits);
    TC_FOR_NODES (node, graph) TC_TRY(set_types(&n, node));
    return cast_inputs(&n, graph->sink, (behavior){0}, false);
}
