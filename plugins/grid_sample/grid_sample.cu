/* TC_PRIM_GridSample on the GPU: a thread for each 16 bytes of a point's channels. */
#include "plugins/common/launchers.h"
#include "plugins/common/packs.cuh"

namespace {

template <typename T, int N, int TAPS>
__global__ void sample_points(tc_grid_problem p, int *overflow) {
    tc_await_earlier_kernels();
    const int64_t packs = p.channels / N, item = tc_thread_index(), point = item / packs;
    if (point >= p.points) return;
    const int64_t c = (item - point * packs) * N, image = point / p.image_points;
    const T *pixels = static_cast<const T *>(p.x) + image * p.height * p.width * p.x_pitch + c;
    const float *at = p.grid + point * p.grid_pitch;
    const tc_grid_taps x = tc_grid_locate(&p.params, TAPS, at[0], p.width);
    const tc_grid_taps y = tc_grid_locate(&p.params, TAPS, at[1], p.height);
    float sums[N] = {};
    for (int i = 0; i < TAPS; i++) {
        for (int j = 0; j < TAPS; j++) {
            if (y.pixel[i] < 0 || x.pixel[j] < 0) continue;
            float values[N];
            tc_load_floats(pixels + ((int64_t)y.pixel[i] * p.width + x.pixel[j]) * p.x_pitch,
                           values);
            for (int k = 0; k < N; k++)
                sums[k] = fmaf(y.weight[i] * x.weight[j], values[k], sums[k]);
        }
    }
    /* Only the cubic filter overshoots. */
    if constexpr (TAPS == 4 && sizeof(T) == sizeof(__half)) tc_watch_range(sums, overflow);
    tc_store_floats(static_cast<T *>(p.output) + point * p.output_pitch + c, sums);
}

template <typename T, int N>
cudaError_t launch(const tc_grid_problem &p, int *overflow, cudaStream_t stream) {
    const auto kernel = p.params.taps == 1   ? sample_points<T, N, 1>
                        : p.params.taps == 2 ? sample_points<T, N, 2>
                                             : sample_points<T, N, 4>;
    return tc_launch(kernel, tc_grid_for(p.points * (p.channels / N)), stream, p, overflow);
}

} // namespace

cudaError_t tc_launch_grid_sample(const tc_grid_problem *p, int *overflow, cudaStream_t stream) {
    const uintptr_t addresses =
        reinterpret_cast<uintptr_t>(p->x) | reinterpret_cast<uintptr_t>(p->output);
    return tc_with_pack(p->element_size, addresses, p->channels | p->x_pitch | p->output_pitch,
                        [&](auto pack) {
                            return launch<typename decltype(pack)::element, decltype(pack)::lanes>(
                                *p, overflow, stream);
                        });
}
