/* Executing a plan's steps, one by one or by replaying what was recorded. */
#include "engine/base/float_mode.h"
#include "engine/graph/evaluate.h"
#include "engine/run/runner.h"

tc_status tc_check_progress(tc_runner *runner) {
    if (tc_is_cancelled(runner)) return TC_FAIL(TERCEL_ERROR_CANCELLED, "the run was cancelled");
    if (runner->time_limit_ms > 0 && tc_now_ms() - runner->start_ms > runner->time_limit_ms)
        return TC_FAIL(TERCEL_ERROR_CANCELLED, "the run passed its time limit of %g ms",
                       runner->time_limit_ms);
    return TERCEL_OK;
}

void tc_add_time(tc_runner *runner, tc_timing *timing, double start_ms, double profiled_ms) {
    const double own_ms = tc_now_ms() - start_ms - (runner->profiled_ms - profiled_ms);
    if (timing->duration_ms == 0) timing->start_ms = start_ms - runner->start_ms;
    timing->duration_ms += own_ms;
    runner->profiled_ms += own_ms;
}

static tc_status run_transfer(tc_runner *runner, const tc_step *step) {
    tc_queue *queue = runner->queues[TC_DEVICE];
    const tc_backend *backend = queue->device->backend;
    const tc_tensor *from = step->call.inputs[0], *to = step->call.outputs[0];
    runner->copied_bytes[step->kind == TC_STEP_UPLOAD ? TC_DEVICE : TC_HOST] += tc_bytes(to);
    if (step->kind == TC_STEP_UPLOAD)
        return backend->upload(queue, to->data, from->data, tc_bytes(to));
    runner->downloading = true;
    return backend->download(queue, to->data, from->data, tc_bytes(to));
}

static tc_status run_whole_step(tc_frame *frame, tc_step *step) {
    if (step->side == TC_HOST) TC_TRY(tc_finish_downloads(frame->runner));
    tc_flush_subnormals(step->flushes_subnormals);
    if (step->kind == TC_STEP_KERNEL) return step->kernel->run(&step->launch);
    if (step->kind != TC_STEP_REFERENCE) return run_transfer(frame->runner, step);
    if (tc_repeats_observation(&frame->runner->guard, step->node)) return TERCEL_OK;
    tc_pool_rewind(frame->scratch);
    step->call.scratch = frame->scratch;
    step->call.payload = &frame->runner->payload;
    return tc_call_reference(&step->call);
}

static void set_rows(const tc_step *step, int64_t rows) {
    for (size_t i = 0; i < step->live_dims.count; i++) *step->live_dims.items[i] = rows;
}

static int64_t live_rows_of(const tc_step *step) {
    const int64_t rows = *(const int64_t *)step->live_count->data * step->node->live.factor;
    return TC_MIN(rows, *step->live_dims.items[0]);
}

/* The kernel sees tensors that end where the padding begins, or after `most_rows`. */
static tc_status run_step(tc_frame *frame, tc_step *step, int64_t most_rows) {
    if (!step->live_count) return run_whole_step(frame, step);
    TC_TRY(tc_finish_downloads(frame->runner));
    const int64_t capacity = *step->live_dims.items[0];
    step->live_rows = live_rows_of(step);
    if (step->live_rows == 0) return TERCEL_OK;
    set_rows(step, TC_MIN(step->live_rows, most_rows));
    const tc_status status = run_whole_step(frame, step);
    set_rows(step, capacity);
    return status;
}

static tc_status run_timed_step(tc_frame *frame, tc_step *step, int64_t most_rows) {
    tc_runner *runner = frame->runner;
    tc_queue *queue = runner->queues[step->side];
    const double start_ms = tc_now_ms();
    TC_TRY(run_step(frame, step, most_rows));
    if (step->side == TC_DEVICE) TC_TRY(queue->device->backend->wait(queue));
    tc_add_time(runner, &step->timing, start_ms, runner->profiled_ms);
    return TERCEL_OK;
}

static tc_status run_directly(tc_frame *frame, tc_step *steps, size_t count, int64_t most_rows) {
    tc_runner *runner = frame->runner;
    for (tc_step *step = steps; step < steps + count; step++) {
        TC_TRY(tc_check_progress(runner));
        runner->direct_steps += step->side == TC_DEVICE && step->kind == TC_STEP_KERNEL;
        TC_TRY(tc_node_blame(
            step->node, (runner->profile ? run_timed_step : run_step)(frame, step, most_rows)));
    }
    return TERCEL_OK;
}

static void move_rows(const tc_rounds *rounds, int64_t rows) {
    for (size_t i = 0; i < rounds->whole.count; i++) {
        const tc_whole_operand *operand = &rounds->whole.items[i];
        *operand->data = (char *)*operand->data + rows * (int64_t)operand->row_bytes;
    }
}

static tc_status run_rounds(tc_frame *frame, tc_step *first) {
    const tc_rounds *rounds = first->rounds;
    TC_TRY(tc_finish_downloads(frame->runner));
    const int64_t live = live_rows_of(first),
                  count = TC_MAX(tc_divide_up(live, rounds->most_rows), 1);
    tc_status status = TERCEL_OK;
    for (int64_t i = 0; i < count && status == TERCEL_OK; i++) {
        const int64_t begin = live * i / count, end = live * (i + 1) / count;
        move_rows(rounds, begin);
        status = run_directly(frame, first, rounds->step_count, end - begin);
        move_rows(rounds, -begin);
    }
    return status;
}

static tc_status enqueue_strand(const tc_strand *strand) {
    const tc_step *first = strand->steps;
    for (const tc_step *step = first; step < first + strand->step_count; step++)
        TC_TRY(tc_node_blame(step->node, step->kernel->run(&step->launch)));
    return TERCEL_OK;
}

/* What spoils a recording, such as another thread that keeps waiting for the whole device, fails in
 * its turn. So after each failure in a row, about twice as many chances are let pass. */
static tc_status record_group(tc_queue *queue, tc_step *first) {
    enum { MOST_DOUBLINGS = 16 };
    if (queue->recordings_to_skip > 0) {
        queue->recordings_to_skip--;
        return TERCEL_OK;
    }
    tc_strand chain = {.steps = first, .step_count = first->group_size};
    TC_TRY(queue->device->backend->record(queue, enqueue_strand,
                                          first->strands ? first->strands : &chain,
                                          TC_MAX(first->strand_count, 1), &first->recording));
    if (first->recording) {
        queue->failed_recordings = 0;
    } else {
        queue->recordings_to_skip = (1U << queue->failed_recordings) - 1;
        queue->failed_recordings = TC_MIN(queue->failed_recordings + 1, MOST_DOUBLINGS);
    }
    return TERCEL_OK;
}

/* In the caller's capture, kernels go straight into its graph: ours cannot be launched there. */
static tc_status run_group(tc_frame *frame, tc_step *first, bool record) {
    tc_runner *runner = frame->runner;
    tc_queue *queue = runner->queues[TC_DEVICE];
    if (runner->capture.dry_run) return TERCEL_OK;
    if (first->recording && !queue->captured) {
        TC_TRY(tc_check_progress(runner));
        runner->graph_launches++;
        return queue->device->backend->replay(queue, first->recording);
    }
    TC_TRY(run_directly(frame, first, first->group_size, INT64_MAX));
    if (!record || runner->profile || tc_is_disabled(runner->settings, "cuda-graphs"))
        return TERCEL_OK;
    return record_group(queue, first);
}

static tc_status run_steps(tc_frame *frame, tc_plan *plan, bool record) {
    for (size_t i = 0; i < plan->steps.count;) {
        tc_step *step = &plan->steps.items[i];
        if (step->rounds)
            TC_TRY(run_rounds(frame, step));
        else
            TC_TRY(step->group_size ? run_group(frame, step, record)
                                    : run_directly(frame, step, 1, INT64_MAX));
        i += step->rounds ? step->rounds->step_count : TC_MAX(step->group_size, 1);
    }
    return TERCEL_OK;
}

/* Only steps flush subnormal numbers: planning and control flow keep them. */
tc_status tc_execute(tc_frame *frame, tc_plan *plan, bool record) {
    if (!frame->runner->capture.dry_run) tc_add_workload(&frame->runner->workload, plan->workload);
    const tc_status status = run_steps(frame, plan, record);
    tc_flush_subnormals(false);
    return status;
}
