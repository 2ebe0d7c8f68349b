/* TC_PRIM_Attention, with a query in each lane. The scores of a panel of queries are then a panel
 * of weights for the second product as they stand, and the softmax never crosses lanes.
 *
 *   for each head                     copy its keys -> [key][element], and values -> [element][key]
 *   for each head and panel           shared among the threads; the scores stay in the cache
 *     scores[key][query] = keys x the panel's queries, transposed
 *     the scale, the mask and the softmax, down the keys
 *     sums[element][query] = values x scores, and from there to the output */
#include "engine/graph/primitives/attention.h"
#include "engine/cpu/kernels/product/microkernel.h"
#include "engine/cpu/kernels/transpose.h"
#include "engine/cpu/kernels/vector_math.h"
#include "engine/cpu/kernels/weights.h"

typedef struct layout {
    int64_t value_pitch, key_floats, head_floats, thread_floats;
    size_t heads, threads; /* in the workspace, and in the scratch */
} layout;

typedef struct head {
    const tc_launch *launch;
    const tc_fused_attention_params *params;
    int64_t image, number;
    tc_rows keys, values;
} head;

static tc_status prepare(tc_setup *setup) {
    const tc_attention_sizes *n =
        &((const tc_fused_attention_params *)setup->operands.params)->sizes;
    layout *l;
    TC_NEW(l, setup->pool, 1);
    l->value_pitch = tc_staggered(n->keys);
    l->key_floats = tc_round_up((int64_t)n->keys * n->key_size, 16);
    l->head_floats = l->key_floats + n->value_size * l->value_pitch;
    l->thread_floats =
        ((int64_t)n->keys + tc_round_up(TC_MAX(n->key_size, n->value_size), TC_LANES)) *
        TC_WIDEST_PANEL;
    l->thread_floats = tc_round_up(l->thread_floats, 16);
    l->heads = tc_add_workspace(setup, (int64_t)n->batch * n->heads * l->head_floats);
    l->threads = tc_add_scratch(setup, l->thread_floats);
    setup->state = l;
    return TERCEL_OK;
}

static head head_at(const tc_launch *launch, int64_t index) {
    const tc_fused_attention_params *p = launch->operands.params;
    const layout *l = launch->state;
    float *keys = tc_workspace_at(launch, l->heads) + index * l->head_floats;
    return (head){.launch = launch,
                  .params = p,
                  .image = index / p->sizes.heads,
                  .number = index % p->sizes.heads,
                  .keys = {keys, p->sizes.key_size},
                  .values = {keys + l->key_floats, l->value_pitch}};
}

static tc_rows tokens_of(const head *h, const tc_tensor *tensor, const tc_head_layout *strides) {
    return (tc_rows){(float *)tensor->data + tc_head_start(strides, h->image, h->number),
                     strides->token};
}

static tc_rows input_of(const head *h, size_t input) {
    const tc_operands *o = &h->launch->operands;
    const bool has_own_tensor = input == TC_IN_QUERIES || tc_operand(o, input);
    return tokens_of(h, o->inputs[has_own_tensor ? input : TC_IN_QUERIES],
                     &h->params->inputs[input]);
}

static void copy_rows(tc_rows source, int64_t rows, int64_t columns, tc_rows target) {
    for (int64_t r = 0; r < rows; r++)
        tc_copy_floats(target.data + r * target.pitch, source.data + r * source.pitch, columns);
}

static void copy_heads(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_operands *o = &((const tc_launch *)argument)->operands;
    for (int64_t index = begin; index < end; index++) {
        const head h = head_at(argument, index);
        const tc_attention_sizes *n = &h.params->sizes;
        const tc_rows values = input_of(&h, TC_IN_VALUES);
        copy_rows(input_of(&h, TC_IN_KEYS), n->keys, n->key_size, h.keys);
        tc_transpose(values, n->keys, n->value_size, h.values, true);
        if (o->output_count <= TC_OUT_VALUES) continue;
        const tc_rows image = {o->outputs[TC_OUT_VALUES]->data, (int64_t)n->heads * n->value_size};
        copy_rows(values, n->keys, n->value_size,
                  tc_rows_from(image, h.image * n->keys, h.number * n->value_size));
    }
}

/* y = a x panel, where both of those have the panel's width as their pitch. */
static void multiply(tc_rows a, int64_t rows, int64_t depth, tc_rows panel, float *y) {
    tc_gemm_args g = {.rows = rows, .columns = panel.pitch, .y = {y, panel.pitch}};
    for (int64_t k = 0; k < depth; k += g.depth, g.accumulates = true) {
        g.depth = TC_MIN(depth - k, TC_MOST_DEPTH);
        g.a = tc_rows_from(a, 0, k);
        g.panels = panel.data + k * panel.pitch;
        tc_float32_microkernel->multiply(&g);
    }
}

/* The rest of the functions down the keys take one vector of queries, from `query` on. */
static void scale_and_mask(const head *h, int64_t query, tc_rows scores) {
    const tc_fused_attention_params *p = h->params;
    const tc_rows mask = tc_rows_from(input_of(h, TC_IN_MASK), query, 0);
    for (int64_t key = 0; key < p->sizes.keys; key++, scores.data += scores.pitch) {
        const float *first = mask.data + key * p->inputs[TC_IN_MASK].element;
        const tc_vec addend = mask.pitch
                                  ? tc_load_strided(first, mask.pitch, p->sizes.queries - query)
                                  : tc_splat(*first);
        tc_store(scores.data, tc_load(scores.data) * p->scale + addend);
    }
}

/* It may pass over a NaN, which then shows in the sum. */
static tc_vec largest_of(tc_rows scores, int64_t keys, float scale) {
    tc_vec even = tc_splat(-INFINITY), odd = even;
    for (int64_t key = 0; key < keys; key += 2) {
        even = tc_max(even, tc_load(scores.data + key * scores.pitch) * scale);
        odd = tc_max(odd, tc_load(scores.data + TC_MIN(key + 1, keys - 1) * scores.pitch) * scale);
    }
    return tc_max(even, odd);
}

/* Sums in two levels, so that many keys lose no accuracy. */
static tc_vec exponentiate(tc_rows scores, int64_t keys, float scale) {
    enum { BATCH = 64 };
    const tc_vec largest = largest_of(scores, keys, scale);
    tc_vec total = tc_splat(0);
    for (int64_t first = 0; first < keys; first += BATCH) {
        tc_vec sum = tc_splat(0);
        _Pragma("GCC unroll 4") for (int64_t key = first; key < TC_MIN(first + BATCH, keys);
                                     key++) {
            float *score = scores.data + key * scores.pitch;
            const tc_vec power = tc_exp_nearly_everywhere(tc_load(score) * scale - largest);
            tc_store(score, power);
            sum += power;
        }
        total += sum;
    }
    return total;
}

static void softmax(const head *h, int64_t query, tc_rows scores) {
    const tc_fused_attention_params *p = h->params;
    const bool has_mask = tc_operand(&h->launch->operands, TC_IN_MASK);
    if (has_mask) scale_and_mask(h, query, scores);
    const tc_vec factor = 1 / exponentiate(scores, p->sizes.keys, has_mask ? 1 : p->scale);
    const tc_ivec kept = p->clears_nan ? ~tc_is_nan(factor) : ~(tc_ivec){0};
    for (int64_t key = 0; key < p->sizes.keys; key++, scores.data += scores.pitch)
        tc_store(scores.data, (tc_vec)((tc_ivec)(tc_load(scores.data) * factor) & kept));
}

static void write_sums(const head *h, int64_t query, int64_t count, tc_rows sums) {
    const tc_head_layout *strides = &h->params->output;
    const int64_t size = h->params->sizes.value_size;
    const tc_rows y =
        tc_rows_from(tokens_of(h, h->launch->operands.outputs[TC_OUT_ATTENDED], strides), query, 0);
    if (strides->element == 1) {
        tc_transpose(sums, size, count, y, false);
        return;
    }
    for (int64_t e = 0; e < size; e++)
        for (int64_t q = 0; q < count; q++)
            y.data[q * y.pitch + e * strides->element] = sums.data[e * sums.pitch + q];
}

static void attend(const head *h, int64_t panel, float *buffer) {
    const tc_attention_sizes *n = &h->params->sizes;
    const int64_t first = panel * TC_PANEL, count = tc_panel_start(panel + 1, n->queries) - first;
    const int64_t width = tc_round_up(count, TC_LANES);
    const tc_rows scores = {buffer, width}, tokens = {buffer + n->keys * width, width};
    tc_transpose(tc_rows_from(input_of(h, TC_IN_QUERIES), first, 0), count, n->key_size, tokens,
                 true);
    multiply(h->keys, n->keys, n->key_size, tokens, scores.data);
    for (int64_t q = 0; q < width; q += TC_LANES) softmax(h, first + q, tc_rows_from(scores, 0, q));
    multiply(h->values, n->value_size, n->keys, scores, tokens.data);
    write_sums(h, first, count, tokens);
}

static void attend_panels(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const tc_launch *launch = argument;
    const layout *l = launch->state;
    const int64_t panels =
        tc_panel_count(((const tc_fused_attention_params *)launch->operands.params)->sizes.queries);
    float *buffer = tc_scratch_at(launch, thread, l->threads);
    for (int64_t item = begin; item < end; item++) {
        const head h = head_at(launch, item / panels);
        attend(&h, item % panels, buffer);
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_attention_sizes *n =
        &((const tc_fused_attention_params *)launch->operands.params)->sizes;
    const int64_t heads = (int64_t)n->batch * n->heads;
    const double floats = (double)n->keys * ((double)n->key_size + n->value_size);
    tc_parallel(launch->queue, heads, floats / 2, copy_heads, launch);
    tc_parallel(launch->queue, heads * tc_panel_count(n->queries),
                (floats / 2 + 10.0 * n->keys) * TC_PANEL / TC_LANES, attend_panels, launch);
    return TERCEL_OK;
}

TC_CPU_KERNELS(attention, TC_KERNEL(TC_PRIM_Attention, "attention", .supports = tc_takes_float32,
                                    .prepare = prepare, .run = run));
