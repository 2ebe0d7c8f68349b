/* The error of a layer's output is e'He, for the errors e of its weights and the second moments H
 * of its windows. With H = LL' that is the length of L'e, whose element i depends only on the
 * errors from i on. So rounding from the last weight to the first can make each element as small as
 * one rounding allows. This is Babai's nearest plane, known in this field as GPTQ. */
#include "tools/quantize/moments.h"

#include "tools/edit/edit.h"

#include <math.h>
#include <string.h>

enum { WINDOWS_AT_ONCE = 256, ENOUGH_WINDOWS = 1 << 14 };

typedef float lanes __attribute__((vector_size(16), aligned(4), may_alias));
enum { LANES = 4 };

tc_status tc_start_moments(tc_pool *pool, const tc_node *layer, int axis, tc_moments *m) {
    const tc_shape *w = &layer->inputs[1]->tensor.shape;
    const tc_attribute *dilations = tc_node_attribute(layer, "dilations");
    const double groups = tc_written_number(layer, "group", 1);
    TC_REQUIRE(groups >= 1 && fmod((double)w->dims[axis], groups) == 0, "it cannot have %g groups",
               groups);
    *m = (tc_moments){.groups = (int64_t)groups,
                      .depth = tc_shape_count(w) / w->dims[axis],
                      .kernel = {1, 1},
                      .dilation = {1, 1},
                      .channels_last = w->rank == 2 && tc_written_number(layer, "transA", 0) == 0};
    for (int k = 2; k < w->rank; k++) {
        m->kernel[k + 2 - w->rank] = w->dims[k];
        if (dilations && dilations->ints && dilations->count == (size_t)w->rank - 2)
            m->dilation[k + 2 - w->rank] = dilations->ints[k - 2];
    }
    const int64_t taps = m->kernel[0] * m->kernel[1];
    m->block = TC_MIN(taps > TC_MOST_BLOCK ? TC_MOST_BLOCK : TC_MOST_BLOCK / taps * taps, m->depth);
    TC_NEW(m->sums, pool, (size_t)(m->groups * m->depth * m->block));
    return TERCEL_OK;
}

/* ---- Sampling -------------------------------------------------------------------------------- */

/* The input as [images, channels, height, width]. A matrix has an image for each row, or is one. */
typedef struct picture {
    const float *data;
    int64_t channels, height, width;
    struct {
        int64_t image, y, x; /* of its first tap */
    } windows[WINDOWS_AT_ONCE];
    int count;
} picture;

/* Steps of the golden ratio spread evenly, and go on from one sample to the next. */
static void place_windows(const tc_moments *m, const tc_tensor *x, picture *p) {
    const int rank = x->shape.rank;
    p->data = x->data;
    p->channels = m->groups * m->depth / m->kernel[0] / m->kernel[1];
    p->width = m->channels_last ? 1 : tc_shape_last(&x->shape);
    p->height = m->channels_last || rank < 4 ? 1 : x->shape.dims[2];
    const int64_t positions = tc_count(x) / p->channels;
    p->count = (int)TC_MIN(positions, WINDOWS_AT_ONCE);
    for (int i = 0; i < p->count; i++) {
        const double share = fmod((double)(m->windows + (size_t)i) * 0.6180339887498949, 1);
        const int64_t at = positions == p->count ? i : (int64_t)(share * (double)positions);
        p->windows[i].image = at / p->width / p->height;
        p->windows[i].y = at / p->width % p->height - m->kernel[0] / 2 * m->dilation[0];
        p->windows[i].x = at % p->width - m->kernel[1] / 2 * m->dilation[1];
    }
}

/* What every window has at one place, counted through all groups. */
static void gather(const tc_moments *m, const picture *p, int64_t place, float *numbers) {
    const int64_t channel = place / m->kernel[1] / m->kernel[0];
    const int64_t down = place / m->kernel[1] % m->kernel[0] * m->dilation[0],
                  across = place % m->kernel[1] * m->dilation[1];
    memset(numbers, 0, WINDOWS_AT_ONCE * sizeof *numbers);
    for (int i = 0; i < p->count; i++) {
        const int64_t y = p->windows[i].y + down, x = p->windows[i].x + across;
        if (y >= 0 && y < p->height && x >= 0 && x < p->width)
            numbers[i] =
                p->data[((p->windows[i].image * p->channels + channel) * p->height + y) * p->width +
                        x];
    }
}

static float dot(const float *a, const float *b, int count) {
    lanes first = {0}, second = {0}, third = {0}, fourth = {0};
    for (int i = 0; i < count; i += 4 * LANES) {
        const lanes *x = (const lanes *)(a + i), *y = (const lanes *)(b + i);
        first += x[0] * y[0];
        second += x[1] * y[1];
        third += x[2] * y[2];
        fourth += x[3] * y[3];
    }
    const lanes all = first + second + (third + fourth);
    return all[0] + all[1] + (all[2] + all[3]);
}

tc_status tc_add_moments(tc_moments *m, tc_pool *scratch, const tc_tensor *x) {
    if (m->windows >= ENOUGH_WINDOWS || tc_count(x) == 0) return TERCEL_OK;
    float(*numbers)[WINDOWS_AT_ONCE];
    picture p;
    TC_NEW(numbers, scratch, (size_t)m->block);
    place_windows(m, x, &p);
    for (int64_t place = 0; place < m->groups * m->depth; place++) {
        const int64_t j = place % m->depth % m->block;
        gather(m, &p, place, numbers[j]);
        for (int64_t i = 0; i <= j; i++)
            m->sums[place * m->block + i] += dot(numbers[i], numbers[j], p.count);
    }
    m->windows += (size_t)p.count;
    return TERCEL_OK;
}

/* ---- Solving --------------------------------------------------------------------------------- */

/* Some independent noise is assumed in every number: more where few windows were seen, and some
 * even in a quiet channel, which must not be relied on to stay so. */
static void load_block(const tc_moments *m, const float *sums, int64_t length, const double *gains,
                       float (*h)[TC_MOST_BLOCK]) {
    const double own_noise = 0.01 + (double)length / (double)m->windows / 2, common_noise = 1e-3;
    double mean = 0;
    for (int64_t j = 0; j < length; j++)
        mean += sums[j * m->block + j] * gains[j] * gains[j] / (double)length;
    for (int64_t j = 0; j < length; j++) {
        for (int64_t i = 0; i <= j; i++)
            h[j][i] = (float)(sums[j * m->block + i] * gains[i] * gains[j] / mean);
        h[j][j] += (float)(h[j][j] * own_noise + common_noise);
    }
}

/* Cholesky's, in place. False if the moments were all 0, or have overflowed. */
static bool factor(float (*h)[TC_MOST_BLOCK], int64_t length) {
    for (int64_t j = 0; j < length; j++)
        for (int64_t i = 0; i <= j; i++) {
            double rest = h[j][i];
            for (int64_t k = 0; k < i; k++) rest -= (double)h[j][k] * h[i][k];
            if (i == j && !(rest > 0)) return false;
            h[j][i] = (float)(i == j ? sqrt(rest) : rest / h[i][i]);
        }
    return true;
}

void tc_find_compensation(const tc_moments *m, int64_t group, int64_t first, const double *gains,
                          float (*shares)[TC_MOST_BLOCK]) {
    const int64_t length = tc_block_length(m, first);
    load_block(m, m->sums + (group * m->depth + first) * m->block, length, gains, shares);
    const bool is_known = factor(shares, length);
    for (int64_t j = 0; j < length; j++)
        for (int64_t i = 0; i < j; i++) shares[j][i] = is_known ? shares[j][i] / shares[i][i] : 0;
}
