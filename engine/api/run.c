/* A run from end to end, and what follows one that fails. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"

#include <string.h>

static bool binds_device_memory(const tercel_context *context) {
    for (size_t i = 0; i < context->model->ports.input_count; i++)
        if (context->inputs[i].side == TC_DEVICE) return true;
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        if (context->outputs[i].side == TC_DEVICE) return true;
    return false;
}

/* A caller that names no stream works on CUDA's default one, where its copy to an input, or its
 * reading of the last output, may still be queued. Host memory needs no such wait. */
static tc_status follow_caller(tercel_context *context) {
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    if (!queue || context->on_callers_stream || !binds_device_memory(context)) return TERCEL_OK;
    return queue->device->backend->follow_caller(queue);
}

static bool is_fast(const tercel_context *context) {
    return context->model->devices.main->info.precision == TERCEL_PRECISION_FAST;
}

/* Otherwise the run only queues its work. */
static bool must_wait(const tercel_context *context) {
    const tc_queue *queue = context->runner.queues[TC_DEVICE];
    if (!queue || queue->captured) return false;
    for (size_t i = 0; i < context->model->ports.output_count; i++)
        if (context->outputs[i].side == TC_HOST) return true;
    return !context->on_callers_stream || is_fast(context);
}

/* Even a run that ends without waiting does so on its way, if the host needs one of its results. */
static bool expects_to_wait(const tercel_context *context) {
    return context->waits || context->runner.profile || context->runner.host_syncs > 0;
}

/* A run that waits must not find the faults of those before it that did not. */
static tc_status leave_earlier_faults(tercel_context *context) {
    tc_queue *queue = context->runner.queues[TC_DEVICE];
    if (!queue || !queue->has_queued_runs || queue->captured || !expects_to_wait(context))
        return TERCEL_OK;
    return queue->device->backend->set_faults_aside(queue);
}

static tc_status begin(tercel_context *context, bool executes) {
    tc_runner *runner = &context->runner;
    context->has_run = executes;
    context->waits = must_wait(context);
    if (executes) TC_TRY(leave_earlier_faults(context));
    runner->serial++;
    runner->host_syncs = runner->graph_launches = runner->direct_steps = 0;
    runner->workload = (tc_workload){0};
    runner->copied_bytes[TC_DEVICE] = runner->frame_bytes;
    runner->copied_bytes[TC_HOST] = runner->frame_bytes = 0;
    if (tc_is_cancelled(runner)) return TC_FAIL(TERCEL_ERROR_CANCELLED, "the run was cancelled");
    TC_TRY(follow_caller(context));
    tc_pool_rewind(&runner->payload);
    return tc_show_inputs(context, executes);
}

static tc_status wait_if_needed(tercel_context *context) {
    tc_runner *runner = &context->runner;
    if (!context->waits && !runner->downloading) {
        tc_queue *queue = runner->queues[TC_DEVICE];
        if (queue && !queue->captured) queue->has_queued_runs = true;
        return TERCEL_OK;
    }
    TC_TRY(tc_wait_for_device(runner));
    return tc_check_progress(runner);
}

static tc_status run_once(tercel_context *context) {
    TC_TRY(begin(context, true));
    tc_forget_results(context);
    tc_offer_memory(context);
    const tc_status status = tc_frame_run(&context->frame);
    tc_withdraw_offers(context);
    TC_TRY(status);
    TC_TRY(tc_deliver_outputs(context));
    TC_TRY(wait_if_needed(context));
    tc_publish_results(context);
    tc_end_leases(&context->runner, TC_BUFFER_VALUE);
    return TERCEL_OK;
}

/* Work that a failed run has queued must not outlive the call, nor its faults reach the next. */
static void drain(tc_runner *runner) {
    tc_queue *queue = runner->queues[TC_DEVICE];
    runner->downloading = false;
    if (!queue) return;
    char first_failure[TC_MESSAGE_BYTES];
    memcpy(first_failure, tc_message_buffer(), sizeof first_failure);
    (void)queue->device->backend->wait(queue);
    memcpy(tc_message_buffer(), first_failure, sizeof first_failure);
}

static tc_status repeat_in_float32(tercel_context *context) {
    tc_runner *runner = &context->runner;
    bool finite = true;
    tc_end_leases(runner, TC_BUFFER_VALUE);
    tc_begin_range_check(runner);
    tc_status status = tc_inputs_are_finite(context, &finite);
    tc_end_leases(runner, TC_BUFFER_VALUE);
    if (status == TERCEL_OK) status = run_once(context);
    tc_end_range_check(runner, finite, status == TERCEL_OK);
    return status;
}

/* A run that has overflowed fails, either for that or for what it made of the wrong numbers. */
static tc_status run_guarded(tercel_context *context) {
    tc_runner *runner = &context->runner;
    tc_begin_guarded_run(runner);
    const tc_status status = run_once(context);
    if (status == TERCEL_OK || status == TERCEL_ERROR_CANCELLED) return status;
    drain(runner);
    return runner->queues[TC_DEVICE]->overflowed ? repeat_in_float32(context) : status;
}

static tc_status run_in_capture(tercel_context *context) {
    TC_REQUIRE_ARGUMENT(!is_fast(context),
                        "the stream is being captured, but a run in the precision fast cannot be, "
                        "because it waits to learn whether float16 has overflowed: use fp16");
    context->runner.capture.dry_run = true;
    const tc_status status = run_once(context);
    context->runner.capture.dry_run = false;
    TC_TRY(status);
    return run_once(context);
}

static tc_status run(tercel_context *context) {
    if (tc_is_captured(&context->runner)) {
        TC_TRY(run_in_capture(context));
    } else {
        TC_TRY((context->runner.guard.is_on ? run_guarded : run_once)(context));
        tc_shrink_to_fit(&context->runner);
    }
    context->has_results = true;
    return TERCEL_OK;
}

static tc_status prepare(tercel_context *context) {
    TC_TRY(begin(context, false));
    TC_TRY(tc_frame_prepare(&context->frame));
    if (!tc_is_captured(&context->runner)) tc_bound_plans(&context->runner, false);
    return TERCEL_OK;
}

typedef struct request {
    tercel_context *context;
    tc_status (*work)(tercel_context *);
    tc_side next; /* the side whose queue is still to be entered */
} request;

static tc_status attempt(const request *r) {
    const tc_status status = tc_public_status(r->work(r->context));
    if (status != TERCEL_OK) drain(&r->context->runner);
    tc_end_leases(&r->context->runner, TC_BUFFER_VALUE);
    return status;
}

/* What earlier runs have left, here or in idle contexts, must not fail a run that fits. A watched
 * model is not run again, since it would show its tensors twice. */
static tc_status attempt_with_less(const request *r, tc_status first_status) {
    tc_runner *runner = &r->context->runner;
    if (r->context->model->watch) return first_status;
    tc_drop_plans(runner, true);
    tc_release_working_memory(runner);
    tc_trim_idle_contexts(r->context->model);
    runner->is_short_of_memory = true;
    const tc_status status = attempt(r);
    runner->is_short_of_memory = false;
    return status;
}

static bool is_about_memory(tc_status status) {
    return status == TERCEL_ERROR_MEMORY || status == TERCEL_ERROR_LIMIT;
}

static tc_status serve(const request *r) {
    tc_runner *runner = &r->context->runner;
    const size_t refusals = tc_meter_refusals(runner->settings);
    tc_status status = attempt(r);
    if (!is_about_memory(status) || tc_is_captured(runner)) return status;
    if (status == TERCEL_ERROR_MEMORY || tc_meter_refusals(runner->settings) != refusals)
        status = attempt_with_less(r, status);
    if (!is_about_memory(status)) return status;
    /* What the run gathered must not crowd out the next, or other contexts. */
    tc_drop_plans(runner, false);
    tc_release_working_memory(runner);
    tc_cache_trim(runner->devices->main->cache);
    return status;
}

static tc_status with_queues(void *argument) {
    request *r = argument;
    tc_queue *queue = r->next < TC_SIDES ? r->context->runner.queues[r->next++] : NULL;
    if (!queue) return serve(r);
    if (queue->device->backend->enclose)
        return queue->device->backend->enclose(queue, with_queues, r);
    return with_queues(r);
}

static tc_status in_turn(request *r) {
    tc_device *device = r->context->model->devices.main;
    if (!device->backend->take_turn) return with_queues(r);
    return device->backend->take_turn(device, with_queues, r);
}

static tc_status submit(tercel_context *context, tc_status (*work)(tercel_context *)) {
    TC_TRY(tc_claim(context));
    context->has_results = false;
    context->runner.start_ms = tc_now_ms();
    atomic_store(&context->runner.cancelled, false);
    const tc_status status = in_turn(&(request){.context = context, .work = work});
    tc_unclaim(context);
    return status;
}

tercel_status tercel_context_run(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    return submit(context, run);
}

tercel_status tercel_context_prepare(tercel_context *context) {
    TC_REQUIRE_POINTER(context);
    return submit(context, prepare);
}
