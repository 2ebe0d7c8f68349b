/* A thread for each output or sample, and a plain loop for its sum. */
#include "cuda/kernels/plain_product.h"

#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/window.cuh"

#include <type_traits>

namespace {

constexpr int NOISE_RUN = 32; /* elements for each thread */

struct arguments {
    tc_plain_product product;
    tc_buffers buffers;
    float scalars[TC_INTEGER_SCALARS];
    tc_image_grid grid;
    tc_spot_check check; /* without samples, every output is written instead */
};

/* The finalizer of SplitMix64. */
__device__ uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* One sample in eight lies at each end of an axis. */
__device__ int64_t sample_along(int64_t sample, int axis, int64_t size) {
    const uint64_t bits = scramble(4 * sample + axis + 1);
    return bits % 8 == 0 ? 0 : bits % 8 == 1 ? size - 1 : (int64_t)(bits / 8 % size);
}

__device__ tc_position position_of(const arguments &args, int64_t index) {
    const tc_plain_product &p = args.product;
    if (args.check.samples == 0 || args.check.samples >= args.grid.count)
        return args.grid.position<1>(index);
    return {sample_along(index, 0, p.images), sample_along(index, 1, p.y.height),
            sample_along(index, 2, p.y.width), sample_along(index, 3, p.groups * p.group_outputs)};
}

__device__ int64_t offset_in(const tc_images &t, int64_t image, int64_t row, int64_t column) {
    return image * t.image_step + (row * t.width + column) * t.pixel_step;
}

/* The input position that reaches `output` through `tap`, or a negative number. */
__device__ int64_t source_of(const tc_plain_product &p, int axis, int64_t output, int64_t tap) {
    const int64_t shift = tap * p.window.dilation[axis] - p.window.pad_begin[axis];
    const int64_t stride = p.window.stride[axis];
    if (!p.transposed) return output * stride + shift;
    return (output - shift) % stride == 0 ? (output - shift) / stride : -1;
}

template <typename T> __device__ float multiply_add(T a, T b, float sum) {
    return fmaf(tc_to_float(a), tc_to_float(b), sum);
}

__device__ int multiply_add(int8_t a, int8_t b, int sum) {
    return sum + a * b;
}

template <typename T> __device__ float sum_at(const arguments &args, const tc_position &at) {
    const tc_plain_product &p = args.product;
    const int64_t group = at.channel / p.group_outputs;
    const T *filter = static_cast<const T *>(args.buffers.w) + at.image * p.w_step.image +
                      group * p.w_step.group + at.channel % p.group_outputs * p.w_step.output;
    std::conditional_t<std::is_same_v<T, int8_t>, int, float> sum = 0;
    for (int64_t i = 0; i < p.window.kernel[0]; i++) {
        const int64_t row = source_of(p, 0, at.row, i);
        for (int64_t j = 0; j < p.window.kernel[1] && tc_is_inside(row, p.x.height); j++) {
            const int64_t column = source_of(p, 1, at.column, j);
            if (!tc_is_inside(column, p.x.width)) continue;
            const T *x = static_cast<const T *>(args.buffers.x) +
                         offset_in(p.x, at.image, row, column) + group * p.group_inputs;
            const T *w = filter + (i * p.window.kernel[1] + j) * p.w_step.tap;
            for (int64_t k = 0; k < p.group_inputs; k++)
                sum = multiply_add(x[k], w[k * p.w_step.input], sum);
        }
    }
    return (float)sum;
}

template <typename T> __device__ float element(const void *data, int64_t index) {
    return tc_to_float(static_cast<const T *>(data)[index]);
}

/* For floats the factors are 1 and the offset is 0. */
template <typename T> __device__ float output_at(const arguments &args, const tc_position &at) {
    constexpr bool INTEGERS = std::is_same_v<T, int8_t>;
    const tc_fusion &fusion = args.product.fusion;
    const int64_t residual_at = offset_in(args.product.residual, at.image, at.row, at.column);
    const float residual =
        fusion.residual ? element<T>(args.buffers.residual, residual_at + at.channel) : 0;
    const float factor = args.scalars[TC_RESIDUAL_FACTOR];
    float v[1] = {sum_at<T>(args, at)};
    if (INTEGERS) v[0] *= element<float>(args.buffers.scale, at.channel);
    if (fusion.bias)
        v[0] += element<std::conditional_t<INTEGERS, float, T>>(args.buffers.bias, at.channel);
    if (fusion.residual && !fusion.epilogue.residual_last) v[0] = (v[0] + residual) * factor;
    tc_activate_lanes(fusion.epilogue.activation, v);
    if (fusion.residual && fusion.epilogue.residual_last) v[0] = v[0] * factor + residual;
    return v[0] * args.scalars[TC_OUTPUT_FACTOR] + args.scalars[TC_OUTPUT_OFFSET];
}

template <typename T> __device__ T rounded(float value) {
    return tc_from_float<T>(value);
}

template <> __device__ int8_t rounded<int8_t>(float value) {
    return (int8_t)rintf(fminf(fmaxf(value, INT8_MIN), INT8_MAX));
}

template <typename T, typename Output>
__global__ void compute(const __grid_constant__ arguments args, int64_t threads) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= threads) return;
    const tc_position at = position_of(args, index);
    Output *y = static_cast<Output *>(args.buffers.y) +
                offset_in(args.product.y, at.image, at.row, at.column) + at.channel;
    const Output output = rounded<Output>(output_at<T>(args, at));
    if (args.check.samples == 0) {
        *y = output;
        return;
    }
    const float expected = tc_to_float(output), error = fabsf(tc_to_float(*y) - expected);
    const bool is_close = error <= args.check.absolute + args.check.relative * fabsf(expected);
    if (!is_close) *args.check.wrong = 1;
}

template <typename T>
__global__ void make_noise(T *data, int64_t count, float bound, uint32_t seed) {
    tc_await_earlier_kernels();
    const int64_t first = tc_thread_index() * NOISE_RUN;
    uint64_t state = scramble(first + ((uint64_t)seed << 48));
    for (int64_t i = first; i < first + NOISE_RUN && i < count; i++) {
        state = state * 6364136223846793005 + 1442695040888963407; /* Knuth's generator */
        data[i] = rounded<T>((float)(int32_t)(state >> 32) * 0x1p-31f * bound);
    }
}

} // namespace

cudaError_t tc_launch_spot_check(const tc_plain_product *p, const tc_buffers *buffers,
                                 const tc_spot_check *check, cudaStream_t stream) {
    const tc_tensor y = {p->output_type,
                         {4, {p->images, p->y.height, p->y.width, p->groups * p->group_outputs}}};
    arguments args = {*p, *buffers, {1, 1, 0}, tc_image_grid_for(&y, 1), *check};
    if (p->type == TERCEL_INT8) memcpy(args.scalars, buffers->scalars, sizeof args.scalars);
    const int64_t threads =
        check->samples ? TC_MIN(check->samples, args.grid.count) : args.grid.count;
    const auto kernel = p->type == TERCEL_FLOAT32       ? compute<float, float>
                        : p->type == TERCEL_FLOAT16     ? compute<__half, __half>
                        : p->output_type == TERCEL_INT8 ? compute<int8_t, int8_t>
                                                        : compute<int8_t, float>;
    return tc_launch(kernel, tc_grid_for(threads), stream, args, threads);
}

cudaError_t tc_launch_plain_product(const tc_plain_product *product, const tc_buffers *buffers,
                                    cudaStream_t stream) {
    const tc_spot_check none = {};
    return tc_launch_spot_check(product, buffers, &none, stream);
}

cudaError_t tc_launch_noise(tercel_type type, void *data, int64_t count, float bound, uint32_t seed,
                            cudaStream_t stream) {
    const auto launch = [&](auto element) {
        using T = decltype(element);
        return tc_launch(make_noise<T>, tc_grid_for(tc_divide_up(count, NOISE_RUN)), stream,
                         static_cast<T *>(data), count, bound, seed);
    };
    return type == TERCEL_INT8 ? launch(int8_t()) : tc_with_float(type, launch);
}
