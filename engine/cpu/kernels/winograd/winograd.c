/* How the tiles of a Winograd convolution are blocked and shared among threads. A tile of
 * 2x2 or 4x4 outputs has 16 or 36 positions, and each position has a matrix of weights.
 *
 *   for each block of 12 to 96 tiles    one thread's, or all threads share each stage of it
 *     for each tile                     transform the image -> inputs[tile][position][channel]
 *     for each position                 product.c -> products[tile][position][output channel]
 *     for each tile                     transform back, apply the epilogue -> the NHWC output
 *
 * Those two buffers stay in the cache, and all the weights pass once for each block. */
#include "engine/cpu/kernels/winograd/winograd.h"

#include "engine/cpu/kernels/conv.h"

typedef struct state {
    tc_winograd w;
    int64_t block_count, block_tiles;
    bool together; /* all threads work on each block, rather than each on its own */
    size_t buffers;
} state;

/* A block's tiles are sorted by what they lack, so those that need a position lie together. */
enum { LACKS_COLUMN, WHOLE, LACKS_ROW, LACKS_BOTH, KINDS, MOST_BLOCK_TILES = 256 };

typedef struct job {
    const tc_launch *launch;
    float *inputs, *products;
    int64_t first_tile, starts[KINDS + 1];
    uint8_t slots[MOST_BLOCK_TILES]; /* each tile's place in that order */
    atomic_bool *is_direct; /* for each place: what the transform or the microkernel has declined */
} job;

static bool supports(const tc_device *device, const tc_node *node) {
    return tc_takes_float32(device, node) && !tc_is_disabled(device->settings, "winograd") &&
           tc_winograd_tile_for(device, node) > 0;
}

static tc_winograd describe(const tc_device *device, const tc_operands *o) {
    const int64_t *y = o->outputs[0]->shape.dims,
                  channels = tc_shape_last(&o->inputs[TC_IN_X]->shape);
    const int tile = tc_winograd_tile_for(device, o->node) == 2 ? 2 : 4;
    tc_winograd w = {.tile = tile,
                     .positions = (tile + 2) * (tile + 2),
                     .tiles_down = tc_divide_up(y[1], tile),
                     .tiles_across = tc_divide_up(y[2], tile)};
    w.overhangs_down = y[1] % tile != 0;
    w.overhangs_across = y[2] % tile != 0;
    w.tile_count = y[0] * w.tiles_down * w.tiles_across;
    w.product =
        (tc_product){.depth = channels,
                     .columns = y[3],
                     .weight_count = w.positions,
                     .microkernel = tc_choose_microkernel(device, o->node, channels, y[3], 0),
                     .packing = tc_choose_packing(channels, y[3])};
    w.position_floats = w.product.microkernel->converts
                            ? tc_converted_words(&w.product)
                            : tc_staggered(tc_packed_floats(&w.product.packing));
    w.input_width = tc_round_up(channels, TC_LANES);
    w.output_width = tc_round_up(y[3], TC_LANES);
    w.input_pitch = tc_staggered(w.positions * w.input_width);
    w.output_pitch = tc_staggered(w.positions * w.output_width);
    w.finish = tc_split_epilogue(((const tc_conv_params *)o->params)->epilogue,
                                 tc_operand(o, TC_IN_RESIDUAL), false);
    return w;
}

/* All the weights pass once for each block. If they stay in the second-level cache, a block is
 * small enough to stay with them, though wide vectors need more rows to pay for starting a product.
 * If not, it is large enough to hide their coming from further off. */
static int64_t wanted_tiles(int64_t weight_bytes, tc_cache_sizes caches) {
    const bool is_wide = TC_LANES == 16;
    if (weight_bytes <= caches.level2 / 3) return is_wide ? 24 : 12;
    if (weight_bytes <= caches.level2 / 2) return 12;
    if (weight_bytes <= caches.level3 / 2) return 24;
    return is_wide ? 96 : 48;
}

static void choose_blocks(state *s, const tc_queue *queue) {
    const tc_winograd *w = &s->w;
    const tc_cache_sizes caches = tc_cpu_caches(queue);
    const int64_t threads = (int64_t)tc_cpu_threads(queue),
                  weight_bytes = 4 * w->positions * w->position_floats;
    const int64_t wanted = wanted_tiles(weight_bytes, caches);
    s->together = threads > 1 && weight_bytes > caches.level2 &&
                  w->tile_count < TC_MIN(threads * wanted / 2, MOST_BLOCK_TILES);
    const int64_t ways = s->together ? 1 : threads;
    const int64_t blocks =
        s->together ? 1 : ways * TC_MAX((w->tile_count + ways * wanted / 2) / (ways * wanted), 1);
    s->block_tiles = tc_round_up(tc_divide_up(w->tile_count, blocks),
                                 blocks > 8 * threads ? w->product.microkernel->tile_rows : 1);
    s->block_count = tc_divide_up(w->tile_count, s->block_tiles);
}

static int64_t buffer_floats(const state *s) {
    return s->block_tiles * (s->w.input_pitch + s->w.output_pitch);
}

static tc_status pack_weights(tc_setup *setup, tc_winograd *w) {
    w->product.weights = (tc_packed){.format = w,
                                     .task = tc_winograd_pack,
                                     .items = tc_panel_count(w->product.columns),
                                     .floats = w->positions * w->position_floats,
                                     .leaves_scale = true};
    tc_digest key = {0};
    TC_DIGEST_INTEGERS(&key, w->tile);
    return tc_prepare_weights(setup, key, &w->product.weights);
}

static tc_status convert_weights(tc_setup *setup, tc_winograd *w) {
    const tc_operands *o = &setup->operands;
    tc_product *direct = &w->direct;
    *direct =
        tc_describe_conv(o->params, &o->inputs[TC_IN_X]->shape, &o->inputs[TC_IN_W]->shape, false)
            .product;
    direct->rows = w->tile * w->tile;
    direct->finish = (tc_finish){0};
    direct->weights.leaves_scale = true;
    direct->microkernel = tc_float32_microkernel;
    TC_TRY(tc_prepare_product(setup, direct));
    const tc_conversion conversion = {
        .source = direct, .target = &w->product, .derive = tc_winograd_derive};
    return tc_convert_weights(setup, &conversion, &w->product.converted);
}

static tc_status prepare(tc_setup *setup) {
    state *s;
    float *zeros;
    TC_NEW(s, setup->pool, 1);
    s->w = describe(setup->queue->device, &setup->operands);
    TC_NEW(zeros, setup->pool, (size_t)s->w.input_width);
    s->w.zeros = zeros;
    choose_blocks(s, setup->queue);
    s->buffers = (s->together ? tc_add_workspace : tc_add_scratch)(setup, buffer_floats(s));
    tc_product *p = &s->w.product;
    p->blocks.rows = s->block_tiles;
    tc_add_product_buffers(setup, p, false);
    setup->state = s;
    TC_TRY(tc_name_step(setup, s->w.tile == 2 ? "winograd_2x2" : "winograd_4x4", p->microkernel));
    return (p->microkernel->converts ? convert_weights : pack_weights)(setup, &s->w);
}

static void read_tiles(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_winograd *w = j->launch->state;
    for (int64_t t = begin; t < end; t++) {
        const bool fits = tc_winograd_read_tile(w, &j->launch->operands, j->first_tile + t,
                                                j->inputs + j->slots[t] * w->input_pitch);
        atomic_store_explicit(&j->is_direct[j->slots[t]], !fits, memory_order_relaxed);
    }
}

/* The first of the tiles that need a position, and the end of them. */
static void find_tiles(const job *j, int position, int64_t *first, int64_t *end) {
    const int side = ((const tc_winograd *)j->launch->state)->tile + 2;
    const bool in_last_row = position >= side * (side - 1),
               in_last_column = position % side == side - 1;
    *first = in_last_column ? j->starts[WHOLE] : 0;
    *end = j->starts[in_last_row ? LACKS_ROW : in_last_column ? LACKS_BOTH : KINDS];
}

static void multiply_positions(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_winograd *w = j->launch->state;
    const tc_product *p = &w->product;
    float *buffer = tc_product_buffer(j->launch, p, thread);
    tc_factors f = {.declined = j->is_direct};
    tc_gemm_args g = {.columns = w->output_width, .fetches_output = p->depth >= 64};
    for (int64_t position = begin, row, last; position < end; position++) {
        const tc_rows y = {j->products + position * w->output_width, w->output_pitch};
        f.a = (tc_rows){j->inputs + position * w->input_width, w->input_pitch};
        if (p->converted)
            f.weights.words = p->converted + position * w->position_floats;
        else
            f.weights.floats = p->weights.shared + position * w->position_floats;
        for (find_tiles(j, (int)position, &row, &last); row < last; row += g.rows) {
            g.rows = TC_MIN(p->blocks.rows, last - row);
            g.y = tc_rows_from(y, row, 0);
            tc_multiply_rows(p, &f, &g, row, 0, buffer);
        }
    }
}

static void write_tiles(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_winograd *w = j->launch->state;
    const tc_operands *o = &j->launch->operands;
    for (int64_t t = begin; t < end; t++) {
        float *products = j->products + j->slots[t] * w->output_pitch;
        if (atomic_load_explicit(&j->is_direct[j->slots[t]], memory_order_relaxed))
            tc_winograd_direct_tile(w, o, j->first_tile + t, products,
                                    tc_product_buffer(j->launch, &w->direct, thread));
        else
            tc_winograd_write_tile(w, o, j->first_tile + t, products);
    }
}

static int kind_of(const tc_winograd *w, int64_t tile) {
    if (tc_winograd_lacks_row(w, tile))
        return tc_winograd_lacks_column(w, tile) ? LACKS_BOTH : LACKS_ROW;
    return tc_winograd_lacks_column(w, tile) ? LACKS_COLUMN : WHOLE;
}

static job block_job(const tc_launch *launch, int64_t block, size_t thread,
                     atomic_bool *is_direct) {
    const state *s = launch->state;
    float *inputs = s->together ? tc_workspace_at(launch, s->buffers)
                                : tc_scratch_at(launch, thread, s->buffers);
    job j = {.launch = launch,
             .inputs = inputs,
             .products = inputs + s->block_tiles * s->w.input_pitch,
             .first_tile = block * s->block_tiles,
             .is_direct = is_direct};
    const int64_t count = TC_MIN(s->block_tiles, s->w.tile_count - j.first_tile);
    uint8_t kinds[MOST_BLOCK_TILES];
    for (int64_t t = 0; t < count; t++) kinds[t] = (uint8_t)kind_of(&s->w, j.first_tile + t);
    for (int kind = 0, slot = 0; kind < KINDS; j.starts[++kind] = slot)
        for (int64_t t = 0; t < count; t++)
            if (kinds[t] == kind) j.slots[t] = (uint8_t)slot++;
    return j;
}

static void run_blocks(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    atomic_bool is_direct[MOST_BLOCK_TILES];
    for (int64_t block = begin; block < end; block++) {
        const job j = block_job(launch, block, thread, is_direct);
        read_tiles(&j, thread, 0, j.starts[KINDS]);
        multiply_positions(&j, thread, 0, ((const tc_winograd *)launch->state)->positions);
        write_tiles(&j, thread, 0, j.starts[KINDS]);
    }
}

static tc_status run_tiles(const tc_launch *launch) {
    const state *s = launch->state;
    const tc_winograd *w = &s->w;
    const double position_cycles = (double)(s->block_tiles * w->position_floats) / TC_LANES;
    if (!s->together) {
        tc_parallel(launch->queue, s->block_count,
                    (double)w->positions * position_cycles + (double)buffer_floats(s), run_blocks,
                    launch);
        return TERCEL_OK;
    }
    atomic_bool is_direct[MOST_BLOCK_TILES];
    const job j = block_job(launch, 0, 0, is_direct);
    tc_parallel(launch->queue, j.starts[KINDS], (double)w->input_pitch, read_tiles, &j);
    tc_parallel(launch->queue, w->positions, position_cycles, multiply_positions, &j);
    tc_parallel(launch->queue, j.starts[KINDS], (double)w->output_pitch, write_tiles, &j);
    return TERCEL_OK;
}

/* Fewer images get blocks of their own, if those fit the buffers. */
static tc_status run(const tc_launch *launch) {
    const state *whole = launch->state;
    state fewer = *whole;
    fewer.w.tile_count =
        launch->operands.outputs[0]->shape.dims[0] * whole->w.tiles_down * whole->w.tiles_across;
    if (fewer.w.tile_count == whole->w.tile_count) return run_tiles(launch);
    choose_blocks(&fewer, launch->queue);
    if (fewer.together != whole->together || fewer.block_tiles > whole->block_tiles) {
        fewer.together = whole->together;
        fewer.block_tiles = whole->block_tiles;
        fewer.block_count = tc_divide_up(fewer.w.tile_count, fewer.block_tiles);
    }
    tc_launch live = *launch;
    live.state = &fewer;
    return run_tiles(&live);
}

TC_CPU_KERNELS(winograd, TC_KERNEL(TC_PRIM_Conv, "winograd",
                                   .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT |
                                            TC_PACKS_WEIGHTS | TC_SKIPS_PADDING,
                                   .supports = supports, .prepare = prepare, .run = run));
