/* Interprets the programs of TC_PRIM_Formula. A block works on one output:
 *
 *     copy that output's program into shared memory, in one round trip
 *     in each thread, or each warp if the program has teams, for one element:
 *         follow the program, with its registers in local memory
 *
 * No thread reads what another has written to an output. */
#include "cuda/kernels/formula.h"
#include "cuda/kernels/opcodes.cuh"
#include "cuda/kernels/scalar_codes.cuh"

namespace {

using instruction = tc_formula_instruction;
using word = int64_t; /* an integer, or the bits of a double */

static_assert(TC_FORMULA_TEAM == TC_WARP_SIZE, "teams are joined by shuffles");
static_assert(sizeof(tc_formula_arguments) <= 4096, "a kernel's arguments are limited");

__device__ word word_of(double value) {
    return __double_as_longlong(value);
}

__device__ double as_real(const instruction &step, int operand, word value) {
    return step.reals >> operand & 1 ? __longlong_as_double(value) : (double)value;
}

/* What storing the value as that type, and loading it again, would give. */
template <typename V> __device__ word cast(int type, V value, int *overflow) {
    const float single[] = {(float)value};
    switch (type) {
    case TERCEL_FLOAT32: return word_of(single[0]);
    case TERCEL_FLOAT16:
        tc_watch_range(single, overflow);
        return word_of(__half2float(__double2half((double)value)));
    case TERCEL_FLOAT64: return word_of((double)value);
    case TERCEL_BOOL: return value != 0;
    case TERCEL_INT32: return (int32_t)tc_truncate(value);
    case TERCEL_UINT32: return (uint32_t)tc_truncate(value);
    case TERCEL_INT16: return (int16_t)tc_truncate(value);
    case TERCEL_UINT16: return (uint16_t)tc_truncate(value);
    case TERCEL_INT8: return (int8_t)tc_truncate(value);
    case TERCEL_UINT8: return (uint8_t)tc_truncate(value);
    default: return tc_truncate(value);
    }
}

__device__ word apply_scalar(const tc_formula_arguments &args, const instruction &step, word a,
                             word b, word c) {
    const tc_scalar_code code = (tc_scalar_code)step.code;
    if (!step.reals)
        return cast(step.type, tc_apply_scalar(code, a, b, c, args.fault), args.overflow);
    const double result = tc_apply_scalar(code, as_real(step, 0, a), as_real(step, 1, b),
                                          as_real(step, 2, c), args.fault);
    return cast(step.type, result, args.overflow);
}

__device__ word apply_opcode(const tc_formula_arguments &args, const instruction &step, word a,
                             word b) {
    float x[] = {(float)as_real(step, 0, a)};
    const float y[] = {(float)as_real(step, 1, b)};
    tc_apply({(tc_opcode)step.code, step.coefficients.alpha, step.coefficients.beta}, x, y);
    return cast(step.type, (double)x[0], args.overflow);
}

__device__ word check(const tc_formula_arguments &args, const instruction &step, word a, word b) {
    const tc_fault kind = step.code ? TC_FAULT_LENGTH : TC_FAULT_GATHER_INDEX;
    const int64_t position = tc_resolve_index(a, b, kind, args.fault);
    return TC_MAX(position, 0);
}

__device__ word join(const instruction &step, word value) {
    TC_KEEP_LOOP
    for (int distance = 1; distance < TC_WARP_SIZE; distance *= 2)
        value = tc_fold<word>((tc_scalar_code)step.code, value,
                              __shfl_xor_sync(TC_FULL_WARP, value, distance));
    return value;
}

__device__ tc_scalars operand_of(const tc_formula_arguments &args, const instruction &step) {
    return {args.operands[step.access.operand], (tercel_type)step.type};
}

__device__ int64_t offset_of(const instruction &step, word element) {
    if (step.access.gap == 0) return element;
    return element + (uint32_t)element / step.access.width * step.access.gap;
}

__device__ word load(const tc_formula_arguments &args, const instruction &step, word element) {
    const tc_scalars x = operand_of(args, step);
    const int64_t at = offset_of(step, element);
    return x.is_real() ? word_of(x.load<double>(at)) : x.integer(at);
}

__device__ void store(const tc_formula_arguments &args, const instruction &step, word element,
                      word value) {
    const tc_scalars y = operand_of(args, step);
    const int64_t at = offset_of(step, element);
    if (y.is_real())
        y.store(at, __longlong_as_double(value));
    else
        y.store(at, value);
}

__device__ word compute(const tc_formula_arguments &args, const instruction &step, word a, word b,
                        word c) {
    switch (step.action) {
    case TC_DO_NUMBER: return step.number.bits;
    case TC_DO_INDEX:
        return (uint32_t)b + step.index.offset +
               (uint32_t)a / step.index.divisor % step.index.size * step.index.stride;
    case TC_DO_CHECK: return check(args, step, a, b);
    case TC_DO_LOAD: return load(args, step, a);
    case TC_DO_SCALAR: return apply_scalar(args, step, a, b, c);
    case TC_DO_OPCODE: return apply_opcode(args, step, a, b);
    case TC_DO_JOIN: return join(step, a);
    default: return a;
    }
}

__global__ void run_formulas(const __grid_constant__ tc_formula_arguments args) {
    __shared__ instruction code[TC_FORMULA_LENGTH];
    tc_await_earlier_kernels();
    const tc_formula_block block = args.blocks[blockIdx.x];
    for (unsigned i = threadIdx.x; i < block.length; i += TC_FORMULA_THREADS)
        code[i] = args.code[block.first_instruction + i];
    __syncthreads();
    const uint32_t element = block.first_element + threadIdx.x / block.team;
    const uint32_t member = threadIdx.x % block.team;
    if (element >= block.end_element) return;

    word registers[TC_FORMULA_REGISTERS];
    registers[TC_REGISTER_ZERO] = 0;
    registers[TC_REGISTER_ELEMENT] = element;
    registers[TC_REGISTER_MEMBER] = member;
    TC_KEEP_LOOP
    for (uint32_t next = 0; next < block.length;) {
        const instruction step = code[next++];
        const word a = registers[step.a], b = registers[step.b], c = registers[step.c];
        if (step.action < TC_DO_JUMP)
            registers[step.target] = compute(args, step, a, b, c);
        else if (step.action == TC_DO_STORE && member == 0)
            store(args, step, a, b);
        else if (step.action == TC_DO_JUMP && (uint32_t)a - step.jump.start >= step.jump.size)
            next = step.jump.to;
    }
}

} // namespace

cudaError_t tc_launch_formula(const tc_formula_arguments *arguments, uint32_t blocks,
                              cudaStream_t stream) {
    return tc_launch(run_formulas, {dim3(blocks), dim3(TC_FORMULA_THREADS)}, stream, *arguments);
}
