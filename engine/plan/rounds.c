/* Finds the layers that take their regions in rounds.
 *
 * The head of an R-CNN makes tensors of hundreds of megabytes, in which each region has a row to
 * itself. If a few rows go through all of its layers at a time, the tensors between those layers
 * need room for only so many. */
#include "engine/graph/primitives/primitives.h"
#include "engine/plan/planner.h"

/* Of the largest tensor: for one round, and for rounds to be worth passing the weights again. */
enum { ROUND_BYTES = 12 << 20, LEAST_BYTES = 2 * ROUND_BYTES };

typedef struct stretch {
    tc_step *first, *end;
    int64_t capacity;
} stretch;

static int64_t capacity_of(const tc_step *step) {
    return *step->live_dims.items[0];
}

static bool has_rows(const tc_value *value, int64_t capacity) {
    const tc_shape *shape = &value->tensor.shape;
    return !value->constant && shape->rank > 1 && shape->dims[0] == capacity;
}

static bool is_read_by_rows(const tc_node *node, size_t input) {
    return input == TC_IN_X || (input % TC_LINEAR_INPUTS == TC_IN_RESIDUAL && node->inputs[input]);
}

static bool can_take_rounds(const tc_step *step) {
    const tc_node *node = step->node;
    if (!step->live_count || step->kind != TC_STEP_KERNEL || node->output_count != 1 ||
        !TC_NODE_IS_ANY(node, TC_PRIM_Conv, TC_PRIM_ConvTranspose, TC_PRIM_ConvChain,
                        TC_PRIM_IntegerConv, TC_PRIM_Pool, TC_PRIM_Resize, TC_PRIM_Reduce))
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        if (is_read_by_rows(node, i) ? !has_rows(input, capacity_of(step))
                                     : input && !input->constant)
            return false;
    }
    return has_rows(node->outputs[0], capacity_of(step));
}

static bool continues(const stretch *s, const tc_step *step) {
    return can_take_rounds(step) && step->live_count == s->first->live_count &&
           step->node->live.factor == s->first->node->live.factor &&
           capacity_of(step) == s->capacity;
}

/* Whether only these steps ever see the step's result. */
static bool stays_inside(const tc_planner *p, const stretch *s, const tc_step *step) {
    const tc_value *value = step->node->outputs[0];
    size_t uses = 0;
    for (const tc_step *later = step + 1; later < s->end; later++)
        for (size_t i = 0; i < later->node->input_count; i++)
            uses += later->node->inputs[i] == value;
    return uses == value->use_count && !p->values[value->id].parent &&
           !p->values[value->id].external;
}

static size_t row_bytes(const tc_tensor *t) {
    return (size_t)(tc_shape_span(&t->shape, 1, t->shape.rank - 1) * tc_pitch(t)) *
           tc_type_size(t->type);
}

static tc_status add_whole(tc_planner *p, tc_rounds *rounds, tc_value *value) {
    if (p->values[value->id].round_bytes) return TERCEL_OK;
    for (size_t i = 0; i < rounds->whole.count; i++)
        if (rounds->whole.items[i].data == &value->tensor.data) return TERCEL_OK;
    TC_PUSH(&p->plan->pool, &rounds->whole,
            ((tc_whole_operand){&value->tensor.data, row_bytes(&value->tensor)}));
    return TERCEL_OK;
}

static tc_status add_rounds(tc_planner *p, const stretch *s, int64_t rows) {
    tc_rounds *rounds;
    TC_NEW(rounds, &p->plan->pool, 1);
    *rounds = (tc_rounds){.step_count = (size_t)(s->end - s->first), .most_rows = rows};
    s->first->rounds = rounds;
    for (const tc_step *step = s->first; step < s->end; step++) {
        const tc_node *node = step->node;
        tc_value *output = node->outputs[0];
        if (stays_inside(p, s, step))
            p->values[output->id].round_bytes = (size_t)rows * row_bytes(&output->tensor);
        TC_TRY(add_whole(p, rounds, output));
        for (size_t i = 0; i < node->input_count; i++)
            if (is_read_by_rows(node, i)) TC_TRY(add_whole(p, rounds, node->inputs[i]));
    }
    return TERCEL_OK;
}

static tc_status consider(tc_planner *p, const stretch *s) {
    size_t largest_row = 0;
    for (const tc_step *step = s->first; step < s->end; step++)
        if (stays_inside(p, s, step))
            largest_row = TC_MAX(largest_row, row_bytes(&step->node->outputs[0]->tensor));
    if (largest_row == 0 || largest_row * (size_t)s->capacity < LEAST_BYTES) return TERCEL_OK;
    return add_rounds(p, s, (int64_t)TC_MAX(ROUND_BYTES / largest_row, 1));
}

tc_status tc_find_rounds(tc_planner *p) {
    enum { MOST_STEPS = 64 }; /* which bounds the searches above */
    tc_step *steps = p->plan->steps.items;
    for (size_t i = 0, count = p->plan->steps.count; i < count;) {
        const size_t first = i++;
        if (!can_take_rounds(&steps[first])) continue;
        stretch s = {.first = &steps[first], .capacity = capacity_of(&steps[first])};
        while (i < TC_MIN(count, first + MOST_STEPS) && continues(&s, &steps[i])) i++;
        s.end = &steps[i];
        TC_TRY(consider(p, &s));
    }
    return TERCEL_OK;
}
