/* What RNN, GRU and LSTM share between their shape rule, reference kernel and expansion. */
#pragma once

#include "engine/ops/math/activation.h"

typedef enum tc_cell { TC_CELL_RNN, TC_CELL_GRU, TC_CELL_LSTM } tc_cell;

enum {
    TC_RNN_X,
    TC_RNN_W,
    TC_RNN_R,
    TC_RNN_B,
    TC_RNN_LENGTHS,
    TC_RNN_H,
    TC_RNN_C,
    TC_RNN_PEEPHOLES,
    TC_RNN_INPUTS
};
enum { TC_RNN_Y, TC_RNN_LAST_H, TC_RNN_LAST_C };

/* The order of the gates in W, R and B. The first three of LSTM's also have peepholes. */
enum { TC_GRU_UPDATE, TC_GRU_RESET, TC_GRU_CANDIDATE };
enum { TC_LSTM_INPUT, TC_LSTM_OUTPUT, TC_LSTM_FORGET, TC_LSTM_CANDIDATE };

typedef struct tc_recurrent_params {
    tc_cell cell;
    int64_t gates, directions;
    int64_t hidden; /* 0 if only R tells */
    bool reverse;   /* the last direction runs backwards */
    bool batch_first;
    bool linear_before_reset; /* GRU */
    bool coupled_gates;       /* LSTM forgets as much as it takes in */
    float clip;               /* of each gate before its activation; infinite for none */
    tc_named_activation activations[2][3]; /* f, g and h of each direction */
} tc_recurrent_params;

typedef struct tc_recurrent_sizes {
    int64_t steps, batch, input, hidden;
} tc_recurrent_sizes;

static inline tc_recurrent_sizes tc_measure_recurrent(const tc_recurrent_params *rnn,
                                                      const tc_tensor *x, const tc_tensor *r) {
    const int64_t *dims = x->shape.dims;
    return (tc_recurrent_sizes){.steps = dims[rnn->batch_first],
                                .batch = dims[!rnn->batch_first],
                                .input = dims[2],
                                .hidden = tc_shape_last(&r->shape)};
}

static inline bool tc_runs_backwards(const tc_recurrent_params *rnn, int64_t direction) {
    return rnn->reverse && direction == rnn->directions - 1;
}

tc_status tc_run_recurrent(const tc_call *call);
tc_status tc_unroll_recurrent(tc_builder *b, const tc_site *site);
