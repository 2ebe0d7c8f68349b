/* Giving working memory back: what the latest runs have not needed, or all of it. */
#include "engine/base/meter.h"
#include "engine/run/runner.h"

enum {
    LEAST_BYTES = 256 << 10,      /* that are worth giving back */
    TOLERATED_WASTE = 256 << 20,  /* in unneeded bytes times runs */
    MOST_SMALL_RUNS = 16,         /* before even a little goes */
    LONGEST_CYCLE_OF_SHAPES = 64, /* runs; with longer ones, allocating again costs little */
};

/* One pass over the buffers and pools of a runner. */
typedef struct review {
    tc_runner *runner;
    size_t capacity, excess;
    size_t patience;         /* small runs after which memory goes */
    size_t given_back, idle; /* bytes, and the most runs that any of them were idle for */
} review;

static void count_run(review *r, tc_usage *usage, size_t capacity) {
    const bool is_small = capacity >= LEAST_BYTES && usage->needed <= capacity / 2;
    *usage = is_small ? (tc_usage){.small_runs = usage->small_runs + 1,
                                   .most_needed = TC_MAX(usage->most_needed, usage->needed)}
                      : (tc_usage){0};
    r->capacity += capacity;
    if (is_small) r->excess += capacity - usage->most_needed;
}

static bool is_due(review *r, const tc_usage *usage, size_t capacity) {
    if (usage->small_runs < r->patience) return false;
    r->given_back += capacity - usage->most_needed;
    r->idle = TC_MAX(r->idle, usage->small_runs);
    return true;
}

static void count_buffer(review *r, tc_buffer *buffer) {
    if (buffer->shrink_to)
        r->capacity += buffer->shrink_to;
    else
        count_run(r, &buffer->usage, buffer->capacity);
}

static void count_pool(review *r, tc_pool *pool, tc_usage *usage) {
    tc_pool_rewind(pool);
    usage->needed = pool->most_used;
    pool->most_used = 0;
    count_run(r, usage, pool->bytes);
}

/* A caller's CUDA graph keeps the device memory that it uses in any case. */
static void shrink_buffer(review *r, tc_buffer *buffer) {
    if (buffer->side == TC_DEVICE && r->runner->capture.holds) return;
    if (!buffer->shrink_to && is_due(r, &buffer->usage, buffer->capacity))
        buffer->shrink_to = TC_MAX(buffer->usage.most_needed, 1);
    if (!buffer->shrink_to || buffer->use != TC_BUFFER_FREE) return;
    if (buffer->usage.most_needed == 0)
        tc_release_buffer(r->runner, buffer);
    else /* if this fails, the next run that needs the buffer tries again */
        (void)tc_public_status(tc_reserve(r->runner, buffer, 0));
}

static void shrink_pool(review *r, tc_pool *pool, tc_usage *usage) {
    if (!is_due(r, usage, pool->bytes)) return;
    tc_pool_free(pool);
    *usage = (tc_usage){0};
}

static void visit(review *r, void (*on_buffer)(review *, tc_buffer *),
                  void (*on_pool)(review *, tc_pool *, tc_usage *)) {
    tc_runner *runner = r->runner;
    for (tc_side side = 0; side < TC_SIDES; side++) on_buffer(r, &runner->arenas[side]);
    TC_FOR_BUFFERS (buffer, runner) on_buffer(r, buffer);
    on_pool(r, &runner->payload, &runner->payload_usage);
    for (tc_scratch *s = &runner->scratch; s; s = s->deeper) on_pool(r, &s->pool, &s->usage);
    for (tc_frame *f = runner->frames; f; f = f->next) on_pool(r, &f->payload, &f->payload_usage);
}

/* Memory that was needed again soon after it went shows a cycle of shapes, to be sat out. */
static void learn_from_regrowth(tc_runner *runner, size_t capacity) {
    tc_shrinking *s = &runner->shrinking;
    const uint64_t cycle = runner->serial - s->last_needed_serial;
    if (cycle > LONGEST_CYCLE_OF_SHAPES) s->given_back = 0;
    if (s->given_back == 0 || capacity < s->capacity_after + s->given_back / 2) return;
    s->patience = 2 * cycle;
    s->given_back = 0;
}

static void note_shrinking(const review *r) {
    tc_shrinking *s = &r->runner->shrinking;
    if (s->given_back == 0) s->last_needed_serial = r->runner->serial - r->idle;
    s->given_back += r->given_back;
    s->capacity_after = r->capacity - r->given_back;
    s->patience = 0;
}

void tc_shrink_to_fit(tc_runner *runner) {
    review r = {.runner = runner};
    visit(&r, count_buffer, count_pool);
    learn_from_regrowth(runner, r.capacity);
    const size_t tolerated = (size_t)tc_divide_up(TOLERATED_WASTE, (int64_t)TC_MAX(r.excess, 1));
    r.patience = TC_MAX(TC_MIN(tolerated, MOST_SMALL_RUNS), runner->shrinking.patience);
    visit(&r, shrink_buffer, shrink_pool);
    if (r.given_back > 0) note_shrinking(&r);
    tc_bound_plans(runner, r.given_back > 0);
}

static void release_if_free(review *r, tc_buffer *buffer) {
    if (buffer->use == TC_BUFFER_FREE) tc_release_buffer(r->runner, buffer);
}

static void release_pool(review *r TC_UNUSED, tc_pool *pool, tc_usage *usage) {
    tc_pool_free(pool);
    *usage = (tc_usage){0};
}

void tc_release_working_memory(tc_runner *runner) {
    visit(&(review){.runner = runner}, release_if_free, release_pool);
    for (tc_frame *frame = runner->frames; frame; frame = frame->next)
        for (size_t i = 0; i < frame->schedule->slots.count; i++)
            for (tc_side side = 0; side < TC_SIDES; side++)
                frame->slots[i].own[side] = (tc_lease){0};
    runner->shrinking = (tc_shrinking){0};
}
