/* LinearAttention: each value head keeps a matrix, which every token updates and then reads. */
#include "engine/graph/attributes.h"
#include "engine/ops/attention/heads.h"

#include <math.h>

enum { IN_QUERY, IN_KEY, IN_VALUE, IN_STATE, IN_DECAY, IN_RATE, INPUTS };
enum { OUT_Y, OUT_STATE, OUT_STATES, OUTPUTS };

typedef struct linear_params {
    int64_t query_heads, key_heads, value_heads;
    float scale; /* 0 for the default */
    bool gated;  /* the state decays */
    bool delta;  /* what the state recalls for a key is taken off its value */
} linear_params;

static tc_status parse_linear(tc_parse *p, void *params) {
    enum { GATED_DELTA, GATED, DELTA };
    TC_IGNORE_ATTRIBUTES(p, "chunk_size"); /* a hint for tuning */
    tc_require_attribute(p, "q_num_heads");
    tc_require_attribute(p, "kv_num_heads");
    const int rule = tc_attribute_choice(p, "update_rule",
                                         TC_CHOICES("gated_delta", "gated", "delta", "linear"));
    linear_params *linear = params;
    *linear = (linear_params){
        .query_heads = tc_attribute_int(p, "q_num_heads", 0),
        .key_heads = tc_attribute_int(p, "kv_num_heads", 0),
        .value_heads = tc_attribute_int(p, "v_num_heads", 0),
        .scale = tc_attribute_float(p, "scale", 0),
        .gated = rule == GATED_DELTA || rule == GATED,
        .delta = rule == GATED_DELTA || rule == DELTA,
    };
    TC_REQUIRE(linear->value_heads == 0 || (linear->value_heads > 0 && linear->key_heads > 0 &&
                                            linear->query_heads == linear->key_heads &&
                                            linear->value_heads % linear->key_heads == 0),
               "v_num_heads must be a multiple of kv_num_heads, and that must equal q_num_heads");
    if (linear->value_heads == 0) linear->value_heads = linear->key_heads;
    return TERCEL_OK;
}

static tc_status measure(const tc_call *call, tc_heads *heads) {
    static const char *const names[] = {"query", "key", "value"};
    const linear_params *linear = call->params;
    const int64_t counts[] = {linear->query_heads, linear->key_heads, linear->value_heads};
    for (size_t i = IN_QUERY; i <= IN_VALUE; i++) {
        TC_TRY(tc_expect_rank(call->inputs[i], names[i], 3, 3));
        TC_TRY(tc_measure_heads(call->inputs[i], names[i], counts[i], &heads[i]));
    }
    TC_REQUIRE(heads[IN_KEY].length == heads[IN_QUERY].length,
               "query and key must have the same length");
    tc_heads values_by_key = heads[IN_VALUE];
    values_by_key.count = linear->key_heads;
    return tc_match_heads(&heads[IN_QUERY], &heads[IN_KEY], &values_by_key);
}

/* For each token, a gate has a number for each value head, or else `other_width` numbers. */
static tc_status expect_gate(const tc_tensor *gate, const char *what, bool is_needed,
                             const tc_heads *value, int64_t other_width) {
    TC_REQUIRE(!gate == !is_needed, "the update rule %s %s", is_needed ? "needs" : "takes no",
               what);
    TC_TRY(tc_expect_type(gate, what, TC_FLOATS));
    const int64_t width =
        gate && tc_shape_last(&gate->shape) == other_width ? other_width : value->count;
    return tc_expect_shape(gate, what, TC_SHAPE(value->batch, value->length, width));
}

static tc_status infer_linear(const tc_call *call) {
    const linear_params *linear = call->params;
    tc_heads heads[3];
    TC_TRY(measure(call, heads));
    const tc_heads *key = &heads[IN_KEY], *value = &heads[IN_VALUE];
    const tc_tensor *past = tc_input(call, IN_STATE);
    const tc_shape state = TC_SHAPE(key->batch, value->count, key->size, value->size);
    int64_t width, decays;
    if (__builtin_mul_overflow(TC_MAX(linear->query_heads, value->count), value->size, &width) ||
        __builtin_mul_overflow(value->count, key->size, &decays))
        return TC_FAIL(TERCEL_ERROR_LIMIT, "the size of the output overflows");
    TC_TRY(tc_expect_type(past, "past_state", TC_FLOATS));
    TC_TRY(tc_expect_shape(past, "past_state", state));
    TC_TRY(expect_gate(tc_input(call, IN_DECAY), "decay", linear->gated, value, decays));
    TC_TRY(expect_gate(tc_input(call, IN_RATE), "beta", linear->delta, value, 1));
    const tercel_type type = call->inputs[IN_QUERY]->type, state_type = past ? past->type : type;
    tc_set_output(call, OUT_Y, type, TC_SHAPE(key->batch, key->length, width));
    tc_set_output(call, OUT_STATE, state_type, state);
    tc_set_output(call, OUT_STATES, state_type,
                  TC_SHAPE(key->batch, key->length, value->count, key->size, value->size));
    return TERCEL_OK;
}

/* The state of one value head of one sample: a row for each feature of a key. */
typedef struct memory {
    double *cells, *recalled;
    int64_t rows, columns;
} memory;

/* Sets `recalled` to row `row` of `vectors`, seen as rows of a head's size, times the state. */
static void recall(const memory *m, const tc_tensor *vectors, int64_t row) {
    for (int64_t j = 0; j < m->columns; j++) m->recalled[j] = 0;
    for (int64_t i = 0; i < m->rows; i++) {
        const double weight = tc_real_at(vectors, row * m->rows + i);
        for (int64_t j = 0; j < m->columns; j++)
            m->recalled[j] += weight * m->cells[i * m->columns + j];
    }
}

/* `token` counts through the batch, and `row` through the value heads of all tokens. */
static void memorize(const tc_call *call, const memory *m, int64_t token, int64_t row) {
    const linear_params *linear = call->params;
    const int64_t key_row = row / (linear->value_heads / linear->key_heads);
    const tc_tensor *key = call->inputs[IN_KEY], *decay = tc_input(call, IN_DECAY),
                    *rate = tc_input(call, IN_RATE);
    for (int64_t i = 0; decay && i < m->rows; i++) {
        const bool per_feature = tc_shape_last(&decay->shape) != linear->value_heads;
        const double kept = exp(tc_real_at(decay, per_feature ? row * m->rows + i : row));
        for (int64_t j = 0; j < m->columns; j++) m->cells[i * m->columns + j] *= kept;
    }
    if (rate) recall(m, key, key_row);
    double *written = m->recalled;
    for (int64_t j = 0; j < m->columns; j++) {
        const double value = tc_real_at(call->inputs[IN_VALUE], row * m->columns + j);
        written[j] = rate ? tc_real_at(rate, tc_shape_last(&rate->shape) == 1 ? token : row) *
                                (value - m->recalled[j])
                          : value;
    }
    for (int64_t i = 0; i < m->rows; i++) {
        const double weight = tc_real_at(key, key_row * m->rows + i);
        for (int64_t j = 0; j < m->columns; j++)
            m->cells[i * m->columns + j] += weight * written[j];
    }
}

static void store_state(const memory *m, const tc_tensor *states, int64_t index) {
    const int64_t area = m->rows * m->columns;
    for (int64_t j = 0; j < area; j++) tc_set_real(states, index * area + j, m->cells[j]);
}

/* Either several queries read one state, or one query reads several. */
static void run_head(const tc_call *call, const memory *m, int64_t sample, int64_t head) {
    const linear_params *linear = call->params;
    const int64_t length = call->inputs[IN_KEY]->shape.dims[1];
    const int64_t readers = linear->query_heads / linear->key_heads,
                  sharers = linear->value_heads / linear->key_heads;
    const double scale = linear->scale != 0 ? linear->scale : 1 / sqrt((double)m->rows);
    for (int64_t token = sample * length; token < (sample + 1) * length; token++) {
        const int64_t row = token * linear->value_heads + head;
        memorize(call, m, token, row);
        if (tc_output(call, OUT_STATES)) store_state(m, call->outputs[OUT_STATES], row);
        for (int64_t result = row * readers; result < (row + 1) * readers; result++) {
            recall(m, call->inputs[IN_QUERY], result / sharers);
            for (int64_t j = 0; j < m->columns; j++)
                tc_set_real(call->outputs[OUT_Y], result * m->columns + j, scale * m->recalled[j]);
        }
    }
}

static tc_status run_linear(const tc_call *call) {
    const tc_tensor *past = tc_input(call, IN_STATE), *present = call->outputs[OUT_STATE];
    const int64_t *dims = present->shape.dims, area = dims[2] * dims[3];
    memory m = {.rows = dims[2], .columns = dims[3]};
    TC_NEW(m.cells, call->scratch, area);
    TC_NEW(m.recalled, call->scratch, m.columns);
    for (int64_t i = 0; i < dims[0] * dims[1]; i++) {
        for (int64_t j = 0; j < area; j++) m.cells[j] = past ? tc_real_at(past, i * area + j) : 0;
        run_head(call, &m, i / dims[1], i % dims[1]);
        store_state(&m, present, i);
    }
    return TERCEL_OK;
}

/* Each token passes over the state about three times. */
static double linear_flops(const tc_call *call) {
    return 6.0 * tc_count(call->outputs[OUT_Y]) * call->outputs[OUT_STATE]->shape.dims[2];
}

TC_OPERATOR(ONNX, LinearAttention, .since = 27, .inputs = {3, INPUTS}, .outputs = {2, OUTPUTS},
            .params_size = sizeof(linear_params), .parse = parse_linear, .infer = infer_linear,
            .run = run_linear, .flops = linear_flops);
