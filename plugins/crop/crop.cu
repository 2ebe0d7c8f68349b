/* TC_PRIM_Crop on the GPU. A block makes one row of a region's cells. Neighbouring threads take
 * neighbouring channels, 16 bytes each, so a warp reads and writes whole cache lines. */
#include "plugins/common/launchers.h"
#include "plugins/common/packs.cuh"
#include "plugins/crop/geometry.h"

namespace {

__device__ float mix(float a, float b, float fraction) {
    return fmaf(fraction, b - a, a);
}

/* `pixels` points at this thread's channels of the image's first pixel. */
template <typename T, int N>
__device__ void read_sample(const tc_crop_params &crop, const tc_crop_map &map, const T *pixels,
                            tc_crop_taps taps, float (&values)[N]) {
    const tc_crop_tap y = taps.y, x = taps.x;
    if (y.low < 0 || x.low < 0) {
        for (float &value : values) value = crop.outside;
        return;
    }
    const T *top = pixels + map.pitch * map.width * y.low;
    const T *bottom = pixels + map.pitch * map.width * y.high;
    tc_load_floats(top + map.pitch * x.low, values);
    if (crop.rounding != TC_CROP_BILINEAR) return;
    float top_right[N], bottom_left[N], bottom_right[N];
    tc_load_floats(top + map.pitch * x.high, top_right);
    tc_load_floats(bottom + map.pitch * x.low, bottom_left);
    tc_load_floats(bottom + map.pitch * x.high, bottom_right);
    const float down = y.fraction, right = x.fraction, up = 1 - down, left = 1 - right;
    if (crop.reduction == TC_CROP_MAX_TERM) {
        for (int c = 0; c < N; c++)
            values[c] = fmaxf(fmaxf(up * left * values[c], up * right * top_right[c]),
                              fmaxf(down * left * bottom_left[c], down * right * bottom_right[c]));
        return;
    }
    for (int c = 0; c < N; c++)
        values[c] = mix(mix(values[c], top_right[c], right),
                        mix(bottom_left[c], bottom_right[c], right), down);
}

template <typename T, int N>
__device__ void compute_cell(const tc_crop_params &crop, const tc_region &r, const tc_crop_map &map,
                             const T *pixels, int row, int column, float (&cell)[N]) {
    const tc_sample_span rows = tc_cell_samples(&crop, &r.y, row);
    const tc_sample_span columns = tc_cell_samples(&crop, &r.x, column);
    for (float &value : cell) value = r.empty;
    for (int i = rows.first; i < rows.end; i++) {
        const tc_crop_tap y = tc_sample_tap(&crop, &r.y, row, i);
        for (int j = columns.first; j < columns.end; j++) {
            float values[N];
            read_sample(crop, map, pixels, tc_sample_taps(&crop, &r, y, row, i, column, j), values);
            const bool first = i == rows.first && j == columns.first;
            if (crop.reduction == TC_CROP_MEAN)
                for (int c = 0; c < N; c++) cell[c] = fmaf(values[c], r.weight, cell[c]);
            else
                for (int c = 0; c < N; c++)
                    cell[c] = first ? values[c] : tc_greater(values[c], cell[c]);
        }
    }
}

template <typename T, int N>
__device__ void pool_bins(const tc_crop_params &crop, const tc_region &r, const tc_crop_map &map,
                          const T *pixels, int row, int column, float (&cell)[N]) {
    const tc_sample_span rows = tc_cell_window(&r.y.window, row);
    const tc_sample_span columns = tc_cell_window(&r.x.window, column);
    for (float &value : cell) value = 0;
    for (int i = rows.first; i < rows.end; i++) {
        for (int j = columns.first; j < columns.end; j++) {
            float bin[N];
            compute_cell(crop, r, map, pixels, i, j, bin);
            const bool first = i == rows.first && j == columns.first;
            for (int c = 0; c < N; c++) cell[c] = first ? bin[c] : tc_greater(bin[c], cell[c]);
        }
    }
}

template <typename T, int N> __device__ void clear_row(const tc_crop_problem &p, T *cells) {
    const float zeros[N] = {};
    for (int column = (int)threadIdx.y; column < p.params.cells[1]; column += (int)blockDim.y)
        for (int64_t c = threadIdx.x * N; c < p.channels; c += blockDim.x * N)
            tc_store_floats(cells + column * p.output_pitch + c, zeros);
}

/* The commonest crops have code of their own, which needs half the registers. */
enum class variant { any, tensorrt, align_mean, pooled_bins };

template <typename T, int N, variant V>
__global__ void crop_rows(tc_crop_problem p, tc_needed_rows live, tc_fault_word *fault) {
    tc_await_earlier_kernels();
    p.params.pools_bins = V == variant::pooled_bins;
    if (V != variant::any) {
        p.params.kind = V == variant::tensorrt ? TC_CROP_TENSORRT : TC_CROP_ALIGN;
        p.params.reduction = V == variant::tensorrt ? TC_CROP_MAX : TC_CROP_MEAN;
        p.params.rounding = TC_CROP_BILINEAR;
    }
    const unsigned region = blockIdx.x / p.params.cells[0], row = blockIdx.x % p.params.cells[0];
    T *cells = static_cast<T *>(p.output) + p.output_pitch * p.params.cells[1] * blockIdx.x;
    if (tc_is_spare_row(live, region) || !tc_crop_has_map(&p, region)) {
        clear_row<T, N>(p, cells);
        return;
    }
    const int64_t image = tc_crop_image(&p, region);
    if (image < 0 || image >= p.batch) {
        tc_report_fault(fault, TC_FAULT_BATCH_INDEX, image);
        return;
    }
    tc_crop_map map;
    const tc_region r = tc_crop_region(&p, region, &map);
    const T *pixels = static_cast<const T *>(map.data) + image * map.height * map.width * map.pitch;
    for (int column = (int)threadIdx.y; column < p.params.cells[1]; column += (int)blockDim.y) {
        for (int64_t c = threadIdx.x * N; c < p.channels; c += blockDim.x * N) {
            float cell[N];
            if constexpr (V == variant::pooled_bins)
                pool_bins(p.params, r, map, pixels + c, (int)row, column, cell);
            else
                compute_cell(p.params, r, map, pixels + c, (int)row, column, cell);
            tc_store_floats(cells + column * p.output_pitch + c, cell);
        }
    }
}

template <typename T, int N>
cudaError_t launch(const tc_crop_problem &p, tc_needed_rows live, tc_fault_word *fault,
                   cudaStream_t stream) {
    const int64_t packs = p.channels / N, columns = p.params.cells[1];
    const int64_t across = packs < TC_BLOCK_SIZE ? packs : TC_BLOCK_SIZE;
    const int64_t down = columns < TC_BLOCK_SIZE / across ? columns : TC_BLOCK_SIZE / across;
    const dim3 blocks = tc_grid_for(p.regions * p.params.cells[0], 1).blocks;
    auto kernel = crop_rows<T, N, variant::any>;
    if constexpr (N > 1) {
        if (p.params.kind == TC_CROP_TENSORRT) kernel = crop_rows<T, N, variant::tensorrt>;
        if (p.params.kind == TC_CROP_ALIGN && p.params.reduction == TC_CROP_MEAN)
            kernel = crop_rows<T, N, variant::align_mean>;
    }
    if (p.params.pools_bins) kernel = crop_rows<T, N, variant::pooled_bins>;
    return tc_launch(kernel, {blocks, dim3((unsigned)across, (unsigned)down)}, stream, p, live,
                     fault);
}

} // namespace

cudaError_t tc_launch_crop(const tc_crop_problem *p, tc_needed_rows live, tc_fault_word *fault,
                           cudaStream_t stream) {
    uintptr_t addresses = reinterpret_cast<uintptr_t>(p->output);
    int64_t counts = p->channels | p->output_pitch;
    for (const tc_crop_map &map : p->maps) {
        addresses |= reinterpret_cast<uintptr_t>(map.data);
        counts |= map.pitch;
    }
    return tc_with_pack(p->element_size, addresses, counts, [&](auto pack) {
        return launch<typename decltype(pack)::element, decltype(pack)::lanes>(*p, live, fault,
                                                                               stream);
    });
}
