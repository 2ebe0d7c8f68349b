/* TC_PRIM_Rows. Its variants are sizes of tile. */
#include "cuda/cost.h"
#include "cuda/ops/rows/layout.h"
#include "cuda/ops/support.h"

#include <math.h>
#include <stdlib.h>

static const int tile_quads[] = {4096, 2048, 1024};

static tc_status schedule_sections(tc_pool *pool, const tc_device *device, const tc_node *node,
                                   unsigned variant, tc_rows_request *request) {
    const tc_rows_params *params = node->params;
    tc_rows_schedule *schedules;
    TC_NEW(schedules, pool, (size_t)params->section_count);
    for (int i = 0; i < params->section_count; i++) {
        const tc_section *section = &params->sections[i];
        TC_TRY(tc_schedule_section(pool, section, params->outputs[section->output].type,
                                   &schedules[i]));
    }
    *request = (tc_rows_request){.node = node,
                                 .schedules = schedules,
                                 .tile_quads = tile_quads[variant],
                                 .fewest_blocks = (int)tc_rates_of(device).multiprocessors};
    return TERCEL_OK;
}

/* ---- The estimate ---------------------------------------------------------------------------- */

/* Roughly the instructions that a thread issues for an item of a transfer, and for one step of a
 * chain. */
enum { FOR_AN_ITEM = 130, FOR_A_STEP = 60 };
/* The wait for one step of a chain, which reads shared memory twice in turn. */
#define STEP_MICROSECONDS 0.06

typedef struct work {
    double bytes, instructions;
    double latency; /* of the slowest block */
} work;

/* Memory moves in sectors, so elements that lie far apart cost more than their size. */
static double bytes_per_row(const tc_rows_tiling *tiling, const tc_rows_transfer *transfer) {
    enum { SECTOR = 32 };
    int64_t distance = llabs(transfer->strides[tiling->rank - 1]);
    if (transfer->columns > 1) distance = TC_MIN(distance, transfer->step);
    return (double)transfer->columns *
           TC_MIN(distance * (int64_t)tc_type_size(transfer->type), SECTOR);
}

/* A level takes as long as one thread's chains, and those are sorted by length. */
static int steps_in_turn(const tc_rows_schedule *s, int quads) {
    const int at_once = TC_ROWS_THREADS / quads;
    int steps = 0;
    for (int i = 0, first = 0; i < s->chain_count; i++) {
        if (s->chains[i].level != s->chains[first].level) first = i;
        if ((i - first) % at_once == 0) steps += s->chains[i].length;
    }
    return steps;
}

static void add_work(work *w, const tc_rows_arguments *arguments, const tc_rows_tiling *tiling,
                     const tc_rows_schedule *s) {
    const double quads = ceil((double)tiling->rows / TC_QUAD);
    for (int i = tiling->loads; i < tiling->end; i++) {
        w->bytes += tiling->rows * bytes_per_row(tiling, &arguments->transfers[i]);
        w->instructions += quads * arguments->transfers[i].groups * FOR_AN_ITEM;
    }
    w->instructions += quads * s->instruction_count * FOR_A_STEP;
    const int steps = steps_in_turn(s, 1 << tiling->log_quads) + 2; /* through the slots */
    w->latency = fmax(w->latency, steps * STEP_MICROSECONDS);
}

/* Some blocks compute while others wait for memory. */
static double cost_of(const tc_device *device, work w) {
    const tc_rates rates = tc_rates_of(device);
    const double moving = w.bytes / (rates.multiprocessors * rates.bytes);
    const double issuing = w.instructions / (rates.multiprocessors * 2 * rates.plain_products);
    const double computing = fmax(issuing, w.latency);
    return tc_cost_of_moving(device, 0) + fmax(moving, computing) + fmin(moving, computing) / 2;
}

static double estimate_request(const tc_device *device, tc_rows_request request) {
    tc_rows_layout layout;
    request.assumes_worst_pitches = true;
    tc_lay_out_rows(&request, &layout);
    if (!layout.fits) return INFINITY;
    request.assumes_worst_pitches = false;
    tc_lay_out_rows(&request, &layout);
    work w = {0};
    for (int i = 0; i < layout.section_count; i++)
        add_work(&w, &layout.arguments, &layout.arguments.sections[i], &request.schedules[i]);
    return cost_of(device, w);
}

static double estimate(const tc_device *device, const tc_node *node, unsigned variant) {
    tc_pool scratch = {.allocator = device->settings->allocator};
    tc_rows_request request;
    const bool scheduled =
        schedule_sections(&scratch, device, node, variant, &request) == TERCEL_OK;
    const double microseconds = scheduled ? estimate_request(device, request) : INFINITY;
    tc_pool_free(&scratch);
    return microseconds;
}

/* ---- Running --------------------------------------------------------------------------------- */

static tc_status prepare_in(tc_pool *scratch, tc_setup *setup) {
    tc_rows_request request;
    tc_rows_layout *layout;
    tc_rows_instruction *programs;
    TC_TRY(schedule_sections(scratch, setup->queue->device, setup->operands.node, setup->variant,
                             &request));
    TC_NEW(layout, setup->pool, 1);
    tc_lay_out_rows(&request, layout);
    if (!layout->fits) return TC_FAIL(TERCEL_ERROR_INTERNAL, "its rows do not fit the kernel");
    TC_NEW(programs, scratch, layout->program_words);
    for (int i = 0; i < layout->section_count; i++) {
        const tc_rows_tiling *tiling = &layout->arguments.sections[i];
        tc_write_program(&request.schedules[i], 1 << tiling->log_quads, programs + tiling->program);
        for (int k = tiling->stores; k < tiling->end; k++)
            layout->arguments.transfers[k].rounds = request.schedules[i].stores_round;
    }
    setup->state = layout;
    return tc_cuda_constant_copy(setup, programs, layout->program_words * sizeof *programs,
                                 &layout->arguments.programs);
}

static tc_status prepare_rows(tc_setup *setup) {
    tc_pool scratch = {.allocator = setup->pool->allocator};
    const tc_status status = prepare_in(&scratch, setup);
    tc_pool_free(&scratch);
    return status;
}

static tc_status run_rows(const tc_launch *launch) {
    const tc_rows_layout *layout = launch->state;
    const tc_operands *o = &launch->operands;
    tc_rows_arguments arguments = layout->arguments;
    arguments.overflow = tc_cuda_overflow(launch);
    for (int s = 0; s < layout->section_count; s++) {
        const tc_rows_tiling *tiling = &arguments.sections[s];
        for (int i = tiling->loads; i < tiling->end; i++) {
            const tc_rows_origin origin = layout->origins[i];
            const tc_tensor *tensor =
                i < tiling->stores ? o->inputs[origin.operand] : o->outputs[origin.operand];
            arguments.transfers[i].data = (char *)tensor->data + origin.bytes;
        }
    }
    return tc_cuda_launched(
        tc_launch_rows(&arguments, layout->blocks, layout->shared_bytes, tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(rows, TC_KERNEL(TC_PRIM_Rows, "rows", .flags = TC_PITCHED | TC_ON_TRIAL,
                                .prepare = prepare_rows, .run = run_rows,
                                .variants = TC_COUNT(tile_quads), .estimate = estimate));
