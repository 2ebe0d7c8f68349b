/* If. A condition that the shapes decide leaves only one branch. One that a count decides is mostly
 * a guard, `if (boxes is empty) nothing else ...`: the other branch is then always computed, and
 * its results are given no rows when it is not taken. */
#include "engine/bounds/rules.h"

typedef struct branch {
    const tc_graph *graph;
    tc_bounded *const *captured;
} branch;

static branch find_branch(const tc_carry *c, bool then) {
    const tc_node *node = c->source;
    const tc_attribute *branch_of = tc_node_attribute(node, then ? "then_branch" : "else_branch");
    size_t first = node->input_count - node->capture_count;
    for (const tc_attribute *a = node->attributes; a < branch_of; a++)
        if (a->graph) first += a->graph->capture_count;
    return (branch){branch_of->graph, c->inputs + first};
}

static bool gives_nothing(branch b) {
    const tc_node *sink = b.graph->sink;
    for (size_t i = 0; i < sink->input_count; i++)
        if (!sink->inputs[i]->constant || tc_count(&sink->inputs[i]->tensor) > 0) return false;
    return true;
}

/* The two must agree in all but one axis, which is empty in `nothing`. */
static tc_status empty_unless(tc_carry *c, tc_size *taken, tc_bounded *y,
                              const tc_tensor *nothing) {
    tc_extents shape = tc_extents_of(c->sizes, y);
    bool agree = nothing->type == y->value->tensor.type && nothing->shape.rank == shape.rank;
    for (int axis = 0; agree && axis < shape.rank; axis++) {
        tc_size **size = &shape.of[axis];
        if (nothing->shape.dims[axis] == 0)
            *size = tc_size_minimum(c->sizes, *size, tc_size_scale(c->sizes, taken, (*size)->most));
        else
            agree = tc_size_is(*size, nothing->shape.dims[axis]);
    }
    y->elements = NULL;
    return agree ? tc_set_extents(c->bounds, y, &shape)
                 : TC_DECLINE("its branches give different shapes");
}

static tc_status copy_branch(tc_carry *c, branch b) {
    return c->bounds->copy_branch(c->bounds, b.graph, b.captured, c->outputs,
                                  c->source->output_count);
}

static tc_status copy_guarded(tc_carry *c, branch b, tc_size *taken) {
    tc_size *outer = c->bounds->guard;
    c->bounds->guard = outer ? tc_size_minimum(c->sizes, outer, taken) : taken;
    const tc_status status = copy_branch(c, b);
    c->bounds->guard = outer;
    return status;
}

tc_status tc_carry_if(tc_carry *c) {
    tc_extents condition;
    TC_TRY(tc_read_sizes(c->sizes, c->inputs[0], &condition));
    if (condition.rank != 1 || c->operands[0]->tensor.type != TERCEL_BOOL)
        return TC_DECLINE("its condition is not one bool");
    tc_size *holds = condition.of[0];
    if (tc_is_fixed(holds)) return copy_branch(c, find_branch(c, holds->offset != 0));
    const bool works_if = !gives_nothing(find_branch(c, true));
    const branch idle = find_branch(c, !works_if);
    if (!gives_nothing(idle)) return TC_DECLINE("both of its branches give results");
    tc_size *taken =
        works_if ? holds : tc_size_subtract(c->sizes, tc_size_fixed(c->sizes, 1), holds);
    TC_TRY(copy_guarded(c, find_branch(c, works_if), taken));
    for (size_t i = 0; i < c->source->output_count; i++)
        TC_TRY(empty_unless(c, taken, &c->outputs[i], &idle.graph->sink->inputs[i]->tensor));
    return TERCEL_OK;
}
