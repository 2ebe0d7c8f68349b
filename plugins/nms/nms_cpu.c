/* NMS on the CPU. A sample of the scores shows where the best few thousand end.
 *
 *   for each group, which is an image or a class    threads share the groups, or one large scan
 *     for each band of scores, until the group is full; the next is eight times as large
 *       collect the band's candidates, with vector compares
 *       for each, from a heap, best first: decode its box, and compare it with the kept boxes */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"
#include "plugins/common/heap.h"
#include "plugins/nms/host.h"
#include "plugins/nms/problem.h"
#include "plugins/nms/results.h"

enum {
    LARGE_GROUP = 1 << 17, /* from here threads share a group's scan, not the groups */
    PIECES = 32,           /* of such a scan */
    MOST_SAMPLES = 2048,
    STRIDE = 4 * TC_LANES /* scores that one branch rejects */
};

/* Kept boxes of one rivalry, one in each lane. */
typedef struct bundle {
    tc_vec first_low, first_high, second_low, second_high, area;
    struct bundle *older;
    int count;
} bundle;

typedef struct kept_rotated {
    tc_rotated_box box;
    int32_t rivalry;
} kept_rotated;

/* One group's walk. */
typedef struct walk {
    const tc_nms_problem *p;
    tc_queue *queue; /* NULL while the other threads have groups of their own */
    int32_t group;
    tc_key *keys;
    bundle *spare, **newest; /* the latter for each rivalry */
    kept_rotated *rotated;   /* in place of the bundles */
    int32_t kept, considered;
    float tolerated;
} walk;

typedef struct scan {
    const walk *walk;
    tc_score_band band;
    int32_t *found; /* for each piece */
} scan;

/* ---- Collecting candidates ------------------------------------------------------------------- */

TC_INLINE tc_key *append(const scan *s, int32_t index, float raw, tc_key *end) {
    *end = tc_nms_key(s->walk->p, s->band, s->walk->group, index, raw);
    return end + (*end != TC_NO_KEY);
}

/* Bit i of `hits` stands for scores[i], which is candidate `index + i`. */
static tc_key *append_hits(const scan *s, const float *scores, int32_t index, uint64_t hits,
                           tc_key *end) {
    for (; hits; hits &= hits - 1) {
        const int i = __builtin_ctzll(hits);
        end = append(s, index + i, scores[i], end);
    }
    return end;
}

TC_INLINE tc_key *scan_run(const scan *s, const float *scores, int32_t index, int32_t count,
                           tc_key *end) {
    const tc_vec floor = tc_splat(s->band.floor);
    int32_t i = 0;
    for (; i + STRIDE <= count; i += STRIDE) {
        tc_ivec passes[4];
        TC_FOR (k, 4) passes[k] = tc_load(scores + i + k * TC_LANES) >= floor;
        if (!tc_lane_bits(passes[0] | passes[1] | passes[2] | passes[3])) continue;
        uint64_t hits = 0;
        TC_FOR (k, 4) hits |= (uint64_t)tc_lane_bits(passes[k]) << k * TC_LANES;
        end = append_hits(s, scores + i, index + i, hits, end);
    }
    for (; i < count; i += TC_LANES) {
        const uint64_t present = (UINT64_C(1) << (count - i)) - 1;
        const uint64_t hits = tc_lane_bits(tc_load_some(scores + i, count - i) >= floor) & present;
        if (hits) end = append_hits(s, scores + i, index + i, hits, end);
    }
    return end;
}

/* Candidates [first, last) leave their keys from keys[first] on. Returns how many did. */
static int32_t scan_range(const scan *s, int32_t first, int32_t last) {
    const tc_nms_problem *p = s->walk->p;
    const float *row = tc_nms_group_scores(p, s->walk->group) + first / p->columns * p->row_stride;
    tc_key *const begin = s->walk->keys + first, *end = begin;
    int32_t column = first % p->columns;
    for (int32_t index = first; index < last; row += p->row_stride, column = 0) {
        const int32_t count = TC_MIN(p->columns - column, last - index);
        if (p->column_stride == 1)
            end = scan_run(s, row + column, index, count, end);
        else
            for (int32_t i = 0; i < count; i++)
                end = append(s, index + i, row[(column + i) * p->column_stride], end);
        index += count;
    }
    return (int32_t)(end - begin);
}

static int32_t piece_start(const tc_nms_problem *p, int64_t piece) {
    return (int32_t)(p->candidates * piece / PIECES);
}

static void scan_pieces(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const scan *s = argument;
    const tc_nms_problem *p = s->walk->p;
    for (int64_t piece = begin; piece < end; piece++)
        s->found[piece] = scan_range(s, piece_start(p, piece), piece_start(p, piece + 1));
}

static int32_t collect(const walk *w, tc_score_band band) {
    int32_t found[PIECES], count = 0;
    const scan s = {w, band, found};
    if (!w->queue) return scan_range(&s, 0, w->p->candidates);
    tc_parallel(w->queue, PIECES, 0.5 * w->p->candidates / PIECES, scan_pieces, &s);
    for (int piece = 0; piece < PIECES; piece++) {
        memmove(w->keys + count, w->keys + piece_start(w->p, piece), found[piece] * sizeof(tc_key));
        count += found[piece];
    }
    return count;
}

/* An order that about `wanted` of the band's candidates reach. Any answer is correct. */
static uint32_t estimate_cut(const walk *w, tc_score_band band, int64_t wanted) {
    const tc_nms_problem *p = w->p;
    if (p->candidates < 4 * wanted + 1024) return band.least;
    const int32_t samples = TC_MIN(p->candidates / 64, MOST_SAMPLES);
    const float *scores = tc_nms_group_scores(p, w->group);
    int64_t count = 0;
    for (int32_t i = 0; i < samples; i++) {
        /* Steps of the golden ratio fall in with no number of classes or anchors. */
        const uint32_t fraction = (uint32_t)i * 0x9e3779b9U;
        const int32_t index = (int32_t)((uint64_t)fraction * (uint64_t)p->candidates >> 32);
        w->keys[count] = tc_nms_key(p, band, w->group, index, tc_nms_raw_score(p, scores, index));
        count += w->keys[count] != TC_NO_KEY;
    }
    int64_t rank = wanted * samples / p->candidates + 3;
    if (rank >= count) return band.least;
    tc_heap_build(w->keys, count);
    for (; rank > 0; rank--) tc_heap_pop(w->keys, count--);
    return tc_key_order(w->keys[0]);
}

/* ---- Suppression ----------------------------------------------------------------------------- */

/* tc_boxes_clash(), against a chain of bundles. */
static bool is_suppressed(const bundle *b, tc_box box, float area, float margin, float tolerated) {
    for (; b; b = b->older) {
        const tc_vec first = tc_min(b->first_high, tc_splat(box.first.high)) -
                             tc_max(b->first_low, tc_splat(box.first.low));
        const tc_vec second = tc_min(b->second_high, tc_splat(box.second.high)) -
                              tc_max(b->second_low, tc_splat(box.second.low));
        const tc_vec common = tc_select((first < 0) | (second < 0), tc_splat(margin),
                                        (first + margin) * (second + margin));
        const tc_vec joint = b->area + area - common;
        if (tc_lane_bits((joint > 0) & (common / joint > tolerated))) return true;
    }
    return false;
}

static void keep(walk *w, bundle **newest, tc_box box, float area) {
    if (!*newest || (*newest)->count == TC_LANES) {
        /* Nothing overlaps a noticeable share of an infinite area. */
        *w->spare = (bundle){.area = tc_splat(INFINITY), .older = *newest};
        *newest = w->spare++;
    }
    bundle *b = *newest;
    const int lane = b->count++;
    b->first_low[lane] = box.first.low;
    b->first_high[lane] = box.first.high;
    b->second_low[lane] = box.second.low;
    b->second_high[lane] = box.second.high;
    b->area[lane] = area;
}

static bool is_finished(const walk *w) {
    return w->kept == w->p->capacity || w->considered == w->p->params.most_considered;
}

/* A decoded candidate. */
typedef struct contender {
    tc_box box;
    float area;
    bundle **rivals;
    kept_rotated rotated;
} contender;

static bool survives_rotated(const walk *w, tc_candidate candidate, kept_rotated *own) {
    *own = (kept_rotated){tc_nms_rotated_outline(w->p, candidate), tc_nms_rivalry(w->p, candidate)};
    for (const kept_rotated *k = w->rotated; k < w->rotated + w->kept; k++)
        if (k->rivalry == own->rivalry &&
            tc_rotated_boxes_clash(&w->p->params, k->box, own->box, w->tolerated))
            return false;
    return true;
}

TC_INLINE bool survives(const walk *w, tc_key key, contender *c) {
    const tc_nms_problem *p = w->p;
    const tc_candidate candidate = tc_nms_candidate(p, w->group, tc_key_index(key));
    if (w->rotated) return survives_rotated(w, candidate, &c->rotated);
    c->box = tc_nms_outline(p, candidate);
    c->area = tc_box_area(&p->params, c->box);
    c->rivals = &w->newest[tc_nms_rivalry(p, candidate)];
    return !is_suppressed(*c->rivals, c->box, c->area, p->params.overlap_margin, w->tolerated);
}

/* A later band is needed only when most candidates are suppressed. Those need not be sorted, unless
 * their ranks count towards a cap. */
static int32_t drop_suppressed(const walk *w, int32_t count) {
    if (w->kept == 0 || w->p->params.most_considered < w->p->candidates) return count;
    int32_t left = 0;
    for (int32_t i = 0; i < count; i++) {
        contender c;
        if (survives(w, w->keys[i], &c)) w->keys[left++] = w->keys[i];
    }
    return left;
}

static void walk_band(walk *w, tc_score_band band) {
    int32_t count = drop_suppressed(w, collect(w, band));
    tc_heap_build(w->keys, count);
    for (; count > 0 && !is_finished(w); count--, w->considered++) {
        const tc_key key = tc_heap_pop(w->keys, count);
        contender c = {0};
        if (!survives(w, key, &c)) continue;
        if (w->rotated)
            w->rotated[w->kept] = c.rotated;
        else
            keep(w, c.rivals, c.box, c.area);
        tc_nms_kept(w->p, w->group)[w->kept++] = key;
    }
}

static void walk_bands(walk *w) {
    const tc_nms_problem *p = w->p;
    tc_score_band rest = tc_nms_passing(p);
    int64_t wanted = TC_MIN(8 * (int64_t)p->capacity, p->params.most_considered) + 256;
    for (; !is_finished(w); wanted *= 8) {
        const uint32_t cut = estimate_cut(w, rest, wanted);
        walk_band(w, tc_nms_band(p, cut, rest.most));
        if (cut == rest.least) return;
        rest.most = cut - 1;
    }
}

/* ---- The kernel ------------------------------------------------------------------------------ */

static int64_t rivalries(const tc_nms_problem *p) {
    return tc_nms_by_class(p) || p->params.class_agnostic ? 1 : p->classes;
}

static int64_t most_bundles(const tc_nms_problem *p) {
    return p->capacity / TC_LANES + TC_MIN(rivalries(p), p->capacity);
}

static int64_t walk_bytes(const tc_nms_problem *p) {
    const size_t bytes = most_bundles(p) * sizeof(bundle) + p->candidates * sizeof(tc_key) +
                         rivalries(p) * sizeof(bundle *) +
                         (p->params.overlap ? p->capacity * sizeof(kept_rotated) : 0);
    return tc_round_up((int64_t)bytes, TC_ALIGNMENT);
}

static bool shares_groups(const tc_nms_problem *p) {
    return p->groups > 1 && p->candidates < LARGE_GROUP;
}

typedef struct job {
    const tc_nms_problem *p;
    tc_queue *queue;
    char *workspace;
} job;

static int32_t walk_group(const job *j, size_t thread, int32_t group) {
    const tc_nms_problem *p = j->p;
    if (p->capacity == 0) return 0;
    walk w = {p, j->queue, group, .spare = (bundle *)(j->workspace + thread * walk_bytes(p))};
    w.keys = (tc_key *)(w.spare + most_bundles(p));
    w.newest = (bundle **)(w.keys + p->candidates);
    memset(w.newest, 0, rivalries(p) * sizeof *w.newest);
    if (p->params.overlap) w.rotated = (kept_rotated *)(w.newest + rivalries(p));
    w.tolerated = tc_nms_tolerated_iou(p);
    walk_bands(&w);
    return w.kept;
}

static void walk_groups(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    for (int32_t group = (int32_t)begin; group < end; group++)
        j->p->counts[group] = walk_group(j, thread, group);
}

static tc_status prepare(tc_setup *setup) {
    const tc_nms_problem p = tc_nms_describe(&setup->operands);
    const size_t walks = shares_groups(&p) ? tc_cpu_threads(setup->queue) : 1;
    setup->workspace_bytes = tc_nms_list_bytes(&p) + walks * walk_bytes(&p);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    tc_nms_problem p = tc_nms_describe(&launch->operands);
    TC_TRY(tc_nms_check_iou_threshold(&p));
    char *workspace = tc_nms_place_lists(&p, launch->workspace);
    if (shares_groups(&p))
        tc_parallel(launch->queue, p.groups, p.candidates + 100.0 * p.capacity, walk_groups,
                    &(job){&p, NULL, workspace});
    else
        walk_groups(&(job){&p, p.candidates < LARGE_GROUP ? NULL : launch->queue, workspace}, 0, 0,
                    p.groups);
    tc_nms_write_results(&p);
    return TERCEL_OK;
}

TC_CPU_KERNELS(nms, TC_NMS_KERNELS("nms", .flags = TC_PITCHED_INPUTS, .supports = tc_nms_supports,
                                   .prepare = prepare, .run = run));
