/* An empty model stands for each GPU. Its one context makes the copies, one at a time. */
#include "serving/common/gpu_memory.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GPUS = 64 };

typedef struct card {
    pthread_mutex_t lock;
    tercel_model *model;
    tercel_context *context;
} card;

struct tc_gpus {
    card cards[MOST_GPUS];
};

tc_gpus *tc_gpus_create(void) {
    tc_gpus *gpus = calloc(1, sizeof *gpus);
    for (size_t i = 0; gpus && i < MOST_GPUS; i++) pthread_mutex_init(&gpus->cards[i].lock, NULL);
    return gpus;
}

void tc_gpus_free(tc_gpus *gpus) {
    for (size_t i = 0; gpus && i < MOST_GPUS; i++) {
        tercel_context_free(gpus->cards[i].context);
        tercel_model_free(gpus->cards[i].model);
        pthread_mutex_destroy(&gpus->cards[i].lock);
    }
    free(gpus);
}

/* Takes the card's lock, whether or not it can be opened. */
static tercel_status claim(tc_gpus *gpus, int gpu, card **claimed) {
    card *c = *claimed = &gpus->cards[(unsigned)gpu % MOST_GPUS];
    pthread_mutex_lock(&c->lock);
    if (c->context && tc_gpu_of(c->model) == gpu) return TERCEL_OK;
    char name[32];
    snprintf(name, sizeof name, "cuda:%d", gpu);
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = name, .threads = 1,
                                    .disable = "tuning"};
    tercel_context_free(c->context);
    tercel_model_free(c->model);
    c->context = NULL;
    c->model = NULL;
    const tercel_status status = tercel_model_create_empty(&options, &c->model);
    return status ? status : tercel_context_create(c->model, NULL, &c->context);
}

tercel_status tc_gpus_allocate(tc_gpus *gpus, int gpu, size_t bytes, tercel_buffer **buffer) {
    card *c;
    tercel_status status = claim(gpus, gpu, &c);
    if (!status) status = tercel_buffer_create(c->model, bytes, buffer);
    pthread_mutex_unlock(&c->lock);
    return status;
}

static tercel_status copy_on_one_gpu(tc_gpus *gpus, tc_place target, tc_place source,
                                     size_t bytes) {
    card *c;
    tercel_status status = claim(gpus, target.gpu == TC_ON_HOST ? source.gpu : target.gpu, &c);
    if (!status)
        status = tercel_context_copy(c->context, target.data, tc_memory_of(target), source.data,
                                     tc_memory_of(source), bytes);
    pthread_mutex_unlock(&c->lock);
    return status;
}

static tercel_status copy_between_gpus(tc_gpus *gpus, tc_place target, tc_place source,
                                       size_t bytes) {
    card *c;
    tercel_buffer *pinned = NULL;
    tercel_status status = claim(gpus, source.gpu, &c);
    if (!status) status = tercel_buffer_create_pinned(c->model, bytes, &pinned);
    pthread_mutex_unlock(&c->lock);
    if (status) return status;
    const tc_place relay = {tercel_buffer_data(pinned), TC_ON_HOST};
    status = copy_on_one_gpu(gpus, relay, source, bytes);
    if (!status) status = copy_on_one_gpu(gpus, target, relay, bytes);
    tercel_buffer_free(pinned);
    return status;
}

tercel_status tc_gpus_copy(tc_gpus *gpus, tc_place target, tc_place source, size_t bytes) {
    if (bytes == 0) return TERCEL_OK;
    if (target.gpu == TC_ON_HOST && source.gpu == TC_ON_HOST) {
        memcpy(target.data, source.data, bytes);
        return TERCEL_OK;
    }
    if (target.gpu == source.gpu || target.gpu == TC_ON_HOST || source.gpu == TC_ON_HOST)
        return copy_on_one_gpu(gpus, target, source, bytes);
    return copy_between_gpus(gpus, target, source, bytes);
}

int tc_gpu_of(const tercel_model *model) {
    const char *number = strchr(tercel_model_device(model)->name, ':');
    return number ? (int)strtol(number + 1, NULL, 10) : TC_ON_HOST;
}
