/* ArgMax, ArgMin, CumSum and CumProd: the work along lines in which position matters. */
#include "cuda/kernels/lines.cuh"
#include "cuda/kernels/scalar_codes.cuh"

namespace {

/* The team agrees on the extreme value, and then on the first or last place that holds it. */
template <typename V>
__global__ void arg_extreme(const tc_lines lines, bool largest, bool last, V worst,
                            const tc_scalars x, int64_t *y) {
    tc_await_earlier_kernels();
    const tc_line line = lines.mine();
    const auto same = [](V a, V b) { return a == b || (tc_is_nan(a) && tc_is_nan(b)); };
    const int64_t nowhere = last ? -1 : INT64_MAX;
    V best = worst;
    int64_t place = nowhere;
    for (int64_t k = line.member; k < line.length; k += lines.team) {
        const V value = x.load<V>(line.at(k)), winner = tc_extreme(largest, best, value);
        if (same(winner, value) && (last || place == nowhere || !same(best, value))) place = k;
        best = winner;
    }
    const V overall = lines.reduce(best, [=](V a, V b) { return tc_extreme(largest, a, b); });
    place = lines.reduce(same(best, overall) ? place : nowhere,
                         [=](int64_t a, int64_t b) { return tc_extreme(last, a, b); });
    if (line.member == 0 && line.number < lines.count) y[line.number] = place;
}

/* Each member folds a stretch of the line, and then writes it from the total of those before. */
template <typename V>
__global__ void accumulate(const tc_lines lines, tc_scalar_code fold, bool exclusive, bool reverse,
                           const tc_scalars x, const tc_scalars y) {
    __shared__ V totals[TC_BLOCK_SIZE];
    tc_await_earlier_kernels();
    const tc_line line = lines.mine();
    const auto at = [&](int64_t k) { return line.at(reverse ? line.length - 1 - k : k); };
    const int64_t stretch = (line.length + lines.team - 1) / lines.team;
    const int64_t first = line.member * stretch, end = TC_MIN(first + stretch, line.length);
    V total = tc_fold_identity<V>(fold);
    for (int64_t k = first; k < end; k++) total = tc_fold(fold, total, x.load<V>(at(k)));
    totals[threadIdx.x] = total;
    __syncthreads();
    total = tc_fold_identity<V>(fold);
    for (int back = line.member; back > 0; back--)
        total = tc_fold(fold, total, totals[(int)threadIdx.x - back * lines.spacing]);
    for (int64_t k = first; k < end; k++) {
        const V next = tc_fold(fold, total, x.load<V>(at(k)));
        y.store(at(k), exclusive ? total : next);
        total = next;
    }
}

} // namespace

cudaError_t tc_launch_arg_extreme(int axis, bool largest, bool last, const tc_tensor *x, int64_t *y,
                                  cudaStream_t stream) {
    const tc_lines lines = tc_lines_for(&x->shape, axis, axis + 1);
    if (tc_type_is(x->type, TC_FLOATS))
        return tc_launch(arg_extreme<double>, lines.grid(), stream, lines, largest, last,
                         largest ? -HUGE_VAL : HUGE_VAL, tc_scalars_of(x), y);
    return tc_launch(arg_extreme<int64_t>, lines.grid(), stream, lines, largest, last,
                     largest ? INT64_MIN : INT64_MAX, tc_scalars_of(x), y);
}

cudaError_t tc_launch_cumulative(int axis, tc_scalar_code fold, const tc_cumulative_params *params,
                                 const tc_tensor *x, const tc_tensor *y, cudaStream_t stream) {
    const tc_lines lines = tc_lines_for(&x->shape, axis, axis + 1);
    return tc_launch(tc_type_is(x->type, TC_FLOATS) ? accumulate<double> : accumulate<int64_t>,
                     lines.grid(), stream, lines, fold, params->exclusive, params->reverse,
                     tc_scalars_of(x), tc_scalars_of(y));
}
