/* Each run allocates its inputs and outputs anew, and freeing waits for the whole GPU. So blocks
 * are kept and used again. */
#include "serving/onnxruntime/memory.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_IDLE_BLOCKS = 64, LEAST_BYTES = 512 };

typedef struct block {
    tercel_buffer *buffer;
    size_t bytes;
    struct block *next;
} block;

typedef struct allocator {
    ort_allocator base;
    tc_gpus *gpus;
    const ort_memory_info *info;
    pthread_mutex_t lock; /* of the lists, which start with the block that came last */
    block *used, *idle;
} allocator;

static void push(block **list, block *b) {
    b->next = *list;
    *list = b;
}

static block *unlink_at(block **link) {
    block *b = *link;
    if (b) *link = b->next;
    return b;
}

static void free_after(block **list, size_t kept) {
    for (; *list && kept > 0; kept--) list = &(*list)->next;
    for (block *b; (b = unlink_at(list)); free(b)) tercel_buffer_free(b->buffer);
}

static block *take_idle(allocator *a, size_t bytes) {
    block **link = &a->idle;
    while (*link && ((*link)->bytes < bytes || (*link)->bytes / 2 > bytes)) link = &(*link)->next;
    return unlink_at(link);
}

static block *make_block(allocator *a, size_t bytes) {
    const int gpu = tc_ort_gpu(ort.MemoryInfo_GetMemoryDevice(a->info));
    block *b = calloc(1, sizeof *b);
    if (!b) return NULL;
    b->bytes = bytes;
    free_after(&a->idle, MOST_IDLE_BLOCKS);
    if (!tc_gpus_allocate(a->gpus, gpu, bytes, &b->buffer)) return b;
    free_after(&a->idle, 0);
    if (!tc_gpus_allocate(a->gpus, gpu, bytes, &b->buffer)) return b;
    free(b);
    return NULL;
}

static void *allocate(ort_allocator *base, size_t bytes) {
    allocator *a = (allocator *)base;
    if (bytes < LEAST_BYTES) bytes = LEAST_BYTES;
    pthread_mutex_lock(&a->lock);
    block *b = take_idle(a, bytes);
    if (!b) b = make_block(a, bytes);
    if (b) push(&a->used, b);
    void *data = b ? tercel_buffer_data(b->buffer) : NULL;
    pthread_mutex_unlock(&a->lock);
    return data;
}

static void release(ort_allocator *base, void *data) {
    allocator *a = (allocator *)base;
    pthread_mutex_lock(&a->lock);
    block **link = &a->used;
    while (*link && tercel_buffer_data((*link)->buffer) != data) link = &(*link)->next;
    if (*link) push(&a->idle, unlink_at(link));
    pthread_mutex_unlock(&a->lock);
}

static const ort_memory_info *describe(const ort_allocator *base) {
    return ((const allocator *)base)->info;
}

ort_status tc_allocator_create(tc_gpus *gpus, const ort_memory_info *info,
                               ort_allocator **created) {
    allocator *a = malloc(sizeof *a);
    TC_DEMAND_MEMORY(a);
    *a = (allocator){{ORT_VERSION, allocate, release, describe, allocate}, gpus, info};
    pthread_mutex_init(&a->lock, NULL);
    *created = (ort_allocator *)a;
    return NULL;
}

void tc_allocator_free(ort_allocator *base) {
    allocator *a = (allocator *)base;
    if (!a) return;
    free_after(&a->used, 0);
    free_after(&a->idle, 0);
    pthread_mutex_destroy(&a->lock);
    free(a);
}

/* ---- Copies ---------------------------------------------------------------------------------- */

typedef struct copier {
    ort_copier base;
    tc_gpus *gpus;
} copier;

static bool is_reachable(const ort_memory *memory) {
    return ort.MemoryDevice_GetDeviceType(memory) == ORT_CPU ||
           ort.MemoryDevice_GetVendorId(memory) == ORT_NVIDIA;
}

static bool can_copy(const ort_copier *base, const ort_memory *source, const ort_memory *target) {
    (void)base;
    return is_reachable(source) && is_reachable(target) &&
           (tc_ort_gpu(source) != TC_ON_HOST || tc_ort_gpu(target) != TC_ON_HOST);
}

static ort_status locate(const ort_value *value, tc_place *place) {
    place->gpu = tc_ort_gpu(ort.Value_GetMemoryDevice(value));
    return ort.GetTensorData(value, (const void **)&place->data);
}

static ort_status copy(ort_copier *base, const ort_value **sources, ort_value **targets,
                       void *streams, size_t count) {
    (void)streams;
    for (size_t i = 0; i < count; i++) {
        tc_place source, target;
        size_t bytes;
        TC_PASS(locate(sources[i], &source));
        TC_PASS(locate(targets[i], &target));
        TC_PASS(ort.GetTensorSizeInBytes(sources[i], &bytes));
        TC_PASS(tc_ort_status(tc_gpus_copy(((copier *)base)->gpus, target, source, bytes)));
    }
    return NULL;
}

static void free_copier(ort_copier *base) {
    free(base);
}

ort_status tc_copier_create(tc_gpus *gpus, ort_copier **created) {
    copier *c = malloc(sizeof *c);
    TC_DEMAND_MEMORY(c);
    *c = (copier){{ORT_VERSION, free_copier, can_copy, copy}, gpus};
    *created = (ort_copier *)c;
    return NULL;
}
