/* RNN, GRU and LSTM for the tuned backends: one matrix product for the inputs of all steps, then
 * for each step a product with the state and elementwise work, which later passes fuse. */
#include "engine/ops/recurrent/recurrent.h"

#include "engine/ops/math/formula.h"

#include <math.h>

/* A step takes some twenty nodes. Past this many, planning would cost more than it saves. */
enum { MOST_STEPS = 4096 };

/* One direction. States are [batch, hidden], and gates [batch, gates * hidden]. */
typedef struct unrolling {
    tc_builder *b;
    const tc_site *site;
    const tc_recurrent_params *rnn;
    tc_recurrent_sizes sizes;
    int64_t direction;
    tc_value *r;           /* all gates, except a GRU's candidate that follows the reset */
    tc_value *candidate_r; /* that one */
    tc_value *r_bias;      /* where it cannot join the bias of W */
    tc_value *peepholes;
    tc_value *lengths; /* int64 [batch, 1] */
    tc_value *h, *c;
} unrolling;

static tc_value *multiply(const unrolling *u, tc_value *x, tc_value *y) {
    return tc_emit_binary(u->b, TC_MULTIPLY, x, y);
}

static tc_value *add(const unrolling *u, tc_value *x, tc_value *y) {
    return tc_emit_binary(u->b, TC_ADD, x, y);
}

/* from + share * (to - from) */
static tc_value *blend(const unrolling *u, tc_value *from, tc_value *to, tc_value *share) {
    return add(u, from, multiply(u, share, tc_emit_binary(u->b, TC_SUBTRACT, to, from)));
}

static tc_value *project(const unrolling *u, tc_value *x, tc_value *weights, tc_value *bias) {
    return TC_OP_WITH(u->b, TC_ONNX_Gemm, TC_ATTRIBUTES(TC_INT("transB", 1)), x, weights, bias);
}

static tc_value *gate_of(const unrolling *u, tc_value *gates, int gate) {
    return tc_emit_slice(u->b, gates, 1, gate * u->sizes.hidden, u->sizes.hidden);
}

/* `function` is 0 for f and 1 for g. */
static tc_value *activate(const unrolling *u, int function, tc_value *x) {
    if (isfinite(u->rnn->clip)) x = tc_emit_clamp(u->b, x, -u->rnn->clip, u->rnn->clip);
    return tc_emit_activation(u->b, &u->rnn->activations[u->direction][function], x);
}

static void step_gru(unrolling *u, tc_value *from_x) {
    tc_value *from_h = project(u, u->h, u->r, u->r_bias);
    tc_value *update = activate(
        u, 0, add(u, gate_of(u, from_x, TC_GRU_UPDATE), gate_of(u, from_h, TC_GRU_UPDATE)));
    tc_value *reset =
        activate(u, 0, add(u, gate_of(u, from_x, TC_GRU_RESET), gate_of(u, from_h, TC_GRU_RESET)));
    tc_value *recalled = u->candidate_r ? project(u, multiply(u, reset, u->h), u->candidate_r, NULL)
                                        : multiply(u, reset, gate_of(u, from_h, TC_GRU_CANDIDATE));
    tc_value *candidate = activate(u, 1, add(u, recalled, gate_of(u, from_x, TC_GRU_CANDIDATE)));
    u->h = blend(u, candidate, u->h, update);
}

static tc_value *lstm_gate(const unrolling *u, tc_value *gates, int gate) {
    tc_value *sum = gate_of(u, gates, gate);
    if (u->peepholes) sum = add(u, sum, multiply(u, gate_of(u, u->peepholes, gate), u->c));
    return activate(u, 0, sum);
}

static void step_lstm(unrolling *u, tc_value *gates) {
    tc_value *input = lstm_gate(u, gates, TC_LSTM_INPUT);
    tc_value *candidate = activate(u, 1, gate_of(u, gates, TC_LSTM_CANDIDATE));
    if (u->rnn->coupled_gates) {
        u->c = blend(u, u->c, candidate, input);
    } else {
        tc_value *kept = multiply(u, lstm_gate(u, gates, TC_LSTM_FORGET), u->c);
        u->c = add(u, kept, multiply(u, input, candidate));
    }
    tc_value *shown = tc_emit_activation(u->b, &u->rnn->activations[u->direction][2], u->c);
    u->h = multiply(u, lstm_gate(u, gates, TC_LSTM_OUTPUT), shown);
}

/* Returns the step's part of Y. */
static tc_value *step(unrolling *u, tc_value *all_from_x, int64_t t) {
    tc_builder *b = u->b;
    tc_value *from_x = tc_emit_slice(b, all_from_x, 0, t * u->sizes.batch, u->sizes.batch);
    tc_value *old_h = u->h, *old_c = u->c;
    switch (u->rnn->cell) {
    case TC_CELL_GRU: step_gru(u, from_x); break;
    case TC_CELL_LSTM: step_lstm(u, add(u, project(u, u->h, u->r, NULL), from_x)); break;
    default: u->h = activate(u, 0, add(u, project(u, u->h, u->r, NULL), from_x));
    }
    if (!u->lengths) return u->h;
    /* A sample that has ended, or going backwards has not begun, keeps its state. */
    tc_value *is_active = tc_emit_with_number(b, TC_ONNX_Greater, u->lengths, (double)t);
    tc_value *y = TC_OP(b, TC_ONNX_Where, is_active, u->h, tc_emit_scalar(b, TERCEL_FLOAT32, 0));
    u->h = TC_OP(b, TC_ONNX_Where, is_active, u->h, old_h);
    if (u->c) u->c = TC_OP(b, TC_ONNX_Where, is_active, u->c, old_c);
    return y;
}

/* This direction's part of an input, under a shape of its own; NULL if the input is absent. */
static tc_value *part_of(const unrolling *u, size_t input, int axis, tc_shape shape) {
    tc_value *whole = tc_site_input(u->site, input);
    return whole ? tc_emit_reshape(u->b, tc_emit_slice(u->b, whole, axis, u->direction, 1), shape)
                 : NULL;
}

/* A sample without steps starts, and so ends, at zero. */
static tc_value *initial_state(const unrolling *u, size_t input) {
    const tc_shape shape = TC_SHAPE(u->sizes.batch, u->sizes.hidden);
    tc_value *state = part_of(u, input, u->rnn->batch_first, shape);
    if (!state) return tc_emit_constant(u->b, TERCEL_FLOAT32, shape, NULL);
    if (!u->lengths) return state;
    tc_value *has_steps = tc_emit_with_number(u->b, TC_ONNX_Greater, u->lengths, 0);
    return TC_OP(u->b, TC_ONNX_Where, has_steps, state, tc_emit_scalar(u->b, TERCEL_FLOAT32, 0));
}

/* Sets up the weights and states, and returns what `x`, [steps * batch, input], gives the gates. */
static tc_value *begin(unrolling *u, tc_value *x) {
    const int64_t hidden = u->sizes.hidden, width = u->rnn->gates * hidden;
    const bool is_gru = u->rnn->cell == TC_CELL_GRU;
    tc_value *lengths = tc_site_input(u->site, TC_RNN_LENGTHS);
    if (lengths)
        u->lengths = tc_emit_reshape(u->b, tc_emit_cast(u->b, lengths, TERCEL_INT64),
                                     TC_SHAPE(u->sizes.batch, 1));
    u->h = initial_state(u, TC_RNN_H);
    if (u->rnn->cell == TC_CELL_LSTM) u->c = initial_state(u, TC_RNN_C);
    u->peepholes = part_of(u, TC_RNN_PEEPHOLES, 0, TC_SHAPE(1, 3 * hidden));
    u->r = part_of(u, TC_RNN_R, 0, TC_SHAPE(width, hidden));
    if (is_gru && !u->rnn->linear_before_reset) {
        u->candidate_r = tc_emit_slice(u->b, u->r, 0, TC_GRU_CANDIDATE * hidden, hidden);
        u->r = tc_emit_slice(u->b, u->r, 0, 0, TC_GRU_CANDIDATE * hidden);
    }
    tc_value *bias = part_of(u, TC_RNN_B, 0, TC_SHAPE(2 * width));
    if (bias) {
        tc_value *r_bias = tc_emit_slice(u->b, bias, 0, width, width);
        bias = tc_emit_slice(u->b, bias, 0, 0, width);
        if (is_gru && u->rnn->linear_before_reset)
            u->r_bias = r_bias;
        else
            bias = add(u, bias, r_bias);
    }
    return project(u, x, part_of(u, TC_RNN_W, 0, TC_SHAPE(width, u->sizes.input)), bias);
}

/* Joins states along their first axis, which `shape` then splits; [..., batch, hidden]. */
static tc_value *stack(tc_builder *b, tc_value *const *states, int64_t count, tc_shape shape) {
    return tc_emit_reshape(
        b, tc_emit(b, TC_ONNX_Concat, &(tc_axis_params){0}, states, (size_t)count), shape);
}

tc_status tc_unroll_recurrent(tc_builder *b, const tc_site *site) {
    static const int swap_first_two[] = {1, 0, 2}, batch_to_front[] = {2, 0, 1, 3};
    const tc_recurrent_params *rnn = site->params;
    tc_value *x = site->inputs[TC_RNN_X], *r = site->inputs[TC_RNN_R], **ys, *last[2][2] = {{NULL}};
    const tc_recurrent_sizes s = tc_measure_recurrent(rnn, &x->tensor, &r->tensor);
    if (!tc_is_tunable(x) || !tc_is_tunable(r) || s.steps > MOST_STEPS) return TERCEL_OK;
    if (rnn->batch_first) x = tc_emit_transpose(b, x, swap_first_two);
    x = tc_emit_reshape(b, x, TC_SHAPE(s.steps * s.batch, s.input));
    const int64_t directions = rnn->directions;
    TC_NEW(ys, b->graph->pool, s.steps * directions);
    for (int64_t d = 0; d < directions; d++) {
        unrolling u = {.b = b, .site = site, .rnn = rnn, .sizes = s, .direction = d};
        tc_value *from_x = begin(&u, x);
        for (int64_t i = 0; i < s.steps; i++) {
            const int64_t t = tc_runs_backwards(rnn, d) ? s.steps - 1 - i : i;
            ys[t * directions + d] = step(&u, from_x, t);
        }
        last[0][d] = u.h;
        last[1][d] = u.c;
    }
    tc_value *y =
        stack(b, ys, s.steps * directions, TC_SHAPE(s.steps, directions, s.batch, s.hidden));
    site->outputs[TC_RNN_Y] = rnn->batch_first ? tc_emit_transpose(b, y, batch_to_front) : y;
    for (size_t i = TC_RNN_LAST_H; i < site->output_count; i++) {
        tc_value *state =
            stack(b, last[i - TC_RNN_LAST_H], directions, TC_SHAPE(directions, s.batch, s.hidden));
        site->outputs[i] = rnn->batch_first ? tc_emit_transpose(b, state, swap_first_two) : state;
    }
    return TERCEL_OK;
}
