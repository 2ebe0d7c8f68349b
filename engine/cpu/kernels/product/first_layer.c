/* The product for a network's first layer. Its depth is only 27, so a general tile would spend as
 * long setting out as multiplying. With the pitch known, one pointer serves twice as many rows.
 *
 *   for each 12 output pixels, or 6     their sums stay in registers; the one panel stays in L1
 *     for each row of the window        a segment of the NHWC image, read where it lies
 *       for k in its pixels' channels
 *         sum[pixel][vector] += broadcast(segment[6 * pixel + k]) * panel[k][vector] */
#include "engine/cpu/kernels/activate.h"
#include "engine/cpu/kernels/product/float32.h"

typedef tc_vec sums[TC_FIRST_LAYER_ROWS * TC_FIRST_LAYER_VECTORS];

TC_INLINE void multiply(int rows, int vectors, sums sum, const tc_gemm_args *g, const float *a) {
    const float *w = g->panels;
    for (int64_t more = g->more_segments; more >= 0; more--, a += g->segment_stride)
        for (const float *at = a, *end = a + g->depth; at != end; at++, w += vectors * TC_LANES) {
            tc_vec weights[TC_FIRST_LAYER_VECTORS];
            TC_FOR (v, vectors) weights[v] = tc_load(w + v * TC_LANES);
            TC_FOR (r, rows)
                TC_FOR (v, vectors)
                    sum[r * vectors + v] = tc_accumulate(
                        sum[r * vectors + v], tc_splat(at[r * TC_FIRST_LAYER_PITCH]), weights[v]);
        }
}

/* The last tile overlaps the one before it. */
TC_INLINE void tiles(int vectors, int64_t last_lanes, const tc_gemm_args *arguments) {
    const tc_gemm_args g = *arguments; /* which no store can then be thought to change */
    const int rows = TC_FIRST_LAYER_ROWS / (TC_LANES == 16 ? 1 : vectors);
    for (int64_t next = 0; next < g.rows; next += rows) {
        const int64_t row = TC_MIN(next, g.rows - rows);
        sums sum;
        TC_FOR (v, vectors) {
            const int64_t lanes = v < vectors - 1 ? TC_LANES : last_lanes;
            const tc_vec bias = g.bias ? tc_load_some(g.bias + v * TC_LANES, lanes) : tc_splat(0);
            TC_FOR (r, rows) sum[r * vectors + v] = bias;
        }
        multiply(rows, vectors, sum, &g, g.a.data + row * TC_FIRST_LAYER_PITCH);
        tc_clamp_sums(&g.activation, rows * vectors, sum);
        float *y = g.y.data + row * g.y.pitch;
        TC_FOR (r, rows) {
            TC_FOR (v, vectors)
                tc_store_some(y + v * TC_LANES, sum[r * vectors + v],
                              v < vectors - 1 ? TC_LANES : last_lanes);
            y += g.y.pitch;
        }
    }
}

void tc_multiply_first_layer(const tc_gemm_args *args) {
    const int64_t rest = args->columns % TC_LANES;
    if (args->columns == TC_LANES)
        tiles(1, TC_LANES, args);
    else if (args->columns < TC_LANES)
        tiles(1, rest, args);
    else if (rest == 0)
        tiles(2, TC_LANES, args);
    else
        tiles(2, rest, args);
}
