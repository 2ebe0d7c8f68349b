/* Times each candidate as it would run: whole, epilogue pass included, replayed from a graph. */
#include "cuda/tuning/tuner.h"

#include "cuda/libraries/proof.h"
#include "cuda/queue.h"
#include "cuda/tuning/notes.h"

/* A graph holds many calls, since launching it takes as long as a small layer. */
enum { CALLS_PER_GRAPH = 16, TIMINGS = 3 };

static void add_tensor(tc_digest *key, const tc_tensor *tensor, bool batched) {
    if (!tensor) return (void)TC_DIGEST_INTEGERS(key, 0);
    TC_DIGEST_INTEGERS(key, tensor->type, tc_pitch(tensor), tensor->shape.rank);
    for (int axis = batched; axis < tensor->shape.rank; axis++)
        TC_DIGEST_INTEGERS(key, tensor->shape.dims[axis]);
}

/* All that bears on the node's speed, but for its batch. */
static tc_digest layer_key(const tc_setup *setup) {
    const tc_operands *o = &setup->operands;
    const tc_epilogue *epilogue = o->params;
    tc_digest key = {0};
    if (tc_node_is(o->node, TC_PRIM_MatMul)) {
        TC_DIGEST_INTEGERS(&key, ((const tc_matmul_params *)o->params)->transpose_w);
    } else {
        const tc_conv_params *conv = o->params;
        TC_DIGEST_INTEGERS(&key, tc_node_is(o->node, TC_PRIM_Conv), conv->groups);
        tc_digest_add(&key, &conv->window, sizeof conv->window);
    }
    tc_digest_add(&key, &epilogue->activation, sizeof epilogue->activation);
    TC_DIGEST_INTEGERS(&key, epilogue->residual_last,
                       o->node->float32 ? TERCEL_PRECISION_FP32
                                        : setup->queue->device->info.precision,
                       o->node->inputs[TC_IN_W]->constant);
    for (size_t i = 0; i < TC_LINEAR_INPUTS; i++)
        add_tensor(&key, tc_operand(o, i), i == TC_IN_X || i == TC_IN_RESIDUAL);
    add_tensor(&key, o->outputs[0], true);
    return key;
}

static tc_status remember_batch(void *batch, tc_cached *cached) {
    TC_TRY_MEMORY(cached->item = tc_pool_copy(&cached->pool, batch, 1, sizeof(int64_t)));
    return TERCEL_OK;
}

tc_status tc_is_usual_batch(tc_setup *setup, bool *usual) {
    int64_t batch = setup->operands.outputs[0]->shape.dims[0];
    void *first = &batch;
    if (batch > TC_SMALL_BATCH)
        TC_TRY(tc_cache_get(setup->queue->device->cache, setup->pool, layer_key(setup),
                            remember_batch, &batch, &first));
    *usual = *(const int64_t *)first == batch;
    return TERCEL_OK;
}

typedef struct tuning_run {
    const tc_tunable *tunable;
    const tc_setup *setup;
    tc_pool pool;
    /* Stand-ins for the node's operands; the output comes last. */
    tc_tensor tensors[TC_LINEAR_INPUTS + 1];
    tc_launch launch;
    tc_choice best;
    float best_ms;
} tuning_run;

/* It is filled with noise: a card draws less power on zeros, and then runs faster. */
static tc_status make_stand_in(tuning_run *c, const tc_tensor *tensor, tc_tensor *stand_in) {
    tc_cuda_queue *queue = (tc_cuda_queue *)c->setup->queue;
    const int64_t count = tc_count(tensor) / tc_shape_last(&tensor->shape) * tc_pitch(tensor);
    const size_t bytes = (size_t)count * tc_type_size(tensor->type);
    *stand_in = *tensor;
    TC_TRY(tc_cuda_allocate_in(&c->pool, tc_cuda_device_of(&queue->base), bytes, &stand_in->data));
    return tc_cuda_launched(
        tc_launch_noise(tensor->type, stand_in->data, count, 1, 0, queue->stream));
}

static tc_status make_operands(tuning_run *c) {
    const tc_operands *o = &c->setup->operands;
    const tc_tensor **inputs;
    tc_tensor **outputs;
    TC_NEW(inputs, &c->pool, o->input_count);
    TC_NEW(outputs, &c->pool, 1);
    for (size_t i = 0; i < o->input_count; i++) {
        if (!o->inputs[i]) continue;
        TC_TRY(make_stand_in(c, o->inputs[i], &c->tensors[i]));
        inputs[i] = &c->tensors[i];
    }
    outputs[0] = &c->tensors[TC_LINEAR_INPUTS];
    c->launch = (tc_launch){{.node = o->node,
                             .params = o->params,
                             .inputs = inputs,
                             .outputs = outputs,
                             .input_count = o->input_count,
                             .output_count = 1},
                            c->setup->queue};
    return make_stand_in(c, o->outputs[0], outputs[0]);
}

static tc_status enqueue_calls(void *argument) {
    const tuning_run *c = argument;
    for (int i = 0; i < CALLS_PER_GRAPH; i++) TC_TRY(c->tunable->run(&c->launch));
    return TERCEL_OK;
}

static void destroy_event(void *event) {
    (void)cudaEventDestroy(event);
}

/* Without a recording, the calls are made one by one. */
static tc_status time_replays(tuning_run *c, tc_pool *pool, void *recording, float *least) {
    tc_cuda_queue *queue = (tc_cuda_queue *)c->setup->queue;
    cudaEvent_t marks[TIMINGS + 1];
    for (int i = 0; i <= TIMINGS; i++) {
        TC_TRY(tc_cuda_status(cudaEventCreate(&marks[i]), "tuning"));
        TC_TRY(tc_pool_defer(pool, destroy_event, marks[i]));
    }
    for (int i = 0; i <= TIMINGS; i++) { /* the first replay only warms up */
        TC_TRY(recording ? tc_cuda_replay(&queue->base, recording) : enqueue_calls(c));
        TC_TRY(tc_cuda_status(cudaEventRecord(marks[i], queue->stream), "tuning"));
    }
    TC_TRY(tc_cuda_status(cudaEventSynchronize(marks[TIMINGS]), "tuning"));
    for (int i = 0; i < TIMINGS; i++) {
        float ms;
        TC_TRY(tc_cuda_status(cudaEventElapsedTime(&ms, marks[i], marks[i + 1]), "tuning"));
        *least = TC_MIN(*least, ms);
    }
    return TERCEL_OK;
}

static tc_status time_prepared(tuning_run *c, tc_pool *pool, const tc_setup *trial, float *ms) {
    tc_queue *queue = trial->queue;
    c->launch.state = trial->state;
    TC_TRY(tc_cuda_allocate_in(pool, tc_cuda_device_of(queue), trial->workspace_bytes,
                               &c->launch.workspace));
    TC_TRY(c->tunable->run(&c->launch));
    void *recording;
    TC_TRY(tc_cuda_record(queue, enqueue_calls, c, &recording));
    const tc_status status = time_replays(c, pool, recording, ms);
    if (recording) tc_cuda_forget(queue->device, recording);
    return status;
}

/* A candidate that fails, for want of memory or otherwise, merely loses. So does one that refused
 * on the way, since the time is then our stand-in's. */
static tc_status time_candidate(tuning_run *c, tc_choice *choice, bool *possible) {
    const tc_device *device = c->setup->queue->device;
    tc_setup trial = {.operands = c->setup->operands, .queue = c->setup->queue, .pool = &c->pool};
    TC_TRY(c->tunable->prepare(&trial, choice, possible));
    if (!*possible) return TERCEL_OK;
    const unsigned revision = device->revision;
    tc_pool pool = {.allocator = c->pool.allocator};
    float ms = INFINITY;
    const tc_status status = time_prepared(c, &pool, &trial, &ms);
    tc_pool_free(&pool);
    if (status != TERCEL_OK) return tc_check_device("tuning");
    if (device->revision != revision) return TERCEL_OK;
    tc_note_timing(&trial, *choice, ms / CALLS_PER_GRAPH);
    if (ms < c->best_ms) {
        c->best = *choice;
        c->best_ms = ms;
    }
    return TERCEL_OK;
}

static tc_status time_candidates(tuning_run *c) {
    TC_TRY(make_operands(c));
    for (tc_choice choice = {0}; choice.level < TC_FUSION_LEVELS; choice.level++) {
        bool possible = true;
        choice.rank = 0;
        for (uint32_t i = 0; possible && i < c->tunable->ranks[choice.level]; i++, choice.rank++)
            TC_TRY(time_candidate(c, &choice, &possible));
    }
    return TERCEL_OK;
}

static tc_status measure(tc_setup *setup, const tc_tunable *tunable, tc_digest key,
                         bool *prepared) {
    tuning_run c = {tunable, setup, {setup->pool->allocator}, .best_ms = INFINITY};
    tc_status status = time_candidates(&c);
    /* While the run still holds the winner's plan, which may have taken a second to compile. */
    if (status == TERCEL_OK && c.best_ms < INFINITY)
        status = tunable->prepare(setup, &c.best, prepared);
    tc_pool_free(&c.pool);
    if (status != TERCEL_OK || !*prepared) return status;
    return tc_tuning_keep(tc_cuda_device_of(setup->queue)->tuning, key, c.best);
}

tc_status tc_prepare_tuned(tc_setup *setup, const tc_tunable *tunable, bool *prepared) {
    const tc_cuda_device *device = tc_cuda_device_of(setup->queue);
    *prepared = false;
    if (!device->tuning) return TERCEL_OK;
    bool usual;
    TC_TRY(tc_is_usual_batch(setup, &usual));
    tc_digest key = layer_key(setup);
    TC_DIGEST_INTEGERS(&key, setup->operands.outputs[0]->shape.dims[0]);
    tc_choice choice;
    if (!tc_tuning_find(device->tuning, key, &choice))
        return usual && device->base.settings->tune ? measure(setup, tunable, key, prepared)
                                                    : TERCEL_OK;
    if (choice.level >= TC_FUSION_LEVELS || tunable->ranks[choice.level] == 0) return TERCEL_OK;
    return tunable->prepare(setup, &choice, prepared);
}
