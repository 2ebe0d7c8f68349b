/* TC_PRIM_Pixels on the GPU.
 *
 *     a block for each tile of 64 x 8 pixels of the result
 *         72 threads find the taps of the tile's columns and rows, and keep them in shared memory
 *         a thread for each column and for each fourth row
 *             for each tap down, for each tap across: three bytes of the frame
 *             one store of 16 bytes, if the pixel is 8 halves or 4 floats
 *
 * Taps are shared because they take float64 arithmetic, of which most cards have very little. */
#include "cuda/kernels/elements.cuh"
#include "plugins/common/launchers.h"

namespace {

constexpr int COLUMNS = 64, ROWS = 8, THREAD_ROWS = 4, LINES = COLUMNS + ROWS;

/* For each line of a tile: its columns, and then its rows. */
template <tc_filter FILTER> struct tap_table {
    /* Pillow's filter has more only where it shrinks over eight times. */
    static constexpr int KEPT = FILTER == TC_FILTER_PILLOW ? 16 : 2;

    tc_taps taps[LINES]; /* with a count of 0 in the padding */
    int32_t weights[KEPT][LINES];

    __device__ void fill(int line, tc_pixel_axis axis, int32_t at) {
        tc_taps found = {};
        if (!tc_is_padding(axis, at)) found = tc_find_taps(FILTER, axis, at - axis.offset);
        taps[line] = found;
        for (int k = 0; k < KEPT && k < found.count; k++)
            weights[k][line] = tc_tap_weight(FILTER, &found, k);
    }

    /* A constant where it can be, so that loops unroll and all their loads are in flight. */
    __device__ int32_t count(int line) const {
        return FILTER == TC_FILTER_PILLOW ? taps[line].count : 2;
    }

    __device__ int32_t weight(int line, int32_t k) const {
        return k < KEPT ? weights[k][line] : tc_tap_weight(FILTER, &taps[line], k);
    }
};

template <bool IS_NV12, tc_filter FILTER>
__device__ void blend(const tc_pixel_source &s, const tap_table<FILTER> &table, int across,
                      int down, float (&levels)[3]) {
    int32_t sums[3] = {};
    for (int32_t i = 0; i < table.count(down); i++) {
        const int32_t y = tc_tap_position(s.axes[TC_Y], &table.taps[down], i);
        int32_t row[3] = {}, pixel[3];
        for (int32_t k = 0; k < table.count(across); k++) {
            const int32_t x = tc_tap_position(s.axes[TC_X], &table.taps[across], k);
            tc_read_pixel(&s, IS_NV12, x, y, pixel);
            const int32_t weight = table.weight(across, k);
            for (int c = 0; c < 3; c++) row[c] += weight * pixel[c];
        }
        const int32_t weight = table.weight(down, i);
        for (int c = 0; c < 3; c++)
            sums[c] += tc_weigh_row(FILTER, weight, tc_end_row(FILTER, row[c]));
    }
    for (int c = 0; c < 3; c++) levels[c] = tc_end_blend(FILTER, sums[c]);
}

/* Spare channels repeat the real ones. */
template <typename T>
__device__ void store_pixel(void *output, int64_t pixel, int channels, const float (&values)[3]) {
    constexpr int WIDE = 16 / sizeof(T);
    T *target = static_cast<T *>(output) + pixel * channels;
    if (channels == WIDE) {
        float lanes[WIDE];
        for (int lane = 0; lane < WIDE; lane++) lanes[lane] = values[lane % 3];
        return tc_store_floats(target, lanes);
    }
    TC_KEEP_LOOP
    for (int first = 0; first < channels; first += 3)
        for (int c = 0; c < 3; c++)
            if (first + c < channels) target[first + c] = tc_from_float<T>(values[c]);
}

__device__ void finish_pixel(const tc_pixels_problem &p, int64_t pixel, const float (&levels)[3],
                             int *overflow) {
    float values[3];
    tc_write_pixel(&p.params, levels, values);
    if (p.params.channels == 1) values[1] = values[2] = values[0];
    const int channels = p.params.channels + p.params.spare_channels;
    if (!p.params.is_half) return store_pixel<float>(p.output, pixel, channels, values);
    tc_watch_range(values, overflow);
    store_pixel<__half>(p.output, pixel, channels, values);
}

template <tc_filter FILTER>
__global__ void make_pixels(const __grid_constant__ tc_pixels_problem p, int *overflow) {
    __shared__ tap_table<FILTER> table;
    tc_await_earlier_kernels();
    const tc_pixel_source s = p.sources[blockIdx.x];
    const int32_t left = (int32_t)blockIdx.y * COLUMNS, top = (int32_t)blockIdx.z * ROWS;
    const int across = (int)threadIdx.x, line = (int)threadIdx.y * COLUMNS + across;
    if (line < COLUMNS)
        table.fill(line, s.axes[TC_X], left + line);
    else if (line < LINES)
        table.fill(line, s.axes[TC_Y], top + line - COLUMNS);
    __syncthreads();
    const int32_t x = left + across;
    for (int row = (int)threadIdx.y; row < ROWS; row += THREAD_ROWS) {
        const int32_t y = top + row, down = COLUMNS + row;
        if (x >= p.width || y >= p.height) return;
        float levels[3] = {p.params.padding[0], p.params.padding[1], p.params.padding[2]};
        const bool is_in_frame = table.taps[across].count && table.taps[down].count;
        if (is_in_frame && s.chroma) blend<true>(s, table, across, down, levels);
        if (is_in_frame && !s.chroma) blend<false>(s, table, across, down, levels);
        finish_pixel(p, (blockIdx.x * p.height + y) * p.width + x, levels, overflow);
    }
}

} // namespace

cudaError_t tc_launch_pixels(const tc_pixels_problem *p, int *overflow, cudaStream_t stream) {
    const auto kernel = p->params.filter == TC_FILTER_OPENCV   ? make_pixels<TC_FILTER_OPENCV>
                        : p->params.filter == TC_FILTER_PILLOW ? make_pixels<TC_FILTER_PILLOW>
                                                               : make_pixels<TC_FILTER_TORCH>;
    const dim3 tiles((unsigned)p->frames, (unsigned)((p->width + COLUMNS - 1) / COLUMNS),
                     (unsigned)((p->height + ROWS - 1) / ROWS));
    return tc_launch(kernel, {tiles, dim3(COLUMNS, THREAD_ROWS)}, stream, *p, overflow);
}
