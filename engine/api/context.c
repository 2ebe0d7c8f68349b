/* Contexts: making and freeing them, and who may touch one when. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"

/* A context's `claim`. One that is in use has IN_USE plus the fork generation of its user. */
enum { IDLE, BEING_TRIMMED, IN_USE };

static tc_status open_runner(tercel_context *context) {
    const tercel_model *model = context->model;
    context->runner_pool = (tc_pool){.allocator = context->pool.allocator};
    tc_status status =
        tc_runner_open(&context->runner, &context->runner_pool, &model->devices, &context->options);
    if (status == TERCEL_OK)
        status = tc_frame_create(&context->runner, model->schedule, &context->runner.scratch,
                                 &context->frame);
    if (status != TERCEL_OK) tc_pool_free(&context->runner_pool);
    return status;
}

static tc_status build(tercel_context *context) {
    TC_NEW(context->inputs, &context->pool, context->model->ports.input_count);
    TC_NEW(context->outputs, &context->pool, context->model->ports.output_count);
    return open_runner(context);
}

static tc_status create(const tercel_model *model, const tercel_context_options *options,
                        tercel_context **context) {
    tc_pool pool = {.allocator = model->settings->allocator};
    tercel_context *made;
    TC_NEW(made, &pool, 1);
    *made = (tercel_context){.pool = pool,
                             .model = model,
                             .options = *options,
                             .on_callers_stream = options->stream != NULL,
                             .report.allocator = pool.allocator};
    const tc_status status = build(made);
    if (status == TERCEL_OK)
        *context = made;
    else
        tc_pool_free(&made->pool);
    return status;
}

tercel_status tercel_context_create(const tercel_model *model,
                                    const tercel_context_options *options,
                                    tercel_context **context) {
    TC_REQUIRE_POINTER(context);
    *context = NULL;
    TC_REQUIRE_POINTER(model);
    tercel_context_options read;
    TC_TRY(tc_read_sized("tercel_context_options", options, &read, sizeof read));
    TC_REQUIRE_ARGUMENT(read.time_limit_ms >= 0, "the time limit must not be negative");
    tc_status status = tc_public_status(create(model, &read, context));
    if (status == TERCEL_ERROR_LIMIT) {
        tc_trim_idle_contexts(model);
        status = tc_public_status(create(model, &read, context));
    }
    TC_TRY(status);
    tc_root_retain(model->pool);
    tc_lock_acquire(&model->contexts->lock);
    LIST_INSERT_HEAD(&model->contexts->all, *context, in_model);
    tc_lock_release(&model->contexts->lock);
    return TERCEL_OK;
}

/* The process forked while another thread used the context, so its runner may be half changed. */
static bool is_abandoned(unsigned claim) {
    return claim >= IN_USE && claim != IN_USE + tc_fork_generation();
}

void tercel_context_free(tercel_context *context) {
    if (!context) return;
    const tercel_model *model = context->model;
    tc_lock_acquire(&model->contexts->lock);
    LIST_REMOVE(context, in_model);
    tc_lock_release(&model->contexts->lock);
    if (!is_abandoned(context->claim)) tc_pool_free(&context->runner_pool);
    tc_pool_free(&context->report);
    tc_pool_free(&context->pool);
    tc_root_release(model->pool);
}

/* The old runner's memory stays as it is, so inputs that lie in it can still be read. */
static tc_status replace_runner(tercel_context *context) {
    const tc_ports *ports = &context->model->ports;
    const tercel_cancel_flag *flag = context->runner.cancel_flag;
    for (tc_bound_input *i = context->inputs; i < context->inputs + ports->input_count; i++)
        *i = (tc_bound_input){.is_set = i->is_set, .side = i->side, .tensor = i->tensor};
    for (tc_bound_output *o = context->outputs; o < context->outputs + ports->output_count; o++)
        *o = (tc_bound_output){.side = o->side, .memory = o->memory, .is_offer = o->is_offer};
    context->has_results = false;
    const tc_status status = open_runner(context);
    context->runner.cancel_flag = flag;
    return tc_public_status(status);
}

tc_status tc_claim(tercel_context *context) {
    const unsigned mine = IN_USE + tc_fork_generation();
    unsigned claim = IDLE;
    while (!atomic_compare_exchange_strong(&context->claim, &claim, mine)) {
        TC_REQUIRE_ARGUMENT(claim != mine, "the context is in use: each thread needs its own");
        if (is_abandoned(claim)) {
            TC_TRY(replace_runner(context));
        } else {
            tc_lock_acquire(&context->model->contexts->lock); /* which its trimmer holds */
            tc_lock_release(&context->model->contexts->lock);
            claim = IDLE;
        }
    }
    return TERCEL_OK;
}

void tc_unclaim(tercel_context *context) {
    atomic_store_explicit(&context->claim, IDLE, memory_order_release);
}

void tc_trim_idle_contexts(const tercel_model *model) {
    tc_lock_acquire(&model->contexts->lock);
    for (tercel_context *c = LIST_FIRST(&model->contexts->all); c; c = LIST_NEXT(c, in_model)) {
        if (!atomic_compare_exchange_strong(&c->claim, &(unsigned){IDLE}, BEING_TRIMMED)) continue;
        tc_drop_plans(&c->runner, true);
        tc_release_working_memory(&c->runner);
        tc_unclaim(c);
    }
    tc_lock_release(&model->contexts->lock);
    tc_cache_trim(model->devices.main->cache);
}

void tercel_context_trim(tercel_context *context) {
    if (!context || tc_claim(context) != TERCEL_OK) return;
    tc_release_working_memory(&context->runner);
    tc_unclaim(context);
}

tercel_status tercel_context_keep_plans(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    TC_TRY(tc_claim(context));
    const tc_status status = tc_public_status(tc_keep_plans(&context->runner));
    tc_unclaim(context);
    return status;
}

void *tercel_context_stream(const tercel_context *context) {
    const tc_queue *queue = context ? context->runner.queues[TC_DEVICE] : NULL;
    return queue ? queue->device->backend->stream(queue) : NULL;
}

void tercel_cancel_flag_set(tercel_cancel_flag *flag, bool raised) {
    if (flag) __atomic_store_n(&flag->raised, raised, __ATOMIC_RELAXED);
}

void tercel_context_set_cancel_flag(tercel_context *context, const tercel_cancel_flag *flag) {
    if (context) context->runner.cancel_flag = flag;
}

void tercel_context_cancel(tercel_context *context) {
    if (context) atomic_store(&context->runner.cancelled, true);
}
