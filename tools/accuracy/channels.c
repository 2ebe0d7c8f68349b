/* A channel is a slice along any axis, since layouts differ. It agrees if its error is a small
 * share of its own size.
 *
 * That alone would fail right results: a ReLU channel that barely passes zero, or a logit that is
 * small by chance, has as much noise as its neighbours and nothing to set against it. So an error
 * is excused if the channel's peers, the agreeing channels next in size, have errors like it.
 * Channels of a far larger scale are no peers: the noise of boxes says nothing about scores. */
#include "tools/accuracy/channels.h"

#include <math.h>
#include <stdlib.h>

/* The root mean square shows a fault that is spread over a channel, and the peak a local one. */
enum { RMS, PEAK, MEASURES };

enum {
    PEER_COUNT = 16,
    FEW_ELEMENTS = 4,   /* a shorter channel may be small, or free of error, by chance */
    LONG_CHANNEL = 16,  /* within an item of a batch, shorter ones are not judged again */
    FEWEST_LEVELS = 16, /* of a quantized tensor; masks and classes have fewer */
    MOST_LEVELS = 256
};

typedef struct limits {
    double share[MEASURES]; /* of a channel's size, that its error may reach */
    double rounding;        /* the relative error of one rounding */
    double peer_reach;      /* how many times larger a peer may be */
} limits;

static const limits limits_of[] = {
    [TERCEL_ARITHMETIC_FLOAT32] = {.share = {2e-3, 2e-3}, .rounding = 0x1p-22, .peer_reach = 1000},
    [TERCEL_ARITHMETIC_16_BIT] = {.share = {0.08, 0.2}, .rounding = 0x1p-10, .peer_reach = 16},
    [TERCEL_ARITHMETIC_8_BIT] = {.share = {0.2, 0.5}, .rounding = 0x1p-7, .peer_reach = 16},
};

typedef struct channel {
    double size, error;
    int64_t zeros; /* places where both tensors are 0 */
} channel;

/* The channels along one axis, by one measure. */
typedef struct axis_view {
    const limits *limits;
    double share, floor;
    double spread;  /* how many times its peers' error a channel may have */
    int64_t length; /* of each channel */
    channel *channels, *peers;
    int64_t count, peer_count;
} axis_view;

/* A tensor or an item of it, seen as [outer, channels, inner]. */
typedef struct slicing {
    const tc_tensor *got, *want;
    int64_t first, outer, count, inner;
} slicing;

typedef struct search {
    const limits *limits;
    double least_share, floor;
    channel *channels[MEASURES], *peers; /* with room for the longest axis */
    tercel_wrong_channel *wrong;
} search;

/* ---- Measuring ------------------------------------------------------------------------------- */

static void add_run(const slicing *s, int64_t at, channel *squares, channel *peaks) {
    for (const int64_t end = at + s->inner; at < end; at++) {
        const double want = tc_real_at(s->want, at), error = fabs(tc_real_at(s->got, at) - want);
        if (!isfinite(error)) continue;
        squares->size += want * want;
        squares->error += error * error;
        peaks->zeros += want == 0 && error == 0;
        peaks->size = TC_MAX(peaks->size, fabs(want));
        peaks->error = TC_MAX(peaks->error, error);
    }
}

static void measure(const slicing *s, channel *rms, channel *peaks) {
    const double length = (double)(s->outer * s->inner);
    for (int64_t c = 0; c < s->count; c++) rms[c] = peaks[c] = (channel){0};
    for (int64_t run = 0; run < s->outer * s->count; run++)
        add_run(s, s->first + run * s->inner, &rms[run % s->count], &peaks[run % s->count]);
    for (int64_t c = 0; c < s->count; c++)
        rms[c] = (channel){.size = sqrt(rms[c].size / length),
                           .error = sqrt(rms[c].error / length),
                           .zeros = peaks[c].zeros};
}

static double largest_finite(const tc_tensor *tensor) {
    double peak = 0;
    for (int64_t i = 0, count = tc_count(tensor); i < count; i++) {
        const double magnitude = fabs(tc_real_at(tensor, i));
        if (isfinite(magnitude)) peak = TC_MAX(peak, magnitude);
    }
    return peak;
}

/* The distance between the levels of a quantized tensor, or 0 if its values lie on none. */
static double quantization_step(const tc_tensor *want, double peak) {
    static const double LEEWAY = 0.05; /* of a step */
    double step = INFINITY, last = 0;
    for (int64_t i = 0, count = tc_count(want); i < count; i++) {
        const double value = tc_real_at(want, i);
        if (!isfinite(value)) return 0;
        if (value != last) step = fmin(step, fabs(value - last));
        last = value;
    }
    if (peak < FEWEST_LEVELS * step || peak > MOST_LEVELS * step) return 0;
    for (int64_t i = 0, count = tc_count(want); i < count; i++)
        if (fabs(remainder(tc_real_at(want, i), step)) > LEEWAY * step) return 0;
    return step;
}

/* The error that any element may have. */
static double error_floor(const tc_tensor *want, const tercel_channel_tolerance *tolerance) {
    /* ONNX Runtime's sigmoid is off by 1e-7 near 0, and SiLU multiplies that by up to 18. */
    static const double ACTIVATION_ERROR = 4e-6;
    static const double TIPPED_STEPS = 1.5; /* one, and room for its rounding */
    const double peak = largest_finite(want);
    const double step =
        tolerance->arithmetic == TERCEL_ARITHMETIC_8_BIT ? quantization_step(want, peak) : 0;
    return fmax(fmax(tolerance->atol, ACTIVATION_ERROR * fmin(peak, 1)), TIPPED_STEPS * step);
}

/* ---- Judging --------------------------------------------------------------------------------- */

static bool agrees(const axis_view *view, channel c) {
    /* A lone zero has no scale of its own. */
    const double size = c.size == 0 && view->length < FEW_ELEMENTS ? 1 : c.size;
    return c.error <= view->floor + view->share * size;
}

static int smaller_first(const void *a, const void *b) {
    const double first = ((const channel *)a)->size, second = ((const channel *)b)->size;
    return (first > second) - (first < second);
}

static void list_peers(axis_view *view) {
    for (const channel *c = view->channels; c < view->channels + view->count; c++)
        if (c->size > 0 && agrees(view, *c)) view->peers[view->peer_count++] = *c;
    qsort(view->peers, (size_t)view->peer_count, sizeof *view->peers, smaller_first);
}

static int64_t count_peers_under(const axis_view *view, double size) {
    int64_t low = 0, high = view->peer_count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (view->peers[middle].size < size)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The typical error of the peers that come just before `end`. */
static double noise_before(const axis_view *view, int64_t end) {
    const int64_t count = TC_MIN(end, PEER_COUNT);
    double squares = 0;
    for (const channel *peer = view->peers + end - count; peer < view->peers + end; peer++) {
        const double least = view->length < FEW_ELEMENTS ? view->limits->rounding * peer->size : 0;
        squares += pow(fmax(peer->error, least), 2);
    }
    return count ? sqrt(squares / (double)count) : 0;
}

/* Peers start at the size that could bear this error: smaller ones agree only where they are lucky.
 * A channel that is clipped at zero may be the tip of any within reach. */
static bool is_noise(const axis_view *view, channel c) {
    const int64_t in_reach = count_peers_under(view, view->limits->peer_reach * fmax(c.size, 1));
    const int64_t first = count_peers_under(view, c.error / view->share);
    const bool clipped = 4 * c.zeros >= view->length;
    const double noise = fmax(noise_before(view, TC_MIN(first + PEER_COUNT, in_reach)),
                              clipped ? noise_before(view, in_reach) : 0);
    return c.error <= view->spread * noise;
}

/* The first wrong channel, or -1. */
static int64_t find_in_view(axis_view *view) {
    int64_t c = 0;
    while (c < view->count && agrees(view, view->channels[c])) c++;
    if (c < view->count) list_peers(view);
    for (; c < view->count; c++)
        if (!agrees(view, view->channels[c]) && !is_noise(view, view->channels[c])) return c;
    return -1;
}

static void search_axis(const search *s, const slicing *slices, int axis) {
    /* The fewer elements an error is taken over, the more it varies among right channels. */
    static const double LEAST_SPREAD[MEASURES] = {2, 4}, SPREAD_OF_ONE_ELEMENT = 6;
    const int64_t length = slices->outer * slices->inner;
    measure(slices, s->channels[RMS], s->channels[PEAK]);
    for (int m = 0; m < MEASURES && !s->wrong->found; m++) {
        axis_view view = {.limits = s->limits,
                          .share = fmax(s->limits->share[m], s->least_share),
                          .floor = s->floor,
                          .spread = LEAST_SPREAD[m] + SPREAD_OF_ONE_ELEMENT / sqrt((double)length),
                          .length = length,
                          .channels = s->channels[m],
                          .peers = s->peers,
                          .count = slices->count};
        const int64_t index = find_in_view(&view);
        if (index < 0) continue;
        *s->wrong = (tercel_wrong_channel){.found = true,
                                           .axis = (size_t)axis,
                                           .index = (size_t)index,
                                           .error = s->channels[PEAK][index].error,
                                           .scale = s->channels[PEAK][index].size};
    }
}

/* The axes from `first_axis` on, of the part that starts at element `first`. */
static void search_part(const search *s, const tc_tensor *got, const tc_tensor *want,
                        int first_axis, int64_t first) {
    const tc_shape *shape = &want->shape;
    for (int axis = first_axis; axis < shape->rank && !s->wrong->found; axis++) {
        const slicing slices = {.got = got,
                                .want = want,
                                .first = first,
                                .outer = tc_shape_span(shape, first_axis, axis),
                                .count = shape->dims[axis],
                                .inner = tc_shape_span(shape, axis + 1, shape->rank)};
        if (slices.count > 1 && (first_axis == 0 || slices.outer * slices.inner >= LONG_CHANNEL))
            search_axis(s, &slices, axis);
    }
}

/* The items of a batch are also judged singly, as a crowded picture would hide an empty one. */
static void search_tensor(const search *s, const tc_tensor *got, const tc_tensor *want) {
    const int64_t count = tc_count(want), items = want->shape.rank > 2 ? want->shape.dims[0] : 1;
    if (count == 1)
        search_axis(s, &(slicing){.got = got, .want = want, .outer = 1, .count = 1, .inner = 1}, 0);
    search_part(s, got, want, 0, 0);
    for (int64_t item = 0; items > 1 && item < items; item++)
        search_part(s, got, want, 1, item * (count / items));
}

tc_status tc_find_wrong_channel(tc_pool *pool, const tc_tensor *got, const tc_tensor *want,
                                const tercel_channel_tolerance *tolerance,
                                tercel_wrong_channel *wrong) {
    *wrong = (tercel_wrong_channel){0};
    if (tc_count(want) == 0) return TERCEL_OK;
    search s = {.limits = &limits_of[tolerance->arithmetic],
                .least_share = tolerance->rtol,
                .floor = error_floor(want, tolerance),
                .wrong = wrong};
    int64_t longest = 1;
    for (int axis = 0; axis < want->shape.rank; axis++)
        longest = TC_MAX(longest, want->shape.dims[axis]);
    TC_NEW(s.channels[RMS], pool, (size_t)longest);
    TC_NEW(s.channels[PEAK], pool, (size_t)longest);
    TC_NEW(s.peers, pool, (size_t)longest);
    search_tensor(&s, got, want);
    return TERCEL_OK;
}
