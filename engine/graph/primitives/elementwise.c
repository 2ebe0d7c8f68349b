/* TC_PRIM_Elementwise: the meaning of each opcode, and a plain interpreter for programs. */
#include "engine/graph/builder.h"
#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

#include <math.h>

/* NaN passes through, and the upper bound wins over a greater lower one. */
static double clamp(double x, double low, double high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

double tc_apply_opcode(tc_opcode code, double a, double b, double alpha, double beta) {
    switch (code) {
    case TC_CLAMP: return clamp(a, alpha, beta);
    case TC_LEAKY_RELU: return a < 0 ? alpha * a : a;
    case TC_SIGMOID: return sigmoid(a);
    case TC_SILU: return a * sigmoid(a);
    case TC_HARD_SIGMOID: return clamp(alpha * a + beta, 0, 1);
    case TC_HARD_SWISH: return a * clamp(alpha * a + beta, 0, 1);
    case TC_GELU: return 0.5 * a * erfc(-a * M_SQRT1_2);
    case TC_GELU_TANH: return 0.5 * a * (1 + tanh(sqrt(M_2_PI) * (a + 0.044715 * a * a * a)));
    case TC_TANH: return tanh(a);
    case TC_SOFTPLUS: return (a > 0 ? a : 0) + log1p(exp(-fabs(a)));
    case TC_ERF: return erf(a);
    case TC_EXP: return exp(a);
    case TC_EXPM1: return expm1(a);
    case TC_HALF_POWER: return pow(a, 0.5);
    case TC_LOG: return log(a);
    case TC_SQRT: return sqrt(a);
    case TC_RECIPROCAL: return 1 / a;
    case TC_NEGATE: return -a;
    case TC_ABS: return fabs(a);
    case TC_FLOOR: return floor(a);
    case TC_CEIL: return ceil(a);
    case TC_ROUND: return rint(a);
    case TC_SIN: return sin(a);
    case TC_COS: return cos(a);
    case TC_REPLACE_NAN: return isnan(a) ? alpha : a;
    case TC_AS_INTEGER: return isnan(a) ? alpha : rint(a) + 0.0;
    case TC_ADD: return a + b;
    case TC_SUBTRACT: return a - b;
    case TC_MULTIPLY: return a * b;
    case TC_DIVIDE: return a / b;
    case TC_MINIMUM: return a < b || isnan(a) ? a : b;
    case TC_MAXIMUM: return a > b || isnan(a) ? a : b;
    case TC_POWER: return pow(a, b);
    case TC_PRELU: return a < 0 ? a * b : a;
    default: return a;
    }
}

tc_value *tc_emit_opcode(tc_builder *b, tc_opcode code, float alpha, float beta, tc_value *x,
                         tc_value *y) {
    const tc_program program = {
        TERCEL_FLOAT32, 1, {{.code = code, .b = y ? 1 : 0, .alpha = alpha, .beta = beta}}};
    return TC_EMIT(b, TC_PRIM_Elementwise, &program, x, y);
}

static tc_status infer_program(const tc_call *call) {
    tc_shape shape = {0};
    for (size_t i = 0; i < call->input_count; i++) {
        TC_TRY(tc_expect_type(call->inputs[i], "each input", TC_NUMBERS));
        TC_TRY(tc_shape_broadcast(&shape, &call->inputs[i]->shape, &shape));
    }
    tc_set_output(call, 0, ((const tc_program *)call->params)->output_type, shape);
    return TERCEL_OK;
}

static float interpret(const tc_program *program, float *registers) {
    float result = 0;
    for (int i = 0; i < program->length; i++) {
        const tc_instruction *step = &program->code[i];
        result = (float)tc_apply_opcode(step->code, registers[step->a], registers[step->b],
                                        step->alpha, step->beta);
        registers[TC_PROGRAM_INPUTS + i] = result;
    }
    return result;
}

static tc_status run_program(const tc_call *call) {
    const tc_tensor *y = call->outputs[0];
    int64_t strides[TC_PROGRAM_INPUTS][TC_MAX_RANK], index[TC_MAX_RANK] = {0}, at = 0;
    for (size_t i = 0; i < call->input_count; i++)
        tc_broadcast_strides(call->inputs[i], &y->shape, strides[i]);
    float registers[TC_PROGRAM_INPUTS + TC_PROGRAM_LENGTH] = {0};
    do {
        for (size_t i = 0; i < call->input_count; i++)
            registers[i] = (float)tc_real_at(call->inputs[i],
                                             tc_index_offset(y->shape.rank, index, strides[i]));
        tc_set_real(y, at++, interpret(call->params, registers));
    } while (tc_index_next(&y->shape, index));
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Elementwise, .inputs = {1, TC_PROGRAM_INPUTS}, .outputs = {1, 1},
            .params_size = sizeof(tc_program), .infer = infer_program, .run = run_program);
