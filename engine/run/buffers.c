/* Choosing a buffer for a value, and giving buffers their memory. */
#include "engine/run/runner.h"

enum { SMALL_BYTES = 4096, MOST_SLACK_BYTES = 64 << 20 };

void tc_release_buffer(tc_runner *runner, tc_buffer *buffer) {
    tc_device *device = runner->devices->on[TC_DEVICE];
    if (buffer->is_pinned && buffer->data)
        device->backend->release_pinned(device, buffer->data, buffer->capacity);
    else if (buffer->side == TC_HOST)
        tc_release(runner->settings->allocator, buffer->data);
    else if (buffer->data && !tc_keep_for_capture(runner, buffer->data, buffer->capacity))
        device->backend->release(device, buffer->data, buffer->capacity);
    buffer->data = NULL;
    buffer->capacity = buffer->shrink_to = 0;
    buffer->usage = (tc_usage){0};
}

static tc_status reallocate(tc_runner *runner, tc_buffer *buffer, size_t bytes) {
    tc_release_buffer(runner, buffer);
    tc_device *device = runner->devices->on[TC_DEVICE];
    void *data = NULL;
    bytes = TC_MAX(bytes, TC_ALIGNMENT);
    if (buffer->is_pinned) {
        TC_TRY(device->backend->allocate_pinned(device, bytes, &data));
    } else if (buffer->side == TC_HOST) {
        TC_TRY_MEMORY(data = tc_allocate(runner->settings->allocator, bytes));
        tc_prefer_huge_pages(data, bytes);
    } else {
        TC_TRY(device->backend->allocate(device, bytes, &data));
    }
    buffer->data = data;
    buffer->capacity = bytes;
    return TERCEL_OK;
}

/* What has grown once, such as a list of detections, is likely to grow again. */
static size_t with_slack(const tc_runner *runner, size_t bytes) {
    return runner->is_short_of_memory ? bytes : bytes + TC_MIN(bytes / 4, MOST_SLACK_BYTES);
}

tc_status tc_reserve(tc_runner *runner, tc_buffer *buffer, size_t bytes) {
    if (!buffer->data || bytes > buffer->capacity)
        TC_TRY(reallocate(runner, buffer, buffer->data ? with_slack(runner, bytes) : bytes));
    else if (buffer->shrink_to && bytes <= buffer->capacity / 2 && !tc_is_captured(runner))
        TC_TRY(reallocate(runner, buffer, TC_MAX(bytes, buffer->shrink_to)));
    buffer->shrink_to = 0;
    buffer->usage.needed = TC_MAX(buffer->usage.needed, bytes);
    return TERCEL_OK;
}

void tc_set_buffer_use(tc_buffer *buffer, tc_buffer_use use) {
    if (buffer->use == TC_BUFFER_FREE) LIST_REMOVE(buffer, among_free);
    buffer->use = use;
    if (use == TC_BUFFER_FREE) LIST_INSERT_HEAD(buffer->home, buffer, among_free);
}

/* The free buffers that could serve a request. */
typedef struct candidates {
    tc_buffer *fitting;  /* the smallest that is large enough, unless it would be half empty */
    tc_buffer *growable; /* the largest that is too small, by at most half */
    tc_buffer *empty;
    bool sizes_are_rising;
} candidates;

/* Growing a buffer that an earlier value of this run has had would move that value in the next. */
static bool may_grow(const tc_runner *runner, const tc_lease *lease, const tc_buffer *buffer) {
    return buffer->serial != runner->serial || buffer->last_user == lease ||
           runner->is_short_of_memory;
}

/* By capacity, and by age among equals, so that the order in which they were freed is no matter. */
static bool is_before(const tc_buffer *a, const tc_buffer *b) {
    return a->capacity != b->capacity ? a->capacity < b->capacity : a->number < b->number;
}

static bool is_of_kind(const tc_buffer *buffer, const tc_lease *lease, tc_side side) {
    return buffer->side == side && buffer->is_pinned == lease->wants_pinned;
}

static candidates find_candidates(tc_runner *runner, const tc_lease *lease, tc_side side,
                                  size_t bytes, size_t after) {
    candidates c = {0};
    for (tc_buffer *b = LIST_FIRST(&runner->free_buffers); b; b = LIST_NEXT(b, among_free)) {
        if (!is_of_kind(b, lease, side) || b->number <= after) continue;
        if (!b->data) {
            if (!c.empty || is_before(b, c.empty)) c.empty = b;
        } else if (b->capacity >= bytes) {
            const bool is_snug = b->capacity / 2 <= bytes || b->capacity <= SMALL_BYTES;
            if (is_snug && (!c.fitting || is_before(b, c.fitting))) c.fitting = b;
        } else if (b->capacity >= bytes / 2) {
            c.sizes_are_rising = true;
            if (may_grow(runner, lease, b) && (!c.growable || is_before(c.growable, b)))
                c.growable = b;
        }
    }
    return c;
}

static tc_status add_buffer(tc_runner *runner, tc_side side, bool is_pinned, tc_buffer **buffer) {
    TC_NEW(*buffer, runner->pool, 1);
    **buffer = (tc_buffer){.side = side,
                           .is_pinned = is_pinned,
                           .number = ++runner->buffer_count,
                           .home = &runner->free_buffers};
    STAILQ_INSERT_TAIL(&runner->buffers, *buffer, in_runner);
    LIST_INSERT_HEAD(&runner->free_buffers, *buffer, among_free);
    return TERCEL_OK;
}

/* A value that finds its buffer taken moves only to a later one, so the values of two branches
 * cannot push each other back and forth for ever. */
static tc_status choose_buffer(tc_runner *runner, tc_lease *lease, tc_side side, size_t bytes) {
    const tc_buffer *old = lease->buffer;
    const bool is_taken = old && old->use != TC_BUFFER_FREE;
    if (is_taken) bytes = TC_MAX(bytes, TC_MIN(lease->most_bytes, old->capacity));
    const candidates c = find_candidates(runner, lease, side, bytes, is_taken ? old->number : 0);
    tc_buffer *chosen = c.fitting ? c.fitting : c.growable ? c.growable : c.empty;
    if (!chosen) TC_TRY(add_buffer(runner, side, lease->wants_pinned, &chosen));
    if (chosen != c.fitting)
        TC_TRY(reallocate(runner, chosen, c.sizes_are_rising ? with_slack(runner, bytes) : bytes));
    lease->buffer = chosen;
    return TERCEL_OK;
}

tc_status tc_lease_buffer(tc_runner *runner, tc_lease *lease, tc_side side, size_t bytes,
                          tc_buffer_use use) {
    tc_end_lease(lease);
    if (lease->buffer && !is_of_kind(lease->buffer, lease, side))
        *lease = (tc_lease){.wants_pinned = lease->wants_pinned};
    const tc_buffer *old = lease->buffer;
    if (!old || !old->data || old->use != TC_BUFFER_FREE || old->capacity < bytes)
        TC_TRY(choose_buffer(runner, lease, side, bytes));
    tc_buffer *buffer = lease->buffer;
    TC_TRY(tc_reserve(runner, buffer, bytes));
    lease->most_bytes = TC_MAX(TC_MIN(lease->most_bytes, buffer->capacity), bytes);
    tc_set_buffer_use(buffer, use);
    buffer->last_user = lease;
    buffer->serial = runner->serial;
    return TERCEL_OK;
}

void tc_end_leases(tc_runner *runner, tc_buffer_use use) {
    TC_FOR_BUFFERS (buffer, runner)
        if (buffer->use == use) tc_set_buffer_use(buffer, TC_BUFFER_FREE);
}

bool tc_is_in_a_buffer(const tc_runner *runner, const void *address) {
    TC_FOR_BUFFERS (buffer, runner)
        if (tc_lies_in(address, buffer->data, buffer->capacity)) return true;
    return false;
}
