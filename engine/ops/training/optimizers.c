/* Adagrad, Momentum and Adam. After the rate R and the step T, the inputs are every tensor X, every
 * gradient, and every state of each kind in turn; the outputs are the same less the gradients. */
#include "engine/graph/attributes.h"

#include <math.h>

enum { RATE, STEP, FIRST_TENSOR };
enum { MOST_STATES = 2 };

typedef struct optimizer_params {
    double norm, norm_after, decay, alpha, beta, epsilon;
    bool nesterov;
} optimizer_params;

typedef struct element {
    double x, gradient, states[MOST_STATES];
} element;

typedef struct optimizer {
    size_t state_count;
    void (*update)(const optimizer_params *o, double rate, double step, element *e);
} optimizer;

static void update_adagrad(const optimizer_params *o, double rate, double step, element *e) {
    e->states[0] += e->gradient * e->gradient;
    e->x -= rate / (1 + step * o->decay) * e->gradient / (sqrt(e->states[0]) + o->epsilon);
}

static void update_momentum(const optimizer_params *o, double rate, double step, element *e) {
    e->states[0] = o->alpha * e->states[0] + (step > 0 ? o->beta : 1) * e->gradient;
    e->x -= rate * (o->nesterov ? e->gradient + o->alpha * e->states[0] : e->states[0]);
}

static void update_adam(const optimizer_params *o, double rate, double step, element *e) {
    e->states[0] = o->alpha * e->states[0] + (1 - o->alpha) * e->gradient;
    e->states[1] = o->beta * e->states[1] + (1 - o->beta) * e->gradient * e->gradient;
    if (step > 0) rate *= sqrt(1 - pow(o->beta, step)) / (1 - pow(o->alpha, step));
    e->x -= rate * e->states[0] / (sqrt(e->states[1]) + o->epsilon);
    e->x *= 1 - o->norm_after;
}

static const optimizer adagrad = {1, update_adagrad}, momentum = {1, update_momentum},
                       adam = {2, update_adam};

static tc_status parse_adagrad(tc_parse *p, void *params) {
    *(optimizer_params *)params = (optimizer_params){
        .norm = tc_attribute_float(p, "norm_coefficient", 0),
        .decay = tc_attribute_float(p, "decay_factor", 0),
        .epsilon = tc_attribute_float(p, "epsilon", 1e-6F),
    };
    return TERCEL_OK;
}

static tc_status parse_momentum(tc_parse *p, void *params) {
    *(optimizer_params *)params = (optimizer_params){
        .norm = tc_attribute_float(p, "norm_coefficient", 0),
        .alpha = tc_attribute_float(p, "alpha", 0.9F),
        .beta = tc_attribute_float(p, "beta", 0.999F),
        .nesterov = tc_attribute_choice(p, "mode", TC_CHOICES("standard", "nesterov")) == 1,
    };
    return TERCEL_OK;
}

static tc_status parse_adam(tc_parse *p, void *params) {
    *(optimizer_params *)params = (optimizer_params){
        .norm = tc_attribute_float(p, "norm_coefficient", 0),
        .norm_after = tc_attribute_float(p, "norm_coefficient_post", 0),
        .alpha = tc_attribute_float(p, "alpha", 0.9F),
        .beta = tc_attribute_float(p, "beta", 0.999F),
        .epsilon = tc_attribute_float(p, "epsilon", 1e-6F),
    };
    return TERCEL_OK;
}

/* How many inputs belong to each tensor. */
static size_t role_count(const tc_call *call) {
    return 2 + ((const optimizer *)call->op->variant)->state_count;
}

static size_t tensor_count(const tc_call *call) {
    return (call->input_count - FIRST_TENSOR) / role_count(call);
}

static const tc_tensor *input_of(const tc_call *call, size_t tensor, size_t role) {
    return call->inputs[FIRST_TENSOR + role * tensor_count(call) + tensor];
}

static tc_status infer_optimizer(const tc_call *call) {
    const size_t roles = role_count(call), tensors = tensor_count(call);
    TC_TRY(tc_expect_scalar(call->inputs[RATE], "R"));
    TC_TRY(tc_expect_scalar(call->inputs[STEP], "T"));
    TC_REQUIRE(call->input_count == FIRST_TENSOR + roles * tensors &&
                   call->output_count <= (roles - 1) * tensors,
               "each tensor must have %zu inputs and %zu outputs", roles, roles - 1);
    for (size_t t = 0; t < tensors; t++) {
        tc_shape shape = {0};
        for (size_t role = 0; role < roles; role++) {
            const tc_tensor *input = input_of(call, t, role);
            TC_REQUIRE(input, "tensor %zu lacks an input", t);
            TC_TRY(tc_expect_type(input, "a tensor, gradient or state", TC_FLOATS));
            TC_TRY(tc_shape_broadcast(&shape, &input->shape, &shape));
        }
        for (size_t k = 0; k + 1 < roles; k++)
            tc_set_output(call, k * tensors + t, input_of(call, t, 0)->type, shape);
    }
    return TERCEL_OK;
}

static void update_tensor(const tc_call *call, size_t tensor) {
    const optimizer *method = call->op->variant;
    const optimizer_params *params = call->params;
    const tc_shape *shape = &call->outputs[tensor]->shape;
    int64_t strides[2 + MOST_STATES][TC_MAX_RANK], index[TC_MAX_RANK] = {0};
    for (size_t role = 0; role < role_count(call); role++)
        tc_broadcast_strides(input_of(call, tensor, role), shape, strides[role]);
    for (int64_t i = 0; i < tc_shape_count(shape); i++, tc_index_next(shape, index)) {
        double old[2 + MOST_STATES] = {0};
        for (size_t role = 0; role < role_count(call); role++)
            old[role] = tc_real_at(input_of(call, tensor, role),
                                   tc_index_offset(shape->rank, index, strides[role]));
        element e = {old[0], params->norm * old[0] + old[1], {old[2], old[3]}};
        method->update(params, tc_real_at(call->inputs[RATE], 0), tc_real_at(call->inputs[STEP], 0),
                       &e);
        tc_set_real(call->outputs[tensor], i, e.x);
        for (size_t k = 0; k < method->state_count; k++) {
            const tc_tensor *state = tc_output(call, (k + 1) * tensor_count(call) + tensor);
            if (state) tc_set_real(state, i, e.states[k]);
        }
    }
}

static tc_status run_optimizer(const tc_call *call) {
    for (size_t t = 0; t < TC_MIN(tensor_count(call), call->output_count); t++)
        update_tensor(call, t);
    return TERCEL_OK;
}

#define OPTIMIZER(name, method)                                                                    \
    TC_OPERATOR(TRAINING, name, .since = 1, .inputs = {3, TC_MANY}, .outputs = {1, TC_MANY},       \
                .params_size = sizeof(optimizer_params), .variant = &(method),                     \
                .parse = parse_##method, .infer = infer_optimizer, .run = run_optimizer)

OPTIMIZER(Adagrad, adagrad);
OPTIMIZER(Momentum, momentum);
OPTIMIZER(Adam, adam);
