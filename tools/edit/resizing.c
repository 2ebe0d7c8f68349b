/* Walks a graph and its subgraphs through one step of a change of size. */
#include "tools/edit/resizing.h"

#include "engine/graph/catalog.h"

tc_trail tc_trail_of(const tc_resizing *r, const tc_value *value) {
    return value && !tc_is_repaired(r, value) ? r->trails[value->id] : (tc_trail){0};
}

const tc_tensor *tc_hard_coded(const tc_resizing *r, const tc_value *value) {
    if (!value || tc_is_repaired(r, value)) return NULL;
    const tc_tensor *tensor = tc_inferred(&r->before, value);
    const bool is_known = tensor && tensor->data && tc_type_is(tensor->type, TC_NUMBERS | TC_BOOLS);
    return is_known && !tc_trail_of(r, value).affected ? tensor : NULL;
}

bool tc_axis_changes(const tc_resizing *r, const tc_value *value, int64_t axis) {
    const tc_tensor *was = tc_inferred(&r->before, value), *is = tc_inferred(&r->after, value);
    if (!was || !is || was->shape.rank != is->shape.rank) return false;
    if (axis < 0) axis += was->shape.rank;
    return axis >= 0 && axis < was->shape.rank && was->shape.dims[axis] != is->shape.dims[axis];
}

tc_operand tc_find_operand(const tc_resizing *r, const tc_node *node, const char *attribute,
                           size_t input) {
    const tc_attribute *a = attribute ? tc_node_attribute(node, attribute) : NULL;
    if (a && a->ints)
        return (tc_operand){.list = {TERCEL_INT64, TC_SHAPE((int64_t)a->count), (void *)a->ints},
                            .attribute = attribute,
                            .is_hard_coded = true};
    const tc_value *value = tc_node_input(node, input);
    const tc_tensor *list = tc_inferred(&r->before, value);
    if (!list || !list->data || !tc_type_is(list->type, TC_INTEGERS)) return (tc_operand){0};
    return (tc_operand){.list = *list, .input = value, .is_hard_coded = tc_hard_coded(r, value)};
}

/* A product with a few weights is a change of box form. */
static bool is_layer(const tc_node *node) {
    enum { FEW_WEIGHTS = 16 };
    const tc_value *weights = tc_node_input(node, 1);
    if (tc_node_is(node, TC_ONNX_MatMul))
        return !weights || !weights->constant || tc_count(&weights->tensor) > FEW_WEIGHTS;
    return TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_ConvTranspose, TC_ONNX_Gemm,
                          TC_ONNX_QLinearConv, TC_ONNX_QLinearMatMul, TC_ONNX_ConvInteger,
                          TC_ONNX_MatMulInteger);
}

/* ---- Refusals -------------------------------------------------------------------------------- */

static const tc_value *largest_hard_coded_input(const tc_resizing *r, const tc_node *node) {
    const tc_value *largest = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_tensor *tensor = tc_hard_coded(r, node->inputs[i]);
        if (tensor && (!largest || tc_count(tensor) > tc_count(tc_hard_coded(r, largest))))
            largest = node->inputs[i];
    }
    return largest;
}

tc_status tc_refuse_constant(const tc_resizing *r, const tc_value *value) {
    while (value->producer && largest_hard_coded_input(r, value->producer))
        value = largest_hard_coded_input(r, value->producer);
    return TC_INVALID("the constant '%s', %s, seems made for the old size", value->name,
                      TC_TENSOR_TEXT(tc_inferred(&r->before, value)));
}

tc_status tc_refuse_attribute(const char *name) {
    return TC_INVALID("the attribute '%s' seems made for the old size", name);
}

tc_status tc_refuse_operand(const tc_resizing *r, const tc_operand *operand) {
    return operand->input ? tc_refuse_constant(r, operand->input)
                          : tc_refuse_attribute(operand->attribute);
}

/* Weights are not to blame for a map that has become too small, or a misplaced batch. */
static tc_status refuse_clash(const tc_resizing *r, const tc_node *node) {
    const tc_value *constant = largest_hard_coded_input(r, node);
    const bool is_blameless = TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_Squeeze) ||
                              (r->step->old_batch && is_layer(node));
    if (!constant || is_blameless) return tc_inference_fail(&r->after);
    return tc_node_blame(node, tc_refuse_constant(r, constant));
}

/* ---- Trails ---------------------------------------------------------------------------------- */

/* How many inputs, from the first, give the elements of the result rather than say where they
 * are. */
static size_t content_inputs(const tc_node *node) {
    if (TC_NODE_IS_ANY(node, TC_ONNX_Shape, TC_ONNX_Size)) return 0;
    const bool samples =
        TC_NODE_IS_ANY(node, TC_ONNX_Gather, TC_ONNX_GatherElements, TC_ONNX_GatherND,
                       TC_ONNX_GridSample, TC_ONNX_RoiAlign, TC_ONNX_MaxRoiPool, TC_ONNX_Slice,
                       TC_ONNX_Reshape, TC_ONNX_Resize, TC_ONNX_Expand, TC_ONNX_Tile, TC_ONNX_Pad,
                       TC_ONNX_TopK) ||
        (node->op && node->op->domain == TC_DOMAIN_TRT);
    return samples ? TC_MIN(node->input_count, 1) : node->input_count;
}

static void mark_features(const tc_resizing *r) {
    for (const tc_node *node = r->graph->last; node; node = node->previous) {
        bool feeds_layer = is_layer(node);
        for (size_t i = 0; i < node->output_count; i++)
            feeds_layer |= r->trails[node->outputs[i]->id].feeds_layer;
        for (size_t i = 0; feeds_layer && i < content_inputs(node); i++)
            if (node->inputs[i]) r->trails[node->inputs[i]->id].feeds_layer = true;
    }
}

static bool gives_positions(const tc_node *node, size_t output) {
    if (TC_NODE_IS_ANY(node, TC_ONNX_TopK, TC_ONNX_MaxPool)) return output == 1;
    return TC_NODE_IS_ANY(node, TC_ONNX_Range, TC_ONNX_ArgMax, TC_ONNX_ArgMin, TC_ONNX_NonZero,
                          TC_ONNX_NonMaxSuppression);
}

/* Inference does not pass it, though its shapes need not depend on data. */
static bool hides_shapes(const tc_node *node) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].graph) return true;
    return !node->op;
}

static tc_status note_changes(const tc_resizing *r, const tc_value *value) {
    tc_resize_step *step = r->step;
    const tc_tensor *was = tc_inferred(&r->before, value), *is = tc_inferred(&r->after, value);
    for (int axis = 0; was && axis < was->shape.rank; axis++) {
        if (!tc_axis_changes(r, value, axis)) continue;
        const tc_size_change change = {.rank = was->shape.rank,
                                       .axis = axis,
                                       .from = was->shape.dims[axis],
                                       .to = is->shape.dims[axis],
                                       .of_input = !value->producer};
        bool is_new = true;
        for (const tc_size_change *c = step->changes.items;
             is_new && c < step->changes.items + step->changes.count; c++)
            is_new = c->rank != change.rank || c->axis != axis || c->from != change.from ||
                     c->to != change.to;
        if (is_new) TC_PUSH(step->scratch, &step->changes, change);
    }
    return TERCEL_OK;
}

static tc_status extend_trails(const tc_resizing *r, const tc_node *node) {
    tc_trail from = {.opaque = hides_shapes(node)};
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_trail input = tc_trail_of(r, node->inputs[i]);
        from.affected |= input.affected;
        from.opaque |= input.opaque;
        from.positions |= input.positions && i < content_inputs(node) && !is_layer(node);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        tc_trail *trail = &r->trails[node->outputs[i]->id];
        trail->affected = from.affected;
        trail->opaque = from.opaque && !tc_inferred(&r->before, node->outputs[i]);
        trail->positions = from.positions || (from.affected && gives_positions(node, i));
        TC_TRY(note_changes(r, node->outputs[i]));
    }
    return TERCEL_OK;
}

/* ---- The walk -------------------------------------------------------------------------------- */

static tc_status walk(tc_resizing *r);

/* Tells `to` what `from` knows of a value that stands for the same tensor. */
static tc_status carry_over(const tc_resizing *from, const tc_value *source, tc_resizing *to,
                            const tc_value *target) {
    const bool feeds_layer = to->trails[target->id].feeds_layer;
    to->trails[target->id] = tc_trail_of(from, source);
    to->trails[target->id].feeds_layer = feeds_layer;
    TC_TRY(tc_inference_borrow(&to->before, target, &from->before, source));
    return tc_inference_borrow(&to->after, target, &from->after, source);
}

/* For a value whose content may be another. */
static tc_status carry_shape_over(const tc_resizing *from, const tc_value *source, tc_resizing *to,
                                  const tc_value *target) {
    TC_TRY(carry_over(from, source, to, target));
    to->trails[target->id].affected = true;
    tc_inference_forget_content(&to->before, target);
    tc_inference_forget_content(&to->after, target);
    return TERCEL_OK;
}

static tc_status start_trails(tc_resizing *r) {
    TC_NEW(r->trails, r->step->scratch, r->graph->value_count);
    mark_features(r);
    return TERCEL_OK;
}

/* The sizes that a subgraph declares for its ports are the old ones. */
static tc_status free_declared_sizes(const tc_resizing *r, tc_value *const *ports, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (tc_trail_of(r, ports[i]).affected) TC_TRY(tc_free_sizes(r->graph, ports[i]));
    return TERCEL_OK;
}

enum { FIRST_CARRIED = 2 };

/* A Loop's body is followed through its first trip. Its other inputs, and a Scan's, are unknown. */
static tc_status start_own_input(const tc_resizing *outer, const tc_node *owner, size_t index,
                                 tc_resizing *inner) {
    const tc_value *input = inner->graph->inputs.items[index];
    const bool is_carried = tc_node_is(owner, TC_ONNX_Loop) && index >= FIRST_CARRIED &&
                            index < owner->input_count - owner->capture_count;
    if (is_carried && tc_trail_of(outer, owner->inputs[index]).affected)
        return carry_shape_over(outer, owner->inputs[index], inner, input);
    inner->trails[input->id].affected = inner->trails[input->id].opaque = true;
    return TERCEL_OK;
}

static tc_status enter(const tc_resizing *outer, const tc_node *owner, tc_value *const *captured,
                       tc_resizing *inner) {
    const tc_graph *graph = inner->graph;
    const size_t own_count = graph->inputs.count - graph->capture_count;
    TC_TRY(tc_inference_start(&inner->before, inner->step->scratch, graph, TC_NO_INPUTS));
    TC_TRY(tc_inference_start(&inner->after, inner->step->scratch, graph, TC_NO_INPUTS));
    TC_TRY(start_trails(inner));
    for (size_t i = 0; i < graph->inputs.count; i++)
        TC_TRY(i < own_count
                   ? start_own_input(outer, owner, i, inner)
                   : carry_over(outer, captured[i - own_count], inner, graph->inputs.items[i]));
    TC_TRY(walk(inner));
    TC_TRY(free_declared_sizes(inner, graph->inputs.items, own_count));
    return free_declared_sizes(inner, graph->sink->inputs, graph->sink->input_count);
}

static bool have_one_shape(const tc_tensor *a, const tc_tensor *b) {
    return a && b && tc_shape_equal(&a->shape, &b->shape);
}

static bool are_alike(const tc_resizing *r, const tc_value *value, const tc_resizing *other,
                      const tc_value *others_value) {
    return have_one_shape(tc_inferred(&r->before, value),
                          tc_inferred(&other->before, others_value)) &&
           have_one_shape(tc_inferred(&r->after, value), tc_inferred(&other->after, others_value));
}

/* An If's results have known shapes where its branches agree. */
static tc_status join_branches(tc_resizing *r, const tc_node *node, const tc_resizing *branches) {
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_value *first = tc_node_input(branches[0].graph->sink, i);
        if (are_alike(&branches[0], first, &branches[1], tc_node_input(branches[1].graph->sink, i)))
            TC_TRY(carry_shape_over(&branches[0], first, r, node->outputs[i]));
    }
    return TERCEL_OK;
}

/* A Loop's results have known shapes where a trip leaves them as they were. */
static tc_status leave_loop(tc_resizing *r, const tc_node *node, const tc_resizing *body) {
    for (size_t i = 0;
         i < node->output_count && FIRST_CARRIED + i < node->input_count - node->capture_count;
         i++) {
        const tc_value *next = tc_node_input(body->graph->sink, 1 + i);
        if (are_alike(body, next, r, node->inputs[FIRST_CARRIED + i]))
            TC_TRY(carry_shape_over(body, next, r, node->outputs[i]));
    }
    return TERCEL_OK;
}

static tc_status walk_subgraphs(tc_resizing *r, const tc_node *node) {
    tc_value *const *captured = node->inputs + node->input_count - node->capture_count;
    tc_resizing branches[2];
    size_t count = 0;
    for (size_t i = 0; i < node->attribute_count; i++) {
        tc_graph *graph = node->attributes[i].graph;
        if (!graph) continue;
        tc_resizing *inner = &branches[count++ % 2];
        *inner = (tc_resizing){.step = r->step, .graph = graph, .is_subgraph = true};
        TC_TRY(tc_node_blame(node, enter(r, node, captured, inner)));
        captured += graph->capture_count;
    }
    if (tc_node_is(node, TC_ONNX_Loop) && count == 1) return leave_loop(r, node, branches);
    return tc_node_is(node, TC_ONNX_If) && count == 2 ? join_branches(r, node, branches)
                                                      : TERCEL_OK;
}

static tc_status check(tc_resizing *r, const tc_node *node) {
    return r->step->old_batch ? tc_check_batch(r, node) : tc_check_sizes(r, node);
}

static bool is_affected(const tc_resizing *r, const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (tc_trail_of(r, node->inputs[i]).affected) return true;
    return false;
}

static tc_status visit(tc_resizing *r, tc_node *node) {
    r->before.culprit = r->after.culprit = NULL;
    TC_TRY(tc_infer_node(&r->before, node));
    if (!is_affected(r, node)) return tc_infer_node(&r->after, node);
    TC_TRY(tc_node_blame(node, tc_repair_sizes(r, node)));
    TC_TRY(tc_infer_node(&r->after, node));
    if (r->after.culprit && !r->before.culprit) return refuse_clash(r, node);
    TC_TRY(extend_trails(r, node));
    TC_TRY(tc_note_flattenings(r, node));
    TC_TRY(tc_node_blame(node, check(r, node)));
    return walk_subgraphs(r, node);
}

static tc_status walk(tc_resizing *r) {
    TC_FOR_NODES (node, r->graph) TC_TRY(visit(r, r->current = node));
    return r->is_subgraph ? TERCEL_OK : check(r, r->current = r->graph->sink);
}

tc_status tc_walk_resizing(tc_resizing *r, const tc_shape *shapes) {
    tc_graph *graph = r->graph;
    TC_TRY(tc_inference_start(&r->before, r->step->scratch, graph, TC_SMALL_STAND_INS));
    TC_TRY(tc_redeclare_inputs(graph, shapes));
    TC_TRY(tc_inference_start(&r->after, r->step->scratch, graph, TC_SMALL_STAND_INS));
    TC_TRY(start_trails(r));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tc_value *input = graph->inputs.items[i];
        r->trails[input->id].affected = shapes[i].rank >= 0;
        r->trails[input->id].rounds = 1;
        TC_TRY(note_changes(r, input));
    }
    return walk(r);
}

tc_status tc_resize_in_step(tc_edit *edit, tc_resize_step step, const tc_shape *shapes) {
    step.scratch = &edit->scratch;
    return tc_walk_resizing(&(tc_resizing){.step = &step, .graph = edit->document.graph}, shapes);
}
