/* Casts, comparisons, logic, Where and exact arithmetic, on broadcast operands of any type. */
#include "cuda/kernels/scalar_codes.cuh"

namespace {

constexpr int OUTPUT = TC_SCALAR_OPERANDS;

struct arguments {
    tc_walk<OUTPUT + 1> walk;
    tc_scalars operands[OUTPUT + 1];
    tc_fault_word *fault;
    int *overflow; /* NULL unless the output is float16 */
    tc_scalar_code code;
};

template <typename V> __global__ void map_scalars(const __grid_constant__ arguments args) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= args.walk.count) return;
    int64_t at[OUTPUT + 1];
    args.walk.locate(index, at);
    V values[OUTPUT] = {0, tc_lowest<V>(), tc_highest<V>()}; /* for a Clip that lacks a bound */
    TC_UNROLL
    for (int i = 0; i < OUTPUT; i++)
        if (args.operands[i].data) values[i] = args.operands[i].template load<V>(at[i]);
    const V result = tc_apply_scalar(args.code, values[0], values[1], values[2], args.fault);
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
