/* The reference kernel of RNN, GRU and LSTM: one sample in one direction at a time. A sample's
 * length counts as at least 0 and at most the whole sequence. As in ONNX Runtime, one of length 0
 * ends in a state of zeros. */
#include "engine/ops/recurrent/recurrent.h"

#include "engine/graph/primitives/primitives.h"

typedef struct pass {
    const tc_call *call;
    const tc_recurrent_params *rnn;
    tc_recurrent_sizes sizes;
    int64_t direction;
    double *x, *h, *c;
    double *from_x, *from_h; /* the two parts of every gate, each with its own bias */
    double *reset_h;
} pass;

/* Rows [first, end) of W or R, times `vector`, plus that matrix's half of B. */
static void project(const pass *p, size_t matrix, const double *vector, int64_t first, int64_t end,
                    double *result) {
    const tc_tensor *weights = p->call->inputs[matrix], *bias = tc_input(p->call, TC_RNN_B);
    const int64_t rows = weights->shape.dims[1], depth = weights->shape.dims[2];
    const int64_t bias_start = (2 * p->direction + (matrix == TC_RNN_R)) * rows;
    for (int64_t row = first; row < end; row++) {
        const int64_t start = (p->direction * rows + row) * depth;
        double sum = bias ? tc_real_at(bias, bias_start + row) : 0;
        for (int64_t k = 0; k < depth; k++) sum += tc_real_at(weights, start + k) * vector[k];
        result[row] = sum;
    }
}

/* `function` is 0 for f and 1 for g. */
static double activate(const pass *p, int function, double x) {
    x = tc_apply_opcode(TC_CLAMP, x, 0, -p->rnn->clip, p->rnn->clip);
    return tc_activate(&p->rnn->activations[p->direction][function], x);
}

static double gate_sum(const pass *p, int gate, int64_t unit) {
    const int64_t at = gate * p->sizes.hidden + unit;
    return p->from_x[at] + p->from_h[at];
}

static void step_gru(const pass *p) {
    const int64_t hidden = p->sizes.hidden, first = TC_GRU_CANDIDATE * hidden;
    for (int64_t j = 0; j < hidden; j++) {
        const double reset = activate(p, 0, gate_sum(p, TC_GRU_RESET, j));
        p->from_h[first + j] *= reset;
        p->reset_h[j] = reset * p->h[j];
    }
    if (!p->rnn->linear_before_reset)
        project(p, TC_RNN_R, p->reset_h, first, first + hidden, p->from_h);
    for (int64_t j = 0; j < hidden; j++) {
        const double update = activate(p, 0, gate_sum(p, TC_GRU_UPDATE, j));
        p->h[j] =
            (1 - update) * activate(p, 1, gate_sum(p, TC_GRU_CANDIDATE, j)) + update * p->h[j];
    }
}

static double lstm_gate(const pass *p, int gate, int64_t unit) {
    const tc_tensor *peepholes = tc_input(p->call, TC_RNN_PEEPHOLES);
    double sum = gate_sum(p, gate, unit);
    if (peepholes)
        sum +=
            tc_real_at(peepholes, (3 * p->direction + gate) * p->sizes.hidden + unit) * p->c[unit];
    return activate(p, 0, sum);
}

static void step_lstm(const pass *p) {
    for (int64_t j = 0; j < p->sizes.hidden; j++) {
        const double input = lstm_gate(p, TC_LSTM_INPUT, j);
        const double forget = p->rnn->coupled_gates ? 1 - input : lstm_gate(p, TC_LSTM_FORGET, j);
        p->c[j] = forget * p->c[j] + input * activate(p, 1, gate_sum(p, TC_LSTM_CANDIDATE, j));
        p->h[j] = lstm_gate(p, TC_LSTM_OUTPUT, j) *
                  tc_activate(&p->rnn->activations[p->direction][2], p->c[j]);
    }
}

static void step(const pass *p) {
    const int64_t width = p->rnn->gates * p->sizes.hidden;
    project(p, TC_RNN_W, p->x, 0, width, p->from_x);
    project(p, TC_RNN_R, p->h, 0, width, p->from_h);
    switch (p->rnn->cell) {
    case TC_CELL_GRU: step_gru(p); break;
    case TC_CELL_LSTM: step_lstm(p); break;
    default:
        for (int64_t j = 0; j < width; j++) p->h[j] = activate(p, 0, gate_sum(p, 0, j));
    }
}

/* An absent tensor reads as zeros. */
static void load_row(const tc_tensor *tensor, int64_t row, int64_t length, double *values) {
    for (int64_t j = 0; j < length; j++)
        values[j] = tensor ? tc_real_at(tensor, row * length + j) : 0;
}

/* Absent values write as zeros. */
static void store_row(const tc_tensor *tensor, int64_t row, int64_t length, const double *values) {
    for (int64_t j = 0; tensor && j < length; j++)
        tc_set_real(tensor, row * length + j, values ? values[j] : 0);
}

static void run_sample(const pass *p, int64_t sample) {
    const tc_call *call = p->call;
    const tc_recurrent_sizes *s = &p->sizes;
    const tc_tensor *lengths = tc_input(call, TC_RNN_LENGTHS);
    const bool batch_first = p->rnn->batch_first;
    const int64_t directions = p->rnn->directions;
    const int64_t state =
        batch_first ? sample * directions + p->direction : p->direction * s->batch + sample;
    load_row(tc_input(call, TC_RNN_H), state, s->hidden, p->h);
    load_row(tc_input(call, TC_RNN_C), state, s->hidden, p->c);
    for (int64_t i = 0; i < s->steps; i++) {
        const int64_t t = tc_runs_backwards(p->rnn, p->direction) ? s->steps - 1 - i : i;
        const int64_t x_row = batch_first ? sample * s->steps + t : t * s->batch + sample;
        const int64_t y_row =
            batch_first ? x_row * directions + p->direction : t * directions * s->batch + state;
        const bool is_padding = lengths && t >= tc_integer_at(lengths, sample);
        if (!is_padding) {
            load_row(call->inputs[TC_RNN_X], x_row, s->input, p->x);
            step(p);
        }
        store_row(call->outputs[TC_RNN_Y], y_row, s->hidden, is_padding ? NULL : p->h);
    }
    const bool is_empty = lengths && tc_integer_at(lengths, sample) <= 0;
    store_row(tc_output(call, TC_RNN_LAST_H), state, s->hidden, is_empty ? NULL : p->h);
    store_row(tc_output(call, TC_RNN_LAST_C), state, s->hidden, is_empty ? NULL : p->c);
}

tc_status tc_run_recurrent(const tc_call *call) {
    pass p = {call, call->params,
              tc_measure_recurrent(call->params, call->inputs[TC_RNN_X], call->inputs[TC_RNN_R])};
    const int64_t hidden = p.sizes.hidden;
    TC_NEW(p.x, call->scratch, p.sizes.input);
    TC_NEW(p.h, call->scratch, hidden);
    TC_NEW(p.c, call->scratch, hidden);
    TC_NEW(p.reset_h, call->scratch, hidden);
    TC_NEW(p.from_x, call->scratch, p.rnn->gates * hidden);
    TC_NEW(p.from_h, call->scratch, p.rnn->gates * hidden);
    for (p.direction = 0; p.direction < p.rnn->directions; p.direction++)
        for (int64_t sample = 0; sample < p.sizes.batch; sample++) run_sample(&p, sample);
    return TERCEL_OK;
}
