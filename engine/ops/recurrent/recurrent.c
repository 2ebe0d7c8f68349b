/* RNN, GRU and LSTM: attributes and shape rule. */
#include "engine/ops/recurrent/recurrent.h"

#include "engine/graph/attributes.h"

#include <inttypes.h>
#include <math.h>

typedef struct cell_kind {
    tc_cell cell;
    int64_t gates;
    size_t activation_count;
    const char *activations[3];
} cell_kind;

/* Each activation that takes an alpha or a beta uses up the next one of that list. */
static tc_status parse_activations(tc_parse *p, const cell_kind *kind, tc_recurrent_params *rnn) {
    const tc_strings names = tc_attribute_strings(p, "activations");
    const tc_floats alphas = tc_attribute_floats(p, "activation_alpha");
    const tc_floats betas = tc_attribute_floats(p, "activation_beta");
    const size_t each = kind->activation_count, needed = each * (size_t)rnn->directions;
    TC_REQUIRE(names.count == 0 || names.count >= needed, "it names %zu activations, but needs %zu",
               names.count, needed);
    for (size_t i = 0, next_alpha = 0, next_beta = 0; i < needed; i++) {
        tc_named_activation *activation = &rnn->activations[i / each][i % each];
        TC_TRY(tc_find_activation(p->graph->settings,
                                  names.count ? names.items[i].data : kind->activations[i % each],
                                  activation));
        if (activation->has_alpha && next_alpha < alphas.count)
            activation->alpha = alphas.items[next_alpha++];
        if (activation->has_beta && next_beta < betas.count)
            activation->beta = betas.items[next_beta++];
    }
    return TERCEL_OK;
}

static tc_status parse_recurrent(tc_parse *p, void *params) {
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    const cell_kind *kind = p->node->op->variant;
    const int direction =
        tc_attribute_choice(p, "direction", TC_CHOICES("forward", "reverse", "bidirectional"));
    tc_recurrent_params *rnn = params;
    *rnn = (tc_recurrent_params){
        .cell = kind->cell,
        .gates = kind->gates,
        .directions = direction == BIDIRECTIONAL ? 2 : 1,
        .hidden = tc_attribute_int(p, "hidden_size", 0),
        .reverse = direction != FORWARD,
        .batch_first = tc_attribute_flag(p, "layout", false),
        .linear_before_reset =
            kind->cell == TC_CELL_GRU && tc_attribute_int(p, "linear_before_reset", 0) != 0,
        .coupled_gates = kind->cell == TC_CELL_LSTM && tc_attribute_flag(p, "input_forget", false),
        .clip = tc_attribute_float(p, "clip", INFINITY),
    };
    if (p->opset < 7) TC_IGNORE_ATTRIBUTES(p, "output_sequence"); /* whether Y may be left off */
    TC_REQUIRE(rnn->clip > 0, "clip must be positive, but is %g", rnn->clip);
    return parse_activations(p, kind, rnn);
}

static tc_status infer_recurrent(const tc_call *call) {
    static const char *const names[TC_RNN_INPUTS] = {
        "X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"};
    const tc_recurrent_params *rnn = call->params;
    const tc_tensor *x = call->inputs[TC_RNN_X], *r = call->inputs[TC_RNN_R];
    TC_TRY(tc_expect_type(x, "X", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "X", 3, 3));
    const tc_recurrent_sizes s = tc_measure_recurrent(rnn, x, r);
    TC_REQUIRE(rnn->hidden == 0 || rnn->hidden == s.hidden,
               "hidden_size is %" PRId64 ", but R is %s", rnn->hidden, TC_TENSOR_TEXT(r));
    const int64_t directions = rnn->directions, width = rnn->gates * s.hidden;
    const tc_shape state = rnn->batch_first ? TC_SHAPE(s.batch, directions, s.hidden)
                                            : TC_SHAPE(directions, s.batch, s.hidden);
    const tc_shape shapes[TC_RNN_INPUTS] = {
        [TC_RNN_W] = TC_SHAPE(directions, width, s.input),
        [TC_RNN_R] = TC_SHAPE(directions, width, s.hidden),
        [TC_RNN_B] = TC_SHAPE(directions, 2 * width),
        [TC_RNN_LENGTHS] = TC_SHAPE(s.batch),
        [TC_RNN_H] = state,
        [TC_RNN_C] = state,
        [TC_RNN_PEEPHOLES] = TC_SHAPE(directions, 3 * s.hidden),
    };
    for (size_t i = TC_RNN_W; i < TC_RNN_INPUTS; i++) {
        const tc_tensor *input = tc_input(call, i);
        TC_TRY(i == TC_RNN_LENGTHS ? tc_expect_type(input, names[i], TC_INTEGERS)
                                   : tc_expect_same_type(input, names[i], x->type));
        TC_TRY(tc_expect_shape(input, names[i], shapes[i]));
    }
    tc_set_output(call, TC_RNN_Y, x->type,
                  rnn->batch_first ? TC_SHAPE(s.batch, s.steps, directions, s.hidden)
                                   : TC_SHAPE(s.steps, directions, s.batch, s.hidden));
    tc_set_output(call, TC_RNN_LAST_H, x->type, state);
    tc_set_output(call, TC_RNN_LAST_C, x->type, state);
    return TERCEL_OK;
}

static double recurrent_flops(const tc_call *call) {
    const double weights =
        (double)(tc_count(call->inputs[TC_RNN_W]) + tc_count(call->inputs[TC_RNN_R]));
    return 2 * weights * (double)tc_shape_span(&call->inputs[TC_RNN_X]->shape, 0, 2);
}

#define RECURRENT(name, input_count, output_count, ...)                                            \
    TC_OPERATOR(ONNX, name, .since = 1, .inputs = {3, input_count}, .outputs = {1, output_count},  \
                .params_size = sizeof(tc_recurrent_params),                                        \
                .variant = &(const cell_kind){__VA_ARGS__}, .parse = parse_recurrent,              \
                .infer = infer_recurrent, .run = tc_run_recurrent, .expand = tc_unroll_recurrent,  \
                .flops = recurrent_flops)

RECURRENT(RNN, 6, 2, TC_CELL_RNN, 1, 1, {"Tanh"});
RECURRENT(GRU, 6, 2, TC_CELL_GRU, 3, 2, {"Sigmoid", "Tanh"});
RECURRENT(LSTM, 8, 3, TC_CELL_LSTM, 4, 3, {"Sigmoid", "Tanh", "Tanh"});
