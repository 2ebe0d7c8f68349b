/* TC_PRIM_DeformableAttention on the CPU, for a padding of zeros. No branch depends on a location.
 *
 *   for each head, and each vector of queries    shared among the threads
 *     for each point                             its weight, and its corners' places and shares
 *     for each query, and up to four vectors of channels
 *       for each corner of each point            sum += share * pixel */
#include "engine/cpu/kernels/vector_math.h"
#include "engine/cpu/kernels/weights.h"
#include "plugins/deformable_attention/deformable_attention.h"

enum { CORNERS = 4, VECTORS_AT_ONCE = 4 };

typedef struct corner {
    tc_ivec places; /* in the head's pixels; -1 in the padding */
    tc_vec shares;
} corner;

typedef struct item {
    const tc_operands *operands;
    const tc_deformable_params *params;
    int64_t image, head, query, lanes;
    corner *corners;
    tc_vec *weights;
} item;

static int64_t thread_floats(const tc_deformable_params *p) {
    return tc_round_up((int64_t)p->points * (2 * CORNERS + 1) * TC_LANES, 16);
}

static tc_status prepare(tc_setup *setup) {
    tc_add_scratch(setup, thread_floats(setup->operands.params));
    return TERCEL_OK;
}

static float *first_of(const item *at, const tc_tensor *tensor, const tc_head_layout *layout) {
    return (float *)tensor->data + tc_head_start(layout, at->image, at->head) +
           at->query * layout->token;
}

static void find_weights(const item *at) {
    const tc_deformable_params *p = at->params;
    const float *first = first_of(at, at->operands->inputs[TC_IN_POINT_WEIGHTS], &p->weights);
    tc_vec largest = tc_splat(-INFINITY), sum = tc_splat(0);
    for (int64_t i = 0; i < p->points; i++) {
        at->weights[i] =
            tc_load_strided(first + i * p->weights.element, p->weights.token, at->lanes);
        largest = tc_max(largest, at->weights[i]);
    }
    if (!p->has_softmax) return;
    for (int i = 0; i < p->points; i++)
        sum += at->weights[i] = tc_exp_nearly_everywhere(at->weights[i] - largest);
    for (int i = 0; i < p->points; i++) at->weights[i] /= sum;
}

TC_INLINE tc_vec combine(tc_opcode code, tc_vec so_far, tc_vec term) {
    switch (code) {
    case TC_ADD: return so_far + term;
    case TC_SUBTRACT: return so_far - term;
    case TC_MULTIPLY: return so_far * term;
    case TC_DIVIDE: return so_far / term;
    default: return term;
    }
}

/* Gives x and y. */
TC_INLINE void locate(const item *at, const tc_feature_map *map, int64_t point, tc_vec *location) {
    const tc_deformable_params *p = at->params;
    for (int i = 0; i < p->term_count; i++) {
        const tc_location_term *term = &p->terms[i];
        const tc_tensor *tensor = tc_operand(at->operands, TC_IN_LOCATION_TERMS + i);
        const float *first = tensor ? first_of(at, tensor, &term->layout) + map->terms[i].offset +
                                          (point - map->first_point) * map->terms[i].point_stride
                                    : NULL;
        TC_FOR (axis, 2) {
            const tc_vec value = first ? tc_load_strided(first + axis * term->layout.element,
                                                         term->layout.token, at->lanes)
                                       : tc_splat(term->number);
            location[axis] = combine(term->code, location[axis], value);
        }
    }
}

typedef struct taps {
    tc_ivec places[2], inside[2];
    tc_vec weights[2];
} taps;

/* As tc_grid_locate(), whose NaN also lies before the start. */
TC_INLINE taps taps_along(const item *at, tc_vec coordinate, int32_t size, int32_t stride) {
    const tc_vec exact = at->params->sampling.align_corners
                             ? (coordinate + 1) * 0.5F * (float)(size - 1)
                             : ((coordinate + 1) * (float)size - 1) * 0.5F;
    const tc_vec place = tc_min(tc_max(exact, tc_splat(-2)), tc_splat((float)size + 2));
    const tc_ivec truncated = __builtin_convertvector(place, tc_ivec);
    const tc_ivec whole = truncated + (__builtin_convertvector(truncated, tc_vec) > place);
    const tc_vec fraction = place - __builtin_convertvector(whole, tc_vec);
    taps t = {.weights = {1 - fraction, fraction}};
    TC_FOR (i, 2) {
        t.inside[i] = (whole + i >= 0) & (whole + i < size);
        t.places[i] = ((whole + i) & t.inside[i]) * stride;
    }
    return t;
}

static void find_corners(const item *at) {
    const tc_deformable_params *p = at->params;
    const tc_feature_map *map = p->maps;
    for (int point = 0; point < p->points; point++) {
        if (map + 1 < p->maps + p->map_count && point == map[1].first_point) map++;
        tc_vec location[2] = {0};
        locate(at, map, point, location);
        const taps x = taps_along(at, location[0], map->width, map->column_stride),
                   y = taps_along(at, location[1], map->height, map->row_stride);
        TC_FOR (i, CORNERS)
            at->corners[point * CORNERS + i] =
                (corner){.places = (map->offset + y.places[i / 2] + x.places[i % 2]) |
                                   ~(y.inside[i / 2] & x.inside[i % 2]),
                         .shares = y.weights[i / 2] * x.weights[i % 2] * at->weights[point]};
    }
}

/* The padding is multiplied too, so that a weight that is not finite shows in the result. */
TC_INLINE void sum_channels(int vectors, int64_t last_lanes, const item *at, int lane,
                            int64_t channel) {
    static const float zeros[VECTORS_AT_ONCE * TC_LANES];
    const tc_deformable_params *p = at->params;
    const float *const bases[2] = {
        first_of(at, at->operands->inputs[TC_IN_MAPS], &p->pixels) + channel, zeros + 1};
    tc_vec sums[2][VECTORS_AT_ONCE] = {0};
    for (const corner *c = at->corners; c < at->corners + p->points * CORNERS;)
        TC_FOR (chain, 2, c++) {
            const float *pixel = bases[c->places[lane] < 0] + c->places[lane];
            TC_FOR (v, vectors)
                sums[chain][v] = tc_fma(
                    tc_splat(c->shares[lane]),
                    tc_load_some(pixel + v * TC_LANES, v < vectors - 1 ? TC_LANES : last_lanes),
                    sums[chain][v]);
        }
    const int64_t step = p->output.element;
    float *y = first_of(at, at->operands->outputs[0], &p->output) +
               (int64_t)lane * p->output.token + channel * step;
    TC_FOR (v, vectors, y += TC_LANES * step) {
        const int64_t lanes = v < vectors - 1 ? TC_LANES : last_lanes;
        const tc_vec sum = sums[0][v] + sums[1][v];
        if (step == 1) tc_store_some(y, sum, lanes);
        for (int i = 0; step != 1 && i < lanes; i++) y[i * step] = sum[i];
    }
}

static void sum_query(const item *at, int lane) {
    const int64_t channels = at->params->channels;
    int64_t c = 0;
    for (; c + VECTORS_AT_ONCE * TC_LANES <= channels; c += VECTORS_AT_ONCE * TC_LANES)
        sum_channels(VECTORS_AT_ONCE, TC_LANES, at, lane, c);
    for (; c + TC_LANES <= channels; c += TC_LANES) sum_channels(1, TC_LANES, at, lane, c);
    if (c < channels) sum_channels(1, channels - c, at, lane, c);
}

static void run_items(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const tc_deformable_params *p = launch->operands.params;
    const int64_t vectors = tc_divide_up(p->queries, TC_LANES);
    corner *corners = (corner *)tc_scratch_at(launch, thread, 0);
    for (int64_t index = begin; index < end; index++) {
        const int64_t query = index % vectors * TC_LANES;
        const item at = {.operands = &launch->operands,
                         .params = p,
                         .image = index / vectors / p->heads,
                         .head = index / vectors % p->heads,
                         .query = query,
                         .lanes = TC_MIN(p->queries - query, TC_LANES),
                         .corners = corners,
                         .weights = (tc_vec *)(corners + p->points * CORNERS)};
        find_weights(&at);
        find_corners(&at);
        for (int lane = 0; lane < at.lanes; lane++) sum_query(&at, lane);
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_deformable_params *p = launch->operands.params;
    tc_parallel(launch->queue, (int64_t)p->batch * p->heads * tc_divide_up(p->queries, TC_LANES),
                p->points * (100 + CORNERS * ((double)p->channels + TC_LANES)), run_items, launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(deformable_attention,
               TC_KERNEL(TC_PRIM_DeformableAttention, "deformable_attention",
                         .supports = tc_takes_float32, .prepare = prepare, .run = run));
