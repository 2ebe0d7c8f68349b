/* Each operator says which elements of its inputs make one element of its output. */
#include "engine/passes/fusions/formulas/translate.h"

#include "engine/graph/primitives/bounded.h"
#include "engine/ops/math/reduce.h"
#include "engine/ops/math/scalar_code.h"
#include "engine/ops/tensor/selected.h"
#include "engine/passes/fusions/formulas/translatable.h"
#include "engine/passes/match.h"

enum { DEEPEST_NESTING = 48 };

typedef tc_formula_instruction instruction;

static tc_register element(tc_translation *t, tc_value *value, const tc_place *place);

static const tc_shape *shape_of(const tc_node *node) {
    return &node->outputs[0]->tensor.shape;
}

static bool is_real(const tc_value *value) {
    return tc_type_is(value->tensor.type, TC_FLOATS);
}

static tc_register on_integers(tc_translation *t, tc_scalar_code code, tc_register a,
                               tc_register b) {
    return tc_write_value(&t->program,
                          (instruction){TC_DO_SCALAR, code, TERCEL_INT64, .a = a, .b = b});
}

/* ---- Branches -------------------------------------------------------------------------------- */

/* What is known where a branch or a loop begins, and so also after it. */
typedef struct scope {
    int instructions, elements;
} scope;

static scope enter(const tc_translation *t) {
    return (scope){t->program.known_count, t->known_count};
}

static void leave(tc_translation *t, scope outside) {
    t->program.known_count = outside.instructions;
    t->known_count = outside.elements;
}

static void assign(tc_translation *t, tc_register variable, tc_register value) {
    tc_write_effect(&t->program, (instruction){TC_DO_MOVE, .target = variable, .a = value});
}

/* The first case whose conditions all hold gives the result, and no other is evaluated. */
typedef struct choice {
    scope outside;
    tc_register result;
    int misses[TC_MAX_RANK], miss_count; /* the jumps from this case's conditions to the next */
    int exits[TC_TRANSLATED_PARTS], exit_count; /* those from earlier cases to the end */
} choice;

static bool has_conditions(const choice *c) {
    return c->miss_count > 0;
}

/* Adds to the current case that `a` is in [start, start + size). */
static void require(tc_translation *t, choice *c, tc_register a, int64_t start, int64_t size) {
    if (!has_conditions(c)) c->outside = enter(t);
    c->misses[c->miss_count++] = tc_write_jump(&t->program, a, start, size);
}

static void end_case(tc_translation *t, choice *c, tc_register value) {
    if (c->exit_count == 0) c->result = tc_new_variable(&t->program);
    assign(t, c->result, value);
    c->exits[c->exit_count++] = tc_write_jump(&t->program, TC_REGISTER_ZERO, 0, 0);
    while (has_conditions(c)) tc_land_jump(&t->program, c->misses[--c->miss_count]);
    leave(t, c->outside);
}

/* Ends the last case, which has no conditions. `outside` is from before the first case's. */
static tc_register end_choice(tc_translation *t, const choice *c, scope outside,
                              tc_register value) {
    if (c->exit_count == 0) return value;
    assign(t, c->result, value);
    for (int i = 0; i < c->exit_count; i++) tc_land_jump(&t->program, c->exits[i]);
    leave(t, outside);
    return c->result;
}

typedef enum overlap { NEVER, SOMETIMES, ALWAYS } overlap;

static overlap overlap_of(const tc_place *coordinate, int64_t start, int64_t size) {
    int64_t least, most;
    tc_place_bounds(coordinate, &least, &most);
    if (most < start || least >= start + size) return NEVER;
    return least >= start && most < start + size ? ALWAYS : SOMETIMES;
}

/* ---- Movement -------------------------------------------------------------------------------- */

static tc_register strided_element(tc_translation *t, tc_value *value, const tc_place *place,
                                   const tc_shape *shape, const int64_t *strides, int64_t offset) {
    tc_place source = tc_restride(&t->program, place, *shape, strides);
    tc_add_place(&t->program, &source, NULL, 0, offset);
    return element(t, value, &source);
}

static tc_register broadcast_element(tc_translation *t, tc_value *value, const tc_place *place,
                                     const tc_shape *shape) {
    int64_t strides[TC_MAX_RANK] = {0};
    tc_broadcast_strides(&value->tensor, shape, strides);
    return strided_element(t, value, place, shape, strides, 0);
}

/* Of a value that lies inside the node's output, from the coordinates `begin` on. */
static tc_register inset_element(tc_translation *t, const tc_node *node, const tc_place *place,
                                 tc_value *value, const int64_t *begin) {
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(&value->tensor.shape, strides);
    return strided_element(t, value, place, shape_of(node), strides,
                           -tc_index_offset(shape_of(node)->rank, begin, strides));
}

static tc_register translate_copy(tc_translation *t, const tc_node *node, const tc_place *place) {
    int64_t strides[TC_MAX_RANK] = {0};
    const int64_t offset = tc_copy_strides(node->params, &node->inputs[0]->tensor, strides);
    return strided_element(t, node->inputs[0], place, shape_of(node), strides, offset);
}

static tc_register translate_concat(tc_translation *t, const tc_node *node, const tc_place *place) {
    const int axis = tc_concat_axis(node);
    const tc_place along = tc_coordinate(&t->program, place, shape_of(node), axis);
    const scope outside = enter(t);
    choice c = {0};
    int64_t begin[TC_MAX_RANK] = {0}, size = 0;
    for (size_t i = 0; i < node->input_count; i++, begin[axis] += size) {
        tc_value *part = node->inputs[i];
        size = tc_count(&part->tensor) ? part->tensor.shape.dims[axis] : 0;
        if (size == 0 || overlap_of(&along, begin[axis], size) == NEVER) continue;
        const int64_t end = begin[axis] + size, after = shape_of(node)->dims[axis] - end;
        if (after == 0 || overlap_of(&along, end, after) == NEVER)
            return end_choice(t, &c, outside, inset_element(t, node, place, part, begin));
        require(t, &c, tc_write_place(&t->program, &along), begin[axis], size);
        end_case(t, &c, inset_element(t, node, place, part, begin));
    }
    return TC_REGISTER_ZERO; /* in a branch that no element takes */
}

/* Of a value that is one element, or a vector along the last axis. NULL gives zero. */
static tc_register repeated_element(tc_translation *t, const tc_node *node, const tc_place *place,
                                    tc_value *value) {
    if (!value) return TC_REGISTER_ZERO;
    const int64_t length = tc_count(&value->tensor), total = tc_shape_count(shape_of(node));
    return strided_element(t, value, place, &TC_SHAPE(total / length, length),
                           (const int64_t[]){0, 1}, 0);
}

static tc_register translate_pad(tc_translation *t, const tc_node *node, const tc_place *place) {
    const tc_pad_params *pad = node->params;
    const tc_shape *x = &node->inputs[0]->tensor.shape;
    const scope outside = enter(t);
    choice c = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (pad->begin[axis] == 0 && pad->end[axis] == 0) continue;
        const tc_place along = tc_coordinate(&t->program, place, shape_of(node), axis);
        if (overlap_of(&along, pad->begin[axis], x->dims[axis]) != ALWAYS)
            require(t, &c, tc_write_place(&t->program, &along), pad->begin[axis], x->dims[axis]);
    }
    const tc_register inside = inset_element(t, node, place, node->inputs[0], pad->begin);
    if (!has_conditions(&c)) return inside;
    end_case(t, &c, inside);
    return end_choice(t, &c, outside, repeated_element(t, node, place, tc_node_input(node, 1)));
}

/* ---- Indices --------------------------------------------------------------------------------- */

static tc_register check(tc_translation *t, tc_register index, tc_register size, bool is_length) {
    return tc_write_value(&t->program,
                          (instruction){TC_DO_CHECK, is_length, .a = index, .b = size});
}

static tc_register translate_gather(tc_translation *t, const tc_node *node, const tc_place *place) {
    const tc_indexing selected = tc_selected_by(node);
    tc_place source = tc_restride(&t->program, place, selected.shape, selected.data_strides);
    for (int k = 0; k < selected.depth; k++) {
        const tc_register index =
            strided_element(t, node->inputs[1], place, &selected.shape, selected.index_strides, k);
        const tc_register size = tc_write_integer(&t->program, selected.sizes[k]);
        const tc_place position = tc_place_in(check(t, index, size, false), selected.sizes[k]);
        tc_add_place(&t->program, &source, &position, selected.steps[k], 0);
    }
    return element(t, node->inputs[0], &source);
}

static tc_register live_element(tc_translation *t, const tc_node *node, const tc_place *place) {
    const tc_register x = element(t, node->inputs[TC_BOUND_X], place);
    if (tc_node_is(node, TC_PRIM_Bound)) return x;
    return check(t, x, repeated_element(t, node, place, node->inputs[TC_BOUND_SIZE]),
                 ((const tc_bound_params *)node->params)->is_length);
}

static tc_register translate_bounded(tc_translation *t, const tc_node *node,
                                     const tc_place *place) {
    const tc_bound_params *bound = node->params;
    tc_value *count = tc_node_input(node, TC_BOUND_COUNT),
             *fill = tc_node_input(node, TC_BOUND_FILL);
    if (!count || !fill) return live_element(t, node, place);
    tc_register live = element(t, count, &(tc_place){0});
    if (bound->factor != 1)
        live =
            on_integers(t, TC_SCALAR_MULTIPLY, live, tc_write_integer(&t->program, bound->factor));
    const tc_place along = tc_coordinate(&t->program, place, shape_of(node), bound->axis);
    choice c = {0};
    require(t, &c, on_integers(t, TC_SCALAR_LESS, tc_write_place(&t->program, &along), live), 1, 1);
    end_case(t, &c, live_element(t, node, place));
    return end_choice(t, &c, c.outside, repeated_element(t, node, place, fill));
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

static tc_register extreme(tc_translation *t, bool is_real_number, bool highest) {
    if (is_real_number) return tc_write_real(&t->program, highest ? HUGE_VAL : -HUGE_VAL);
    return tc_write_integer(&t->program, highest ? INT64_MAX : INT64_MIN);
}

/* A Clip that lacks a bound gets one that no number passes. */
static tc_register translate_scalar(tc_translation *t, const tc_node *node, const tc_place *place) {
    tc_scalar_code code;
    tc_find_scalar_code(node, &code);
    tc_register operands[TC_SCALAR_OPERANDS] = {0};
    uint8_t reals = 0;
    for (size_t i = 0; i < (code == TC_SCALAR_CLIP ? TC_SCALAR_OPERANDS : node->input_count); i++) {
        tc_value *input = tc_node_input(node, i);
        operands[i] = input ? broadcast_element(t, input, place, shape_of(node))
                            : extreme(t, is_real(node->outputs[0]), i == 2);
        if (is_real(input ? input : node->outputs[0])) reals |= TC_BIT(i);
    }
    return tc_write_value(&t->program,
                          (instruction){TC_DO_SCALAR, code, node->outputs[0]->tensor.type, reals,
                                        .a = operands[0], .b = operands[1], .c = operands[2]});
}

static tc_register translate_elementwise(tc_translation *t, const tc_node *node,
                                         const tc_place *place) {
    const tc_program *program = node->params;
    tc_register registers[TC_PROGRAM_INPUTS + TC_PROGRAM_LENGTH] = {0};
    unsigned reals = ~0U;
    for (size_t i = 0; i < node->input_count; i++) {
        registers[i] = broadcast_element(t, node->inputs[i], place, shape_of(node));
        if (!is_real(node->inputs[i])) reals &= ~TC_BIT(i);
    }
    for (int i = 0; i < program->length; i++) {
        const tc_instruction *step = &program->code[i];
        const int b = tc_opcode_is_binary(step->code) ? step->b : step->a;
        registers[TC_PROGRAM_INPUTS + i] = tc_write_value(
            &t->program,
            (instruction){TC_DO_OPCODE, step->code,
                          .type = i + 1 < program->length ? TERCEL_FLOAT32 : program->output_type,
                          .reals = (reals >> step->a & 1) | (reals >> b & 1) << 1,
                          .a = registers[step->a], .b = registers[b],
                          .coefficients = {step->alpha, step->beta}});
    }
    return registers[TC_PROGRAM_INPUTS + program->length - 1];
}

/* Term number `counter` of the output's element at `place`. */
static tc_register term_of(tc_translation *t, const tc_node *node, const tc_place *place,
                           const tc_place *counter) {
    const tc_reduced_shapes shapes = tc_reduced_shapes_of(node);
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(&node->inputs[0]->tensor.shape, strides);
    tc_place source = tc_restride(&t->program, counter, shapes.folded, strides);
    const tc_place first = tc_restride(&t->program, place, shapes.kept, strides);
    tc_add_place(&t->program, &source, &first, 1, 0);
    return element(t, node->inputs[0], &source);
}

static tc_register fold_in_turn(tc_translation *t, const tc_node *node, const tc_place *place,
                                tc_scalar_code code, int64_t length) {
    tc_register total = term_of(t, node, place, &(tc_place){0});
    for (int32_t k = 1; k < length; k++)
        total = on_integers(t, code, total, term_of(t, node, place, &(tc_place){.offset = k}));
    return total;
}

/* Each member of a team folds its share of the terms in a loop. */
static tc_register fold_as_team(tc_translation *t, const tc_node *node, const tc_place *place,
                                tc_scalar_code code, int64_t length) {
    tc_program_draft *p = &t->program;
    p->failed |= t->is_in_loop; /* its members would be at different elements */
    t->has_teams = t->is_in_loop = true;
    const tc_register total = tc_new_variable(p), counter = tc_new_variable(p);
    const bool picks = code == TC_SCALAR_MINIMUM || code == TC_SCALAR_MAXIMUM;
    assign(t, total,
           picks ? extreme(t, false, code == TC_SCALAR_MINIMUM)
                 : tc_write_integer(p, code == TC_SCALAR_MULTIPLY));
    assign(t, counter, TC_REGISTER_MEMBER);
    const scope outside = enter(t);
    const int head = tc_write_jump(p, counter, 0, length);
    const tc_place number = tc_place_in(counter, length);
    const tc_register term = term_of(t, node, place, &number);
    tc_write_effect(
        p, (instruction){TC_DO_SCALAR, code, TERCEL_INT64, .target = total, .a = total, .b = term});
    tc_write_effect(p,
                    (instruction){TC_DO_INDEX, .target = counter, .b = counter,
                                  .index = {.divisor = 1, .size = 1, .offset = TC_FORMULA_TEAM}});
    tc_write_effect(p, (instruction){TC_DO_JUMP, .jump = {.to = (uint32_t)head}});
    tc_land_jump(p, head);
    leave(t, outside);
    t->is_in_loop = false;
    t->repeats += (p->length - head) * ((length - 1) / TC_FORMULA_TEAM);
    return tc_write_value(p, (instruction){TC_DO_JOIN, code, .a = total});
}

static tc_register translate_reduction(tc_translation *t, const tc_node *node,
                                       const tc_place *place) {
    enum { MOST_UNROLLED = 4 };
    const tc_tensor *y = &node->outputs[0]->tensor;
    const tc_scalar_code code = tc_fold_code(node->op->variant);
    const int64_t length = tc_count(&node->inputs[0]->tensor) / tc_count(y);
    const tc_register total = length <= MOST_UNROLLED ? fold_in_turn(t, node, place, code, length)
                                                      : fold_as_team(t, node, place, code, length);
    if (y->type == TERCEL_INT64) return total;
    return tc_write_value(&t->program,
                          (instruction){TC_DO_SCALAR, TC_SCALAR_CAST, y->type, .a = total});
}

/* ---- Any value ------------------------------------------------------------------------------- */

typedef tc_register translator(tc_translation *t, const tc_node *node, const tc_place *place);

static translator *translator_of(const tc_node *node) {
    switch (tc_op_of(node)) {
    case TC_PRIM_Copy: return translate_copy;
    case TC_ONNX_Concat: return translate_concat;
    case TC_PRIM_Pad: return translate_pad;
    case TC_ONNX_Gather:
    case TC_ONNX_GatherElements:
    case TC_ONNX_GatherND: return translate_gather;
    case TC_PRIM_Bound:
    case TC_PRIM_Position: return translate_bounded;
    case TC_PRIM_Elementwise: return translate_elementwise;
    case TC_ONNX_ReduceMax:
    case TC_ONNX_ReduceMin:
    case TC_ONNX_ReduceProd:
    case TC_ONNX_ReduceSum: return translate_reduction;
    default: return translate_scalar;
    }
}

static tc_register compute(tc_translation *t, const tc_node *node, const tc_place *place) {
    size_t i = 0;
    while (i < t->node_count && t->nodes[i] != node) i++;
    t->program.failed |= i == TC_COUNT(t->nodes) || t->nesting == DEEPEST_NESTING;
    if (t->program.failed) return TC_REGISTER_ZERO;
    if (i == t->node_count) t->nodes[t->node_count++] = node;
    t->nesting++;
    const tc_register result = translator_of(node)(t, node, place);
    t->nesting--;
    return result;
}

/* In a branch that no element takes, a place may lie outside its tensor. */
static tc_register constant_element(tc_translation *t, const tc_value *value, int64_t at) {
    if (at < 0 || at >= tc_count(&value->tensor)) return TC_REGISTER_ZERO;
    return is_real(value) ? tc_write_real(&t->program, tc_real_at(&value->tensor, at))
                          : tc_write_integer(&t->program, tc_integer_at(&value->tensor, at));
}

static tc_register load(tc_translation *t, tc_value *value, const tc_place *place) {
    if (value->constant && value->tensor.data && !value->weight && place->count == 0)
        return constant_element(t, value, place->offset);
    uint32_t operand = 0;
    while (operand < t->input_count && t->inputs[operand] != value) operand++;
    const tc_register result = tc_write_value(
        &t->program, (instruction){TC_DO_LOAD, .type = value->tensor.type,
                                   .a = tc_write_place(&t->program, place), .access = {operand}});
    if (operand == t->input_count && !t->program.failed) t->inputs[t->input_count++] = value;
    return result;
}

static tc_register element(tc_translation *t, tc_value *value, const tc_place *place) {
    value = tc_before_reshapes(value);
    if (!value->producer || tc_is_loaded(&t->roles[value->producer->id], t->stage))
        return load(t, value, place);
    for (const struct tc_translated_element *e = t->known; e < t->known + t->known_count; e++)
        if (e->value == value && tc_same_place(&e->place, place)) return e->result;
    const tc_register result = compute(t, value->producer, place);
    t->program.failed |= t->known_count == TC_TRANSLATED_ELEMENTS;
    if (!t->program.failed)
        t->known[t->known_count++] = (struct tc_translated_element){value, *place, result};
    return result;
}

bool tc_translate(tc_translation *t, const tc_node *node) {
    const tc_tensor *y = &node->outputs[0]->tensor;
    tc_begin_program(&t->program);
    t->input_count = t->node_count = 0;
    t->has_teams = false;
    t->repeats = t->known_count = 0;
    t->stage = t->roles[node->id].stage;
    const tc_place place = tc_place_in(TC_REGISTER_ELEMENT, tc_count(y));
    const tc_register result = compute(t, node, &place);
    tc_write_effect(&t->program, (instruction){TC_DO_STORE, .type = y->type,
                                               .a = TC_REGISTER_ELEMENT, .b = result});
    tc_allocate_registers(&t->program);
    return !t->program.failed;
}
