/* Chooses the samples to keep, in bounded memory. */
#include "tools/quantize/samples.h"

enum { ALWAYS_CALIBRATING = 5, FIRST_STRIDE = 3, ENOUGH_HELD_OUT = 4 };
static const size_t ROOM_BYTES = (size_t)256 << 20;

static void drop(tc_samples *s, size_t index) {
    s->held_out -= s->items[index].is_held_out;
    tc_pool_free(&s->items[index].pool);
    for (s->count--; index < s->count; index++) s->items[index] = s->items[index + 1];
}

static bool is_full(const tc_samples *s) {
    size_t bytes = 0;
    for (size_t i = 0; i < s->count; i++) bytes += s->items[i].pool.bytes;
    return s->count == TC_MOST_SAMPLES ||
           (bytes > ROOM_BYTES && s->held_out >= 2 * ENOUGH_HELD_OUT);
}

static bool is_held_out(const tc_samples *s, size_t number) {
    return number >= ALWAYS_CALIBRATING &&
           (number - ALWAYS_CALIBRATING) % ((size_t)FIRST_STRIDE << s->halvings) == 0;
}

static void thin_out(tc_samples *s) {
    for (size_t i = 1; i < s->count; i++) drop(s, i);
    s->halvings++;
}

tc_status tc_begin_sample(tc_samples *s) {
    const size_t number = s->seen++;
    s->current = NULL;
    if (is_held_out(s, number) && is_full(s)) thin_out(s);
    const bool holds_out = is_held_out(s, number);
    if (!holds_out && number >= ALWAYS_CALIBRATING) return TERCEL_OK;
    s->held_out += holds_out;
    while (s->held_out >= ENOUGH_HELD_OUT && !s->items[0].is_held_out) drop(s, 0);
    s->current = &s->items[s->count++];
    *s->current = (tc_sample){.pool = {.allocator = s->allocator}, .is_held_out = holds_out};
    TC_NEW(s->current->inputs, &s->current->pool, s->input_count);
    return TERCEL_OK;
}

tc_status tc_keep_input(tc_samples *s, size_t index, const tc_tensor *tensor) {
    return s->current ? tc_tensor_clone(&s->current->pool, tensor, &s->current->inputs[index])
                      : TERCEL_OK;
}

void tc_forget_sample(tc_samples *s) {
    if (s->current) drop(s, s->count - 1);
    s->current = NULL;
}

void tc_free_samples(tc_samples *s) {
    while (s->count) drop(s, s->count - 1);
    s->current = NULL;
}
