/* Times the float model and the int8 one in turns, so that both meet the same load. */
#include "tools/quantize/search.h"

#include "engine/api/handles.h"
#include "engine/base/clock.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_TURNS = 3, MOST_TURNS = 31, WANTED_MS = 1000 };

typedef struct contender {
    tercel_context *context;
    double ms[MOST_TURNS];
} contender;

/* A first run plans, or wakes the threads and fills the caches. */
static tc_status take_turn(const tc_judging *judge, tc_pool *pool, contender *c, size_t turn) {
    TC_TRY(tc_run_sample(judge, pool, c->context, 0));
    const double start = tc_now_ms();
    TC_TRY(tercel_context_run(c->context));
    c->ms[turn] = tc_now_ms() - start;
    return TERCEL_OK;
}

static int ascending(const void *a, const void *b) {
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_ms(contender *c, size_t turns) {
    qsort(c->ms, turns, sizeof *c->ms, ascending);
    return c->ms[turns / 2];
}

/* The plan counts the products that no file could quantize too, such as attention's. */
static tc_status find_share(tercel_context *context, double *share) {
    const tercel_plan_info *plan;
    double all = 0, integer = 0;
    TC_TRY(tercel_context_plan(context, &plan));
    for (size_t i = 0; i < plan->step_count; i++) {
        const tercel_step_info *step = tercel_context_step(context, i);
        all += step->flops;
        if (strcmp(step->op, "IntegerConv") == 0) integer += step->flops;
    }
    *share = all > 0 ? integer / all : 0;
    return TERCEL_OK;
}

static tc_status race(const tc_judging *judge, tc_pool *pool, const tc_document *candidate,
                      tercel_quantize_report *report) {
    contender floats, integers;
    TC_TRY(tc_open_form(judge, pool, judge->reference, NULL, false, &floats.context));
    TC_TRY(tc_open_form(judge, pool, candidate, NULL, false, &integers.context));
    size_t turns = 0;
    for (const double end = tc_now_ms() + WANTED_MS;
         turns < MOST_TURNS && (turns < LEAST_TURNS || tc_now_ms() < end); turns++) {
        TC_TRY(take_turn(judge, pool, &floats, turns));
        TC_TRY(take_turn(judge, pool, &integers, turns));
    }
    report->float_ms = median_ms(&floats, turns);
    report->int8_ms = median_ms(&integers, turns);
    report->precision = floats.context->model->devices.main->info.precision;
    return find_share(integers.context, &report->int8_share);
}

tc_status tc_time_candidate(const tc_judging *judge, const tc_document *candidate,
                            tercel_quantize_report *report) {
    TC_TRY(tc_report_task(judge, "timing both models", 0, 1));
    tc_pool pool = {.allocator = judge->pool->allocator};
    const tc_status status = race(judge, &pool, candidate, report);
    tc_pool_free(&pool);
    return status;
}
