/* Casts, comparisons, logic, Where and exact arithmetic, on broadcast operands of any type. */
#include "cuda/kernels/scalar.cuh"

namespace {

constexpr int OUTPUT = TC_SCALAR_OPERANDS;

struct arguments {
    tc_walk<OUTPUT + 1> walk;
    tc_scalars operands[OUTPUT + 1];
    tc_fault_word *fault;
    int *overflow; /* NULL unless the output is float16 */
    tc_scalar_code code;
};

template <typename V> __device__ V with_sign_of_divisor(V rest, V divisor) {
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

/* The operations that differ between floats and integers. */
__device__ double apply_typed(const arguments &args, double a, double b) {
    switch (args.code) {
    case TC_SCALAR_IS_INFINITE: return fabs(a) == INFINITY;
    case TC_SCALAR_IS_POSITIVE_INFINITY: return a == INFINITY;
    case TC_SCALAR_IS_NEGATIVE_INFINITY: return a == -INFINITY;
    case TC_SCALAR_DIVIDE: return a / b;
    case TC_SCALAR_EXP: return exp(a);
    case TC_SCALAR_LOG: return log(a);
    case TC_SCALAR_SQRT: return sqrt(a);
    default: break;
    }
    const double rest = fmod(a, b);
    return args.code == TC_SCALAR_MODULO ? copysign(with_sign_of_divisor(rest, b), b) : rest;
}

__device__ int64_t apply_typed(const arguments &args, int64_t a, int64_t b) {
    switch (args.code) {
    case TC_SCALAR_BIT_NOT: return ~a;
    case TC_SCALAR_BIT_AND: return a & b;
    case TC_SCALAR_BIT_OR: return a | b;
    case TC_SCALAR_BIT_XOR: return a ^ b;
    case TC_SCALAR_SHIFT_LEFT: return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0;
    case TC_SCALAR_SHIFT_RIGHT: return a >> ((uint64_t)b < 64 ? b : 63);
    default: break;
    }
    if (b == 0) {
        tc_report_fault(args.fault, TC_FAULT_ZERO_DIVISOR, a);
        return 0;
    }
    const int64_t quotient = b == -1 ? tc_times(a, b) : a / b;
    if (args.code == TC_SCALAR_DIVIDE) return quotient;
    const int64_t rest = b == -1 ? 0 : a - quotient * b;
    return args.code == TC_SCALAR_MODULO ? with_sign_of_divisor(rest, b) : rest;
}

template <typename V> __device__ V apply(const arguments &args, V a, V b, V c) {
    switch (args.code) {
    case TC_SCALAR_CAST: return a;
    case TC_SCALAR_NEGATE: return tc_times(a, V(-1));
    case TC_SCALAR_ABS: return a < 0 ? tc_times(a, V(-1)) : a + 0;
    case TC_SCALAR_SIGN: return a < 0 ? -1 : a > 0 ? 1 : a;
    case TC_SCALAR_NOT: return a == 0;
    case TC_SCALAR_IS_NAN: return tc_is_nan(a);
    case TC_SCALAR_EQUAL: return a == b;
    case TC_SCALAR_LESS: return a < b;
    case TC_SCALAR_LESS_OR_EQUAL: return a <= b;
    case TC_SCALAR_GREATER: return a > b;
    case TC_SCALAR_GREATER_OR_EQUAL: return a >= b;
    case TC_SCALAR_MINIMUM: return tc_extreme(false, a, b);
    case TC_SCALAR_MAXIMUM: return tc_extreme(true, a, b);
    case TC_SCALAR_CLIP:
        if (args.operands[1].data && a < b) a = b;
        return args.operands[2].data && a > c ? c : a;
    case TC_SCALAR_WHERE: return a != 0 ? b : c;
    case TC_SCALAR_ADD: return tc_plus(a, b);
    case TC_SCALAR_SUBTRACT: return tc_plus(a, tc_times(b, V(-1)));
    case TC_SCALAR_MULTIPLY: return tc_times(a, b);
    default: return apply_typed(args, a, b);
    }
}

template <typename V> __global__ void map_scalars(const __grid_constant__ arguments args) {
    const int64_t index = tc_thread_index();
    if (index >= args.walk.count) return;
    int64_t at[OUTPUT + 1];
    args.walk.locate(index, at);
    V values[OUTPUT] = {};
    TC_UNROLL
    for (int i = 0; i < OUTPUT; i++)
        if (args.operands[i].data) values[i] = args.operands[i].template load<V>(at[i]);
    const V result = apply(args, values[0], values[1], values[2]);
    const float watched[] = {(float)result};
    tc_watch_range(watched, args.overflow);
    args.operands[OUTPUT].store(at[OUTPUT], result);
}

} // namespace

cudaError_t tc_launch_scalar(tc_scalar_code code, const tc_tensor *const *operands,
                             const tc_tensor *y, tc_fault_word *fault, int *overflow,
                             cudaStream_t stream) {
    arguments args = {};
    tc_layout<OUTPUT + 1> layout = {y->shape};
    bool real = false;
    for (int i = 0; i <= OUTPUT; i++) {
        const tc_tensor *tensor = i < OUTPUT ? operands[i] : y;
        if (!tensor) continue;
        tc_broadcast_strides(tensor, &y->shape, layout.strides[i]);
        args.operands[i] = tc_scalars_of(tensor);
        real = real || (i < OUTPUT && tc_type_is(tensor->type, TC_FLOATS));
    }
    layout.merge();
    args.walk = layout.walk();
    args.fault = fault;
    args.overflow = y->type == TERCEL_FLOAT16 ? overflow : nullptr;
    args.code = code;
    return tc_launch(real ? map_scalars<double> : map_scalars<int64_t>,
                     tc_grid_for(args.walk.count), stream, args);
}
