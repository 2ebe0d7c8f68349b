/* Runs a fused elementwise program in one pass. Each thread interprets it for a vector of elements,
 * so decoding is shared by the lanes, and every branch is taken by the whole grid alike. */
#include "cuda/kernels/opcodes.cuh"

namespace {

constexpr int OUTPUT = TC_PROGRAM_INPUTS;

struct operand {
    void *data;
    tercel_type type;
    int repeats; /* along the last axis */
};

struct arguments {
    tc_walk<OUTPUT + 1> walk;
    operand operands[OUTPUT + 1];
    tc_cuda_program program;
    int *overflow;
};

template <int N> __device__ void load_vector(const operand &from, int64_t at, float (&v)[N]) {
    switch (from.type) {
    case TERCEL_FLOAT32: tc_load_floats(static_cast<const float *>(from.data) + at, v); break;
    case TERCEL_FLOAT16: tc_load_floats(static_cast<const __half *>(from.data) + at, v); break;
    case TERCEL_UINT8: tc_load_floats(static_cast<const uint8_t *>(from.data) + at, v); break;
    default: tc_load_floats(static_cast<const int8_t *>(from.data) + at, v);
    }
}

template <int N> __device__ void copy_lanes(const float (&from)[N], float (&to)[N]) {
    TC_UNROLL
    for (int lane = 0; lane < N; lane++) to[lane] = from[lane];
}

/* `v` comes in holding the previous result. */
template <int N>
__device__ void fetch(const arguments &args, tc_operand_source source, int64_t index,
                      const float (*saved)[N], float (&v)[N]) {
    if (source.origin == TC_FROM_PREVIOUS) return;
    if (source.origin == TC_FROM_SAVED) return copy_lanes(saved[source.index], v);
    float single[1] = {source.number};
    if (source.origin == TC_FROM_INPUT) {
        const operand input = args.operands[source.index];
        const int64_t at = args.walk.offset(index, source.index);
        if (!input.repeats) return load_vector(input, at, v);
        load_vector(input, at, single);
    }
    tc_map(v, [&](float) { return single[0]; });
}

template <int N> __global__ void run_program(const __grid_constant__ arguments args) {
    const int64_t index = tc_thread_index();
    if (index >= args.walk.count) return;
    float a[N] = {}, b[N];
    float saved[TC_PROGRAM_LENGTH][N]; /* local memory, which a plain chain never touches */
    TC_KEEP_LOOP
    for (int i = 0; i < args.program.length; i++) {
        const tc_cuda_instruction &step = args.program.code[i];
        copy_lanes(a, b);
        fetch(args, step.a, index, saved, a);
        fetch(args, step.b, index, saved, b);
        tc_apply(step.operation, a, b);
        if (step.save >= 0) copy_lanes(a, saved[step.save]);
    }
    const operand &y = args.operands[OUTPUT];
    const int64_t at = args.walk.offset(index, OUTPUT);
    if (y.type != TERCEL_FLOAT16) return tc_store_floats(static_cast<float *>(y.data) + at, a);
    tc_watch_range(a, args.overflow);
    tc_store_floats(static_cast<__half *>(y.data) + at, a);
}

bool has_vectors(const tc_layout<OUTPUT + 1> &layout, const arguments &args, int lanes) {
    for (int i = 0; i <= OUTPUT; i++) {
        const operand &o = args.operands[i];
        if (!o.repeats && !layout.has_vectors(i, o.data, tc_type_size(o.type), lanes)) return false;
    }
    return true;
}

} // namespace

cudaError_t tc_launch_program(const tc_cuda_program *program, const tc_tensor *const *inputs,
                              const tc_tensor *y, int *overflow, cudaStream_t stream) {
    arguments args = {};
    tc_layout<OUTPUT + 1> layout = {y->shape};
    for (int i = 0; i <= OUTPUT; i++) {
        if (i < OUTPUT && !(program->read_inputs >> i & 1)) continue;
        const tc_tensor *tensor = i < OUTPUT ? inputs[i] : y;
        tc_broadcast_strides(tensor, &y->shape, layout.strides[i]);
        args.operands[i] = {tensor->data, tensor->type};
    }
    layout.merge();
    for (int i = 0; i < OUTPUT; i++) args.operands[i].repeats = layout.last_stride(i) == 0;
    const bool eight = y->type == TERCEL_FLOAT16 && has_vectors(layout, args, 8);
    const int lanes = eight ? 8 : has_vectors(layout, args, 4) ? 4 : 1;
    layout.group(layout.shape.rank - 1, lanes);
    args.walk = layout.walk();
    args.program = *program;
    args.overflow = overflow;
    const auto kernel = lanes == 8 ? run_program<8> : lanes == 4 ? run_program<4> : run_program<1>;
    return tc_launch(kernel, tc_grid_for(args.walk.count), stream, args);
}
