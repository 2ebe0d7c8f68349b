/* Counts that any thread may change, and an allocator that keeps each block's size before it. */
#include "engine/base/meter.h"

#include "engine/base/poison.h"
#include "engine/base/system_memory.h"

#include <stdatomic.h>

typedef struct gauge {
    atomic_size_t held, peak;
    size_t limit;
} gauge;

typedef struct meter {
    tercel_allocator source;
    gauge gauges[2]; /* by tercel_memory */
    atomic_size_t refusals;
} meter;

static _Thread_local bool refused_by_a_limit;

static tc_status add(meter *m, tercel_memory memory, size_t bytes) {
    gauge *g = &m->gauges[memory];
    size_t held = g->held;
    do {
        if (held > g->limit || bytes > g->limit - held) {
            m->refusals++;
            return TC_FAIL(
                TERCEL_ERROR_LIMIT,
                "%zu more bytes of %s memory were needed, but %zu are held and the limit is %zu",
                bytes, memory == TERCEL_HOST ? "host" : "device", held, g->limit);
        }
    } while (!atomic_compare_exchange_weak(&g->held, &held, held + bytes));
    return TERCEL_OK;
}

/* Only once the memory is there, so that a request which fails leaves no mark. */
static void note_peak(gauge *g) {
    const size_t held = g->held;
    size_t peak = g->peak;
    while (peak < held && !atomic_compare_exchange_weak(&g->peak, &peak, held)) continue;
}

static void *allocate(void *user, size_t bytes, size_t alignment);

static void *take_from(const tercel_allocator *source, size_t bytes) {
    void *block = source->allocate(source->user, bytes, TC_ALIGNMENT);
    /* A model that works for another draws on that one's meter, which has said why. */
    if (block || source->allocate == allocate) return block;
    refused_by_a_limit = false;
    if (source->allocate != tc_default_allocator.allocate)
        tc_message_set("out of host memory: %zu bytes were needed", bytes);
    return NULL;
}

static void *allocate(void *user, size_t bytes, size_t alignment) {
    (void)alignment; /* nothing asks for more than TC_ALIGNMENT */
    meter *m = user;
    bytes = TC_MIN(bytes, (size_t)PTRDIFF_MAX) + TC_ALIGNMENT;
    if (add(m, TERCEL_HOST, bytes) != TERCEL_OK) {
        refused_by_a_limit = true;
        return NULL;
    }
    size_t *header = take_from(&m->source, bytes);
    if (!header) {
        m->gauges[TERCEL_HOST].held -= bytes;
        return NULL;
    }
    note_peak(&m->gauges[TERCEL_HOST]);
    *header = bytes;
    TC_POISON(header, TC_ALIGNMENT);
    return (char *)header + TC_ALIGNMENT;
}

static void release(void *user, void *block) {
    meter *m = user;
    const tercel_allocator source = m->source;
    size_t *header = (size_t *)((char *)block - TC_ALIGNMENT);
    TC_UNPOISON(header, TC_ALIGNMENT);
    const size_t bytes = *header;
    source.release(source.user, header);
    const size_t left = atomic_fetch_sub(&m->gauges[TERCEL_HOST].held, bytes) - bytes;
    if (left == sizeof *m) source.release(source.user, m);
}

tc_status tc_meter_open(const tercel_allocator *source, const tercel_limits *limits,
                        tercel_allocator *metered, void **first) {
    meter *m = take_from(source, sizeof *m);
    TC_TRY_MEMORY(m);
    *m = (meter){*source,
                 {[TERCEL_HOST] = {sizeof *m, sizeof *m, limits->host_bytes},
                  [TERCEL_DEVICE] = {0, 0, limits->device_bytes}}};
    *metered = (tercel_allocator){TERCEL_INIT(tercel_allocator), allocate, release, m};
    *first = tc_allocate(metered, TC_ALIGNMENT);
    if (*first) return TERCEL_OK;
    source->release(source->user, m);
    return TERCEL_ERROR_MEMORY;
}

static meter *meter_of(const tc_settings *settings) {
    return settings->allocator->user;
}

tc_status tc_meter_add(const tc_settings *settings, tercel_memory memory, size_t bytes) {
    return add(meter_of(settings), memory, bytes);
}

void tc_meter_confirm(const tc_settings *settings, tercel_memory memory) {
    note_peak(&meter_of(settings)->gauges[memory]);
}

void tc_meter_subtract(const tc_settings *settings, tercel_memory memory, size_t bytes) {
    meter_of(settings)->gauges[memory].held -= bytes;
}

size_t tc_meter_held(const tc_settings *settings, tercel_memory memory) {
    return meter_of(settings)->gauges[memory].held;
}

size_t tc_meter_peak(const tc_settings *settings, tercel_memory memory) {
    const gauge *g = &meter_of(settings)->gauges[memory];
    const size_t held = g->held, peak = g->peak;
    return TC_MAX(held, peak);
}

size_t tc_meter_refusals(const tc_settings *settings) {
    return meter_of(settings)->refusals;
}

tc_status tc_public_status(tc_status status) {
    const bool refused = refused_by_a_limit;
    refused_by_a_limit = false;
    return status == TERCEL_ERROR_MEMORY && refused ? TERCEL_ERROR_LIMIT : status;
}
