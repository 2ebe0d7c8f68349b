/* Runs a fused elementwise program in one pass. Each thread interprets it for several elements, so
 * decoding is shared by the lanes, and every branch is taken by the whole grid alike.
 *
 * The lanes are a vector along the last axis where the operands allow that. Otherwise they are
 * spread: each lies in its own quarter of one axis, and neighbouring threads still coalesce. */
#include "cuda/kernels/int_walk.cuh"
#include "cuda/kernels/opcodes.cuh"

namespace {

constexpr int OUTPUT = TC_PROGRAM_INPUTS, SPREAD_LANES = 4;
using layout_of_operands = tc_layout<OUTPUT + 1>;

struct operand {
    char *data;
    int64_t lane_step; /* in elements; 0 where the lanes share one */
    tercel_type type;
};

struct arguments {
    tc_int_walk<OUTPUT + 1> walk;
    operand operands[OUTPUT + 1];
    tc_cuda_program program;
    int *overflow;
};

template <bool SPREAD, typename T, int N>
__device__ void load_as(const operand &from, int at, float (&v)[N]) {
    const T *first = reinterpret_cast<const T *>(from.data) + at;
    if constexpr (SPREAD)
        for (int lane = 0; lane < N; lane++) v[lane] = tc_to_float(first[lane * from.lane_step]);
    else
        tc_load_floats(first, v);
}

template <bool SPREAD, int N> __device__ void load(const operand &from, int at, float (&v)[N]) {
    if (from.type == TERCEL_FLOAT16) return load_as<SPREAD, __half>(from, at, v);
    if (from.type == TERCEL_FLOAT32) return load_as<SPREAD, float>(from, at, v);
    if (from.type == TERCEL_UINT8) return load_as<SPREAD, uint8_t>(from, at, v);
    load_as<SPREAD, int8_t>(from, at, v);
}

template <bool SPREAD, typename T, int N>
__device__ void store_as(const operand &to, int at, const float (&v)[N]) {
    T *first = reinterpret_cast<T *>(to.data) + at;
    if constexpr (SPREAD)
        for (int lane = 0; lane < N; lane++) first[lane * to.lane_step] = tc_from_float<T>(v[lane]);
    else
        tc_store_floats(first, v);
}

template <int N> __device__ void copy_lanes(const float (&from)[N], float (&to)[N]) {
    TC_UNROLL
    for (int lane = 0; lane < N; lane++) to[lane] = from[lane];
}

/* `v` comes in holding the previous result. */
template <bool SPREAD, int N>
__device__ void fetch(const arguments &args, tc_operand_source source, int index,
                      const float (*saved)[N], float (&v)[N]) {
    if (source.origin == TC_FROM_PREVIOUS) return;
    if (source.origin == TC_FROM_SAVED) return copy_lanes(saved[source.index], v);
    float single[1] = {source.number};
    if (source.origin == TC_FROM_INPUT) {
        const operand input = args.operands[source.index];
        const int at = args.walk.offset(index, source.index);
        if (N == 1 || SPREAD || input.lane_step != 0) return load<SPREAD>(input, at, v);
        load<false>(input, at, single);
    }
    tc_map(v, [&](float) { return single[0]; });
}

template <int N, bool SPREAD = false>
__global__ void run_program(const __grid_constant__ arguments args) {
    tc_await_earlier_kernels();
    const int index = tc_int_thread_index();
    if (index >= args.walk.count) return;
    float a[N] = {}, b[N];
    float saved[TC_PROGRAM_LENGTH][N]; /* local memory, which a plain chain never touches */
    TC_KEEP_LOOP
    for (int i = 0; i < args.program.length; i++) {
        const tc_cuda_instruction &step = args.program.code[i];
        copy_lanes(a, b);
        fetch<SPREAD>(args, step.a, index, saved, a);
        fetch<SPREAD>(args, step.b, index, saved, b);
        tc_apply(step.operation, a, b);
        if (step.save >= 0) copy_lanes(a, saved[step.save]);
    }
    const operand &y = args.operands[OUTPUT];
    const int at = args.walk.offset(index, OUTPUT);
    if (y.type != TERCEL_FLOAT16) return store_as<SPREAD, float>(y, at, a);
    tc_watch_range(a, args.overflow);
    store_as<SPREAD, __half>(y, at, a);
}

bool has_vectors(const layout_of_operands &layout, const arguments &args, int lanes) {
    for (int i = 0; i <= OUTPUT; i++) {
        const operand &o = args.operands[i];
        const bool repeats = i < OUTPUT && layout.last_stride(i) == 0;
        if (!repeats && !layout.has_vectors(i, o.data, tc_type_size(o.type), lanes)) return false;
    }
    return true;
}

/* The outermost axis that has whole quarters, or -1. A tensor that does not fill the GPU is done
 * soonest with a thread for each element. */
int axis_to_spread(const tc_shape &shape) {
    constexpr int64_t FEWEST_ELEMENTS = 1 << 15;
    if (tc_shape_count(&shape) < FEWEST_ELEMENTS) return -1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] % SPREAD_LANES == 0) return axis;
    return -1;
}

using kernel_pointer = void (*)(arguments);

/* Sets each operand's lane step, and leaves the layout with one position for each thread. */
kernel_pointer deal_out_lanes(layout_of_operands &layout, arguments &args) {
    const bool eight = args.operands[OUTPUT].type == TERCEL_FLOAT16 && has_vectors(layout, args, 8);
    if (eight || has_vectors(layout, args, 4)) {
        for (int i = 0; i <= OUTPUT; i++) args.operands[i].lane_step = layout.last_stride(i);
        layout.group(layout.shape.rank - 1, eight ? 8 : 4);
        return eight ? run_program<8> : run_program<4>;
    }
    const int axis = axis_to_spread(layout.shape);
    if (axis < 0) return run_program<1>;
    const int64_t quarter = layout.shape.dims[axis] /= SPREAD_LANES;
    for (int i = 0; i <= OUTPUT; i++)
        args.operands[i].lane_step = quarter * layout.strides[i][axis];
    return run_program<SPREAD_LANES, true>;
}

} // namespace

cudaError_t tc_launch_program(const tc_cuda_program *program, const tc_tensor *const *inputs,
                              const tc_tensor *y, int *overflow, cudaStream_t stream) {
    arguments args = {};
    layout_of_operands layout = {y->shape};
    for (int i = 0; i <= OUTPUT; i++) {
        if (i < OUTPUT && !(program->read_inputs >> i & 1)) continue;
        const tc_tensor *tensor = i < OUTPUT ? inputs[i] : y;
        tc_broadcast_strides(tensor, &y->shape, layout.strides[i]);
        args.operands[i] = {static_cast<char *>(tensor->data), 0, tensor->type};
    }
    layout.merge();
    const kernel_pointer kernel = deal_out_lanes(layout, args);
    args.program = *program;
    args.overflow = overflow;
    return tc_walk_in_parts(layout, [&](const tc_walk_part<OUTPUT + 1> &part) {
        arguments own = args;
        own.walk = part.walk();
        for (int i = 0; i <= OUTPUT; i++) {
            operand &o = own.operands[i];
            if (o.data) o.data += part.origins[i] * (int64_t)tc_type_size(o.type);
        }
        return tc_launch(kernel, tc_grid_for(own.walk.count), stream, own);
    });
}
