/* When Winograd convolution pays, and how its tiles are blocked and shared among threads. A tile of
 * 2x2 or 4x4 outputs has 16 or 36 positions, and each position has a matrix of weights.
 *
 *   for each block of 12 to 96 tiles    one thread's, or all threads share each stage of it
 *     for each tile                     transform the image -> inputs[tile][position][channel]
 *     for each position                 gemm.c -> products[tile][position][output channel]
 *     for each tile                     transform back, apply the epilogue -> the NHWC output
 *
 * Those two buffers stay in the cache, and all the weights pass once for each block. */
#include "engine/cpu/kernels/winograd.h"

#include "engine/passes/needs.h"

typedef struct state {
    tc_winograd w;
    tc_packed weights;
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
    bool *is_direct;                 /* for each tile, once it has been read */
} job;

/* Of whole vectors, on one core. Zen 4 does a 512-bit one as two halves. */
static int multiply_adds_a_cycle(void) {
#if defined(__AVX512F__)
    if (__builtin_cpu_is("amdfam19h")) return 1;
#endif
    return 2;
}

/* Time, in vector multiply-adds, for `rows` rows to pass `matrices` matrices of weights. Weights
 * come from memory, which the arithmetic mostly hides if it takes longer. */
static double product_cost(double matrices, double rows, int64_t channels, int64_t outputs) {
    const double vectors = (double)tc_divide_up(outputs, TC_LANES), tile_overhead = 6,
                 cycles_per_weight = 0.9, per_weight = cycles_per_weight * multiply_adds_a_cycle();
    const double arithmetic = rows * vectors * ((double)channels + tile_overhead);
    const double memory = per_weight * vectors * TC_LANES * (double)channels;
    return matrices * (TC_MAX(arithmetic, memory) + TC_MIN(arithmetic, memory) / 4);
}

static double winograd_cost(int tile, const int64_t *y, int64_t channels) {
    const double per_vector_transformed = 7, per_tile = 150;
    const double tiles = (double)(y[0] * tc_divide_up(y[1], tile) * tc_divide_up(y[2], tile));
    const double positions = (tile + 2) * (tile + 2);
    const double vectors =
        (double)(tc_divide_up(channels, TC_LANES) + tc_divide_up(y[3], TC_LANES));
    return product_cost(positions, tiles, channels, y[3]) +
           tiles * (positions * vectors * per_vector_transformed + per_tile);
}

static bool is_eligible(const tc_node *node) {
    const tc_conv_params *params = node->params;
    const tc_window2d *w = &params->window;
    for (int axis = 0; axis < 2; axis++)
        if (w->kernel[axis] != 3 || w->stride[axis] != 1 || w->dilation[axis] != 1) return false;
    /* The transforms round even where every product and sum is exact, as those of a mask are. */
    return params->groups == 1 && node->inputs[TC_IN_W]->constant && !(node->needs & TC_NEED_EXACT);
}

/* Each tile has weights of its own, and packing them costs more than a run. So where pictures have
 * any size, every map counts as no smaller than the last of a picture of 640x640. A small picture
 * then runs a little slower, but the weights are packed once. */
static tc_shape judged_output(const tc_device *device, const tc_node *node) {
    enum { LEAST_SIDE = 20 };
    tc_shape y = node->outputs[0]->tensor.shape;
    for (int axis = 1; device->traits.free_sides && axis <= 2; axis++)
        y.dims[axis] = tc_round_up(TC_MAX(y.dims[axis], LEAST_SIDE), 4);
    return y;
}

/* The cheapest size of tile; 0 if direct convolution is cheaper still. */
static int cheapest_tile(const tc_device *device, const tc_node *node) {
    const tc_shape output = judged_output(device, node);
    const int64_t *y = output.dims, channels = tc_shape_last(&node->inputs[TC_IN_X]->tensor.shape);
    /* Maps that fit inside one tile are too little of a network's time, at any batch size, to be
     * worth weights of up to four times the size. */
    if (y[1] < 4 && y[2] < 4) return 0;
    const double pixels = (double)(y[0] * y[1] * y[2]),
                 gathering = pixels * 18 * (double)channels / TC_LANES;
    const double direct = product_cost(1, pixels, 9 * channels, y[3]) + gathering;
    const double small = winograd_cost(2, y, channels), large = winograd_cost(4, y, channels);
    return TC_MIN(small, large) >= direct ? 0 : small < large ? 2 : 4;
}

/* Layers that share their weights, as the levels of a pyramid do, follow the largest of them: the
 * weights are then packed once, and the small layers find them in the cache. */
static int best_tile(const tc_device *device, const tc_node *node) {
    enum { MOST_SHARERS = 16 };
    int tile = cheapest_tile(device, node), seen = 0;
    TC_FOR_USES (use, node->inputs[TC_IN_W]) {
        if (++seen > MOST_SHARERS) break;
        if (use->index == TC_IN_W && use->node->op == node->op && is_eligible(use->node))
            tile = TC_MAX(tile, cheapest_tile(device, use->node));
    }
    return tile;
}

static bool supports(const tc_device *device, const tc_node *node) {
    return tc_takes_float32(device, node) && is_eligible(node) &&
           !tc_is_disabled(device->settings, "winograd") && best_tile(device, node) > 0;
}

/* An odd number of cache lines, so that rows this far apart spread over the cache's sets. */
static int64_t staggered(int64_t floats) {
    return (tc_divide_up(floats, 16) | 1) * 16;
}

static tc_winograd describe(const tc_device *device, const tc_operands *o) {
    const int64_t *y = o->outputs[0]->shape.dims,
                  channels = tc_shape_last(&o->inputs[TC_IN_X]->shape);
    const int tile = best_tile(device, o->node) == 2 ? 2 : 4;
    tc_winograd w = {.tile = tile,
                     .positions = (tile + 2) * (tile + 2),
                     .tiles_down = tc_divide_up(y[1], tile),
                     .tiles_across = tc_divide_up(y[2], tile)};
    w.overhangs_down = y[1] % tile != 0;
    w.overhangs_across = y[2] % tile != 0;
    w.tile_count = y[0] * w.tiles_down * w.tiles_across;
    w.packing = tc_choose_packing(channels, y[3]);
    w.position_floats = staggered(tc_packed_floats(&w.packing));
    w.input_width = tc_round_up(channels, TC_LANES);
    w.output_width = tc_round_up(y[3], TC_LANES);
    w.input_pitch = staggered(w.positions * w.input_width);
    w.output_pitch = staggered(w.positions * w.output_width);
    w.finish = tc_split_epilogue(((const tc_conv_params *)o->params)->epilogue,
                                 tc_operand(o, TC_IN_RESIDUAL), false);
    return w;
}

/* All the weights pass once for each block. If they stay in the second-level cache, a block is
 * small enough to stay with them. If not, it is large enough to hide their coming from further
 * off. */
static void choose_blocks(state *s, const tc_queue *queue) {
    const tc_winograd *w = &s->w;
    const tc_cache_sizes caches = tc_cpu_caches(queue);
    const int64_t threads = (int64_t)tc_cpu_threads(queue), weight_bytes = 4 * s->weights.floats;
    const int64_t wanted = weight_bytes <= caches.level2 / 2   ? 12
                           : weight_bytes <= caches.level3 / 2 ? 24
                           : TC_LANES == 16                    ? 96
                                                               : 48;
    s->together = threads > 1 && weight_bytes > caches.level2 &&
                  w->tile_count < TC_MIN(threads * wanted, MOST_BLOCK_TILES);
    const int64_t ways = s->together ? 1 : threads;
    const int64_t blocks =
        s->together ? 1 : ways * TC_MAX((w->tile_count + ways * wanted / 2) / (ways * wanted), 1);
    s->block_tiles =
        tc_round_up(tc_divide_up(w->tile_count, blocks), blocks > 8 * threads ? TC_TILE_ROWS : 1);
    s->block_count = tc_divide_up(w->tile_count, s->block_tiles);
}

static int64_t buffer_floats(const state *s) {
    return s->block_tiles * (s->w.input_pitch + s->w.output_pitch);
}

static int64_t workspace_floats(const state *s, const tc_queue *queue) {
    return buffer_floats(s) * (s->together ? 1 : (int64_t)tc_cpu_threads(queue));
}

static tc_status prepare(tc_setup *setup) {
    state *s;
    float *zeros;
    TC_NEW(s, setup->pool, 1);
    s->w = describe(setup->queue->device, &setup->operands);
    TC_NEW(zeros, setup->pool, (size_t)s->w.input_width);
    s->w.zeros = zeros;
    s->weights = (tc_packed){.format = &s->w,
                             .task = tc_winograd_pack,
                             .items = tc_panel_count(s->w.packing.columns),
                             .floats = s->w.positions * s->w.position_floats,
                             .leaves_scale = true};
    choose_blocks(s, setup->queue);
    s->buffers = tc_add_workspace(setup, workspace_floats(s, setup->queue));
    setup->state = s;
    setup->name = s->w.tile == 2 ? "winograd_2x2" : "winograd_4x4";
    tc_digest key = {0};
    TC_DIGEST_INTEGERS(&key, s->w.tile);
    return tc_prepare_weights(setup, key, &s->weights);
}

static void read_tiles(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_winograd *w = j->launch->state;
    for (int64_t t = begin; t < end; t++)
        j->is_direct[t] = !tc_winograd_read_tile(w, &j->launch->operands, j->first_tile + t,
                                                 j->inputs + j->slots[t] * w->input_pitch);
}

static void multiply_position(const job *j, int64_t position) {
    const state *s = j->launch->state;
    const tc_winograd *w = &s->w;
    const int last = w->tile + 1;
    const bool in_last_row = position / (last + 1) == last,
               in_last_column = position % (last + 1) == last;
    const int64_t first = in_last_column ? j->starts[WHOLE] : 0;
    const int64_t end = j->starts[in_last_row ? LACKS_ROW : in_last_column ? LACKS_BOTH : KINDS];
    const tc_rows a = {j->inputs + position * w->input_width, w->input_pitch};
    const tc_rows y = {j->products + position * w->output_width, w->output_pitch};
    const float *weights = s->weights.shared + position * w->position_floats;
    tc_gemm_args g = {.rows = end - first,
                      .columns = w->output_width,
                      .fetches_output = w->packing.depth >= 64,
                      .y = tc_rows_from(y, first, 0)};
    for (int64_t k = 0; k < w->packing.depth; k += g.depth, g.accumulates = true) {
        g.depth = TC_MIN(w->packing.depth_block, w->packing.depth - k);
        g.a = tc_rows_from(a, first, k);
        g.panels = weights + tc_packed_offset(&w->packing, k, 0);
        tc_gemm(&g);
    }
}

static void multiply_positions(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                               int64_t end) {
    for (int64_t position = begin; position < end; position++)
        multiply_position(argument, position);
}

static void write_tiles(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const state *s = j->launch->state;
    const tc_operands *o = &j->launch->operands;
    for (int64_t t = begin; t < end; t++) {
        float *products = j->products + j->slots[t] * s->w.output_pitch;
        if (j->is_direct[t])
            tc_winograd_direct_tile(&s->w, o, j->first_tile + t, s->weights.shared, products);
        else
            tc_winograd_write_tile(&s->w, o, j->first_tile + t, products);
    }
}

static int kind_of(const tc_winograd *w, int64_t tile) {
    if (tc_winograd_lacks_row(w, tile))
        return tc_winograd_lacks_column(w, tile) ? LACKS_BOTH : LACKS_ROW;
    return tc_winograd_lacks_column(w, tile) ? LACKS_COLUMN : WHOLE;
}

static job block_job(const tc_launch *launch, int64_t block, size_t buffer, bool *is_direct) {
    const state *s = launch->state;
    float *inputs = tc_workspace_at(launch, s->buffers) + buffer * buffer_floats(s);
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
    bool is_direct[MOST_BLOCK_TILES];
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
    bool is_direct[MOST_BLOCK_TILES];
    const job j = block_job(launch, 0, 0, is_direct);
    tc_parallel(launch->queue, j.starts[KINDS], (double)w->input_pitch, read_tiles, &j);
    tc_parallel(launch->queue, w->positions, position_cycles, multiply_positions, &j);
    tc_parallel(launch->queue, j.starts[KINDS], (double)w->output_pitch, write_tiles, &j);
    return TERCEL_OK;
}

/* Fewer images get blocks of their own, if those fit the workspace. */
static tc_status run(const tc_launch *launch) {
    const state *whole = launch->state;
    state fewer = *whole;
    fewer.w.tile_count =
        launch->operands.outputs[0]->shape.dims[0] * whole->w.tiles_down * whole->w.tiles_across;
    if (fewer.w.tile_count == whole->w.tile_count) return run_tiles(launch);
    choose_blocks(&fewer, launch->queue);
    if (workspace_floats(&fewer, launch->queue) > workspace_floats(whole, launch->queue)) {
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
