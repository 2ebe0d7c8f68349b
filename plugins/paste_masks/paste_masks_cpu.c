/* TC_PRIM_PasteMasks on the CPU. Many rows of a box lie between the same two rows of its mask. So
 * a thread keeps those two, resized to the box's width, and blends them a vector at a time. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"
#include "plugins/paste_masks/problem.h"

typedef struct job {
    tc_paste_problem p;
    float *workspace; /* two rows of the picture for each thread */
} job;

/* Row `number` of the mask, at the picture's columns. */
typedef struct wide_row {
    float *pixels;
    int32_t number;
} wide_row;

static void widen(const tc_pasting *box, int32_t number, wide_row *row) {
    if (row->number == number) return;
    row->number = number;
    for (int32_t x = box->x.first; x < box->x.end; x++)
        row->pixels[x] = tc_paste_across(box, number, tc_paste_tap_at(&box->x, x));
}

static void paste_row(const tc_pasting *box, tc_paste_tap y, wide_row kept[2], float *target) {
    /* Neighbouring rows of the mask have different places. */
    wide_row *top = &kept[y.low % 2], *bottom = &kept[y.high % 2];
    widen(box, y.low, top);
    widen(box, y.high, bottom);
    for (int32_t x = box->x.first; x < box->x.end; x += TC_LANES) {
        const int32_t rest = box->x.end - x;
        const tc_vec above = tc_load_some(top->pixels + x, rest);
        const tc_vec below = tc_load_some(bottom->pixels + x, rest);
        tc_store_some(target + x, TC_PASTE_MIX(above, below, y.fraction), rest);
    }
}

/* Rows [first, end) of one region's picture. */
static void paste_band(const job *j, size_t thread, int64_t region, int32_t first, int32_t end) {
    const int64_t width = j->p.width;
    const tc_pasting box = tc_pasting_of(&j->p, region);
    float *own = j->workspace + 2 * width * (int64_t)thread;
    wide_row kept[2] = {{own, -1}, {own + width, -1}};
    for (int32_t y = first; y < end; y++) {
        float *target = j->p.output + (region * j->p.height + y) * width;
        memset(target, 0, width * sizeof *target);
        if (tc_paste_covers(&box.y, y)) paste_row(&box, tc_paste_tap_at(&box.y, y), kept, target);
    }
}

static void paste_rows(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const int64_t height = j->p.height;
    for (int64_t region = begin / height; region * height < end; region++)
        paste_band(j, thread, region, (int32_t)TC_MAX(begin - region * height, 0),
                   (int32_t)TC_MIN(end - region * height, height));
}

static tc_status prepare(tc_setup *setup) {
    const size_t width = (size_t)setup->operands.outputs[0]->shape.dims[2];
    setup->workspace_bytes = tc_cpu_threads(setup->queue) * 2 * width * sizeof(float);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const job j = {tc_paste_describe(launch->operands.inputs, launch->operands.outputs[0]),
                   launch->workspace};
    tc_parallel(launch->queue, j.p.regions * j.p.height, j.p.width, paste_rows, &j);
    return TERCEL_OK;
}

TC_CPU_KERNELS(paste_masks, TC_KERNEL(TC_PRIM_PasteMasks, "paste-masks", .flags = TC_SKIPS_PADDING,
                                      .prepare = prepare, .run = run));
