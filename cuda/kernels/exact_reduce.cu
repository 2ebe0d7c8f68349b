/* A team of threads folds each output's terms, which may lie along any set of axes. A few long
 * lines are first folded in parts, by several blocks each, into a workspace of [parts, outputs]. */
#include "cuda/kernels/exact_reduce.h"
#include "cuda/kernels/lines.cuh"
#include "cuda/kernels/scalar_codes.cuh"

namespace {

struct pass {
    tc_lines lines;
    tc_walk<1> outputs, terms; /* to an output's first term, and from there to the others */
    tc_scalars x, y;
    tc_scalar_code fold;
    double term_norm, norm; /* the first is 0 once the terms have been raised to it */
    bool exponentiates;
    tc_reduce_finish finish;
    int64_t length;
};

__device__ double mapped(const pass &p, double term, double peak) {
    if (p.exponentiates) return exp(term - peak);
    if (p.term_norm == 0) return term;
    return p.term_norm == 1 ? fabs(term) : p.term_norm == 2 ? term * term : pow(fabs(term), p.norm);
}

__device__ int64_t mapped(const pass &p, int64_t term, int64_t) {
    if (p.term_norm == 2) return tc_times(term, term);
    return p.term_norm == 1 && term < 0 ? tc_times(term, -1) : term;
}

__device__ double finished(const pass &p, double total, double peak) {
    switch (p.finish) {
    case TC_FINISH_AVERAGE: return total / (double)p.length;
    case TC_FINISH_ROOT: return p.norm == 2 ? sqrt(total) : pow(total, 1 / p.norm);
    case TC_FINISH_LOGARITHM: return log(total) + peak;
    default: return total;
    }
}

__device__ int64_t finished(const pass &p, int64_t total, int64_t) {
    return p.finish == TC_FINISH_AVERAGE ? total / p.length : total;
}

/* The whole block must call it. */
template <typename V, typename Map>
__device__ V fold_part(const pass &p, const tc_line &line, tc_scalar_code code, Map map) {
    const int64_t first = line.length ? p.outputs.offset(line.number, 0) : 0;
    V total = tc_fold_identity<V>(code);
    TC_KEEP_LOOP
    for (int64_t k = (int64_t)blockIdx.y * p.lines.team + line.member; k < line.length;
         k += (int64_t)gridDim.y * p.lines.team)
        total = tc_fold(code, total, map(p.x.load<V>(first + p.terms.offset(k, 0))));
    return p.lines.reduce(total, [=](V a, V b) { return tc_fold(code, a, b); });
}

template <typename V> __global__ void fold_lines(const __grid_constant__ pass p) {
    tc_await_earlier_kernels();
    const tc_line line = p.lines.mine();
    V peak = 0;
    if (p.exponentiates)
        peak = fold_part<V>(p, line, TC_SCALAR_MAXIMUM, [](V term) { return term; });
    if (isinf((double)peak)) peak = 0;
    const V total = fold_part<V>(p, line, p.fold, [&](V term) { return mapped(p, term, peak); });
    if (line.member == 0 && line.number < p.lines.count)
        p.y.store(blockIdx.y * p.lines.count + line.number, finished(p, total, peak));
}

tc_walk<1> walk_of(const tc_shape &shape, const tc_shape &whole) {
    tc_layout<1> layout = {shape};
    tc_shape_strides(&whole, layout.strides[0]);
    layout.merge();
    return layout.walk();
}

pass pass_over(const tc_reduced_shapes &shapes) {
    tc_shape whole = shapes.kept;
    for (int axis = 0; axis < whole.rank; axis++) whole.dims[axis] *= shapes.folded.dims[axis];
    pass p = {};
    p.outputs = walk_of(shapes.kept, whole);
    p.terms = walk_of(shapes.folded, whole);
    const bool terms_adjoin = p.terms.strides[0][p.terms.rank - 1] == 1;
    const int64_t count = p.outputs.count;
    const tc_shape lines = {3, {terms_adjoin ? count : 1, p.terms.count, terms_adjoin ? 1 : count}};
    p.lines = tc_lines_for(&lines, 1, 2);
    return p;
}

/* Exponentials are taken from the peak of a whole line, so such a line stays in one block. */
int64_t parts_for(const tc_exact_reduction &reduction, const tc_lines &lines) {
    return reduction.what.exponentiates ? 1 : lines.parts();
}

cudaError_t launch(const pass &p, bool is_real, int64_t parts, cudaStream_t stream) {
    tc_grid grid = p.lines.grid();
    grid.blocks.y = (unsigned)parts;
    return tc_launch(is_real ? fold_lines<double> : fold_lines<int64_t>, grid, stream, p);
}

} // namespace

size_t tc_exact_reduce_workspace(const tc_exact_reduction *reduction) {
    const tc_lines lines = pass_over(reduction->shapes).lines;
    const int64_t parts = parts_for(*reduction, lines);
    return parts > 1 ? parts * lines.count * sizeof(double) : 0;
}

cudaError_t tc_launch_exact_reduce(const tc_exact_reduction *reduction, const tc_tensor *x,
                                   const tc_tensor *y, void *workspace, cudaStream_t stream) {
    const tc_reduction &what = reduction->what;
    const bool is_real = tc_type_is(x->type, TC_FLOATS) || what.finish == TC_FINISH_ROOT ||
                         what.finish == TC_FINISH_LOGARITHM;
    pass first = pass_over(reduction->shapes);
    const int64_t parts = parts_for(*reduction, first.lines), count = first.lines.count;
    pass second = pass_over({{2, {1, count}}, {2, {parts, 1}}});
    first.x = tc_scalars_of(x);
    first.y = second.x = {workspace, is_real ? TERCEL_FLOAT64 : TERCEL_INT64};
    first.fold = second.fold = tc_fold_code(&what);
    first.term_norm = first.norm = second.norm = reduction->norm;
    first.exponentiates = what.exponentiates;
    pass &last = parts > 1 ? second : first;
    last.y = tc_scalars_of(y);
    last.finish = what.finish;
    last.length = first.terms.count;
    const cudaError_t error = launch(first, is_real, parts, stream);
    return error || parts == 1 ? error : launch(second, is_real, 1, stream);
}
