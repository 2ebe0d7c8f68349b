/* Requantization, of sums that are still in the first-level cache. The usual epilogue is one pass,
 * from sums to bytes. Whatever else there is to do comes first, on real numbers. */
#include "engine/cpu/kernels/integer/finish.h"

#include "engine/cpu/kernels/integer/filters.h"
#include "engine/cpu/kernels/opcodes.h"

/* A form is the steps that a pass takes. */
enum {
    SCALES = 1,
    ROUNDS = 2,
    ADDS_LEVELS = 4,
    ADDS_FLOATS = 8,
    ADDS = ADDS_LEVELS | ADDS_FLOATS,
    LEAKS = 16,
    TO_OUTPUT = 32,
    TO_LEVELS = 64,
    ACTIVATES = 128
};

enum { PACKED = 4 }; /* vectors of sums, into one of bytes */

static void total_filters(const void *argument TC_UNUSED, const tc_filters *filters,
                          int32_t *totals) {
    tc_total_filters(filters, totals);
}

/* A file's bias is mostly a whole number of steps of the sum. Added as that, it leaves only one
 * product to round, and the levels are those of other runtimes to the last bit. 0 if it is not. */
static int32_t whole_steps(const tc_operands *o, float bias, float step) {
    enum { MOST_STEPS = 1 << 22 };
    const tc_filters f = tc_filters_of(o->params, o->inputs[TC_IN_W]);
    const bool has_room =
        f.channels * f.taps <= tc_most_integer_depth(o->inputs[TC_IN_W]->type) / 2;
    const float steps = rintf(bias / step);
    const bool is_whole = fabsf(steps) <= MOST_STEPS && steps * step == bias;
    return is_whole && has_room && !tc_operand(o, TC_IN_X_SCALE) ? (int32_t)steps : 0;
}

static tc_status prepare_vectors(tc_setup *setup, float unit, tc_requantizer *r) {
    const tc_operands *o = &setup->operands;
    const tc_tensor *scales = tc_operand(o, TC_IN_SCALE), *biases = tc_operand(o, TC_IN_BIAS);
    const size_t channels = (size_t)tc_shape_last(&o->outputs[0]->shape);
    float *scale, *bias;
    int32_t *whole;
    TC_NEW(scale, setup->pool, channels + 2 * TC_LANES);
    TC_NEW(bias, setup->pool, channels + 2 * TC_LANES);
    TC_NEW(whole, setup->pool, channels + TC_LANES);
    for (size_t c = 0; scales && c < channels; c++) {
        const float step = ((const float *)scales->data)[c],
                    shift = biases ? ((const float *)biases->data)[c] : 0;
        scale[c] = step / unit;
        whole[c] = whole_steps(o, shift, step);
        bias[c] = whole[c] ? 0 : shift / unit;
    }
    r->scale = scale, r->bias = bias, r->whole_bias = whole;
    return TERCEL_OK;
}

static float bound(float x, float low, float high) {
    return fminf(fmaxf(x, low), high);
}

static tc_status prepare_table(tc_setup *setup, tc_requantizer *r) {
    const tc_tensor *given = tc_operand(&setup->operands, TC_IN_TABLE_OF_LEVELS);
    if (!given) return TERCEL_OK;
    tc_byte_table *table;
    TC_NEW(table, setup->pool, 1);
    for (int i = 0; i < TC_LEVEL_COUNT; i++)
        table->entries[i] = ((const uint8_t *)given->data)[i ^ tc_sign_flip(given->type)];
    tc_find_differences(table);
    r->table = table;
    r->permutes_bytes = tc_permutes_bytes(setup->queue->device);
    return TERCEL_OK;
}

tc_status tc_prepare_requantizer(tc_setup *setup, tc_requantizer *r) {
    const tc_integer_conv_params *p = setup->operands.params;
    const tc_activation f = p->conv.epilogue.activation;
    const bool adds = tc_operand(&setup->operands, TC_IN_RESIDUAL),
               to_levels = tc_is_level_type(p->y.type);
    const bool comes_last = !(adds && p->conv.epilogue.residual_last);
    const bool clamps = f.code == TC_CLAMP && to_levels && comes_last;
    const bool leaks = f.code == TC_LEAKY_RELU && comes_last;
    const bool activates = f.code != TC_COPY && !clamps && !leaks;
    const float unit = activates ? 1 : p->y.scale;
    const float below = tc_steps_below(p->y), above = tc_steps_above(p->y);
    const int addition = p->residual.type == TERCEL_FLOAT32 ? ADDS_FLOATS : ADDS_LEVELS;
    *r = (tc_requantizer){.form = (p->round.type ? ROUNDS : 0) | (adds ? addition : 0) |
                                  (leaks ? LEAKS : 0) | (to_levels ? TO_LEVELS : 0) |
                                  (activates ? ACTIVATES : 0),
                          .round_low = tc_steps_below(p->round),
                          .round_high = tc_steps_above(p->round),
                          .round_scale = p->round.scale / unit,
                          .residual_scale = p->residual.scale / unit,
                          .slope = f.alpha,
                          .low = clamps ? bound(f.alpha / unit, below, above) : below,
                          .high = clamps ? bound(f.beta / unit, below, above) : above,
                          .residual_flip = tc_sign_flip(p->residual.type),
                          .residual_zero = p->residual.zero + tc_sign_flip(p->residual.type)};
    if (p->y.type != TERCEL_INT32) r->form |= SCALES;
    TC_TRY(prepare_vectors(setup, p->round.type ? p->round.scale : unit, r));
    TC_TRY(prepare_table(setup, r));
    const tc_filter_table totals = {.count = tc_shape_last(&setup->operands.outputs[0]->shape) +
                                             TC_LANES,
                                    .fill = total_filters};
    return tc_derive_from_filters(setup, totals, &r->totals);
}

/* Where a tile's first element lies in the output and in the residual. */
typedef struct place {
    uint8_t *y;
    const uint8_t *residual;
    int64_t y_pitch, residual_pitch; /* in bytes */
    float x_scale;
} place;

/* ---- Real numbers ---------------------------------------------------------------------------- */

TC_INLINE void finish_column(int form, const tc_requantizer *r, const tc_sum_tile *t, place at,
                             int64_t column, int64_t lanes) {
    const tc_vec scale = tc_load(r->scale + t->channel + column) * at.x_scale,
                 bias = tc_load(r->bias + t->channel + column);
    for (int64_t row = 0; row < t->rows; row++) {
        float *sums = (float *)t->sums + row * tc_sum_pitch(t->columns) + column;
        const uint8_t *residual = at.residual + row * at.residual_pitch;
        tc_vec v = tc_load(sums);
        if (form & SCALES) v = tc_fma(tc_to_floats((tc_ivec)v), scale, bias);
        if (form & ROUNDS)
            v = (tc_clamp(v, r->round_low, r->round_high) + TC_ROUNDER - TC_ROUNDER) *
                r->round_scale;
        if (form & ADDS_LEVELS) {
            const tc_ivec levels = tc_load_levels(residual + column, lanes);
            v = tc_fma(tc_to_floats((levels ^ r->residual_flip) - r->residual_zero),
                       tc_splat(r->residual_scale), v);
        }
        if (form & ADDS_FLOATS)
            v = tc_fma(tc_load_some((const float *)residual + column, lanes),
                       tc_splat(r->residual_scale), v);
        if (form & LEAKS) v = tc_select(v < 0, v * r->slope, v);
        if (form & TO_OUTPUT)
            tc_store_some((float *)(at.y + row * at.y_pitch) + column, v, lanes);
        else
            tc_store(sums, v);
    }
}

/* On copies, since the compiler must assume that a store changes anything else. */
TC_INLINE void finish_tile(int form, tc_requantizer r, tc_sum_tile t, place at) {
    int64_t column = 0;
    for (; column + TC_LANES <= t.columns; column += TC_LANES)
        finish_column(form, &r, &t, at, column, TC_LANES);
    if (column < t.columns) finish_column(form, &r, &t, at, column, t.columns - column);
}

static void pass(int form, const tc_requantizer *r, const tc_sum_tile *t, const place *at) {
#define CASE(form)                                                                                 \
    case form: finish_tile(form, *r, *t, *at); break
    switch (form) {
        CASE(SCALES);
        CASE(SCALES | ROUNDS);
        CASE(SCALES | ADDS_LEVELS);
        CASE(SCALES | ROUNDS | ADDS_LEVELS);
        CASE(SCALES | LEAKS);
        CASE(SCALES | TO_OUTPUT);
        CASE(SCALES | ADDS_FLOATS | TO_OUTPUT);
        CASE(ADDS_LEVELS);
        CASE(ADDS_FLOATS | TO_OUTPUT);
        CASE(TO_OUTPUT);
    default: finish_tile(form, *r, *t, *at);
    }
#undef CASE
}

/* ---- Levels ---------------------------------------------------------------------------------- */

/* What turns each of four vectors in a row into steps of the output. */
typedef struct packer {
    tc_vec scale[PACKED], bias[PACKED];
    tc_vec low, high;
    int16_t zero;
    uint8_t flip;
} packer;

TC_INLINE void store_row(uint8_t *y, const uint8_t *levels, int64_t columns, int64_t pitch) {
    if (columns == pitch) {
        memcpy(y, levels, (size_t)pitch);
        return;
    }
#if defined(__AVX512F__)
    const __mmask64 some = (UINT64_C(1) << columns) - 1;
    _mm512_mask_storeu_epi8(y, some, _mm512_maskz_loadu_epi8(some, levels));
#else
    memcpy(y, levels, (size_t)columns);
#endif
}

TC_INLINE void pack_rows(bool from_sums, int64_t pitch, const tc_requantizer *r, packer p,
                         tc_sum_tile t, place at) {
    const tc_byte_table *table = r->table;
    const bool permutes = r->permutes_bytes;
    const int rows = (int)(TC_VECTOR_BYTES / pitch);
    for (; t.rows > 0; t.rows -= rows, t.sums += PACKED * TC_LANES, at.y += rows * at.y_pitch) {
        tc_vec steps[PACKED];
        TC_FOR (v, PACKED) {
            const tc_ivec sums = tc_load_integers(t.sums + v * TC_LANES);
            const tc_vec real =
                tc_fma(from_sums ? tc_to_floats(sums) : (tc_vec)sums, p.scale[v], p.bias[v]);
            steps[v] = tc_min(tc_max(real, p.low), p.high);
        }
        tc_bytes_vec levels = tc_pack_levels(steps, p.zero);
        levels = table ? tc_look_up(permutes, table, levels) : levels ^ p.flip;
        TC_FOR (i, rows)
            if (i < t.rows)
                store_row(at.y + i * at.y_pitch, (const uint8_t *)&levels + i * pitch, t.columns,
                          pitch);
    }
}

/* The tile holds sums, or real numbers that `factor` turns into steps. */
TC_INLINE void pack_tile(bool from_sums, float factor, const tc_requantizer *r, tc_levels y,
                         const tc_sum_tile *t, const place *at) {
    const int64_t pitch = tc_sum_pitch(t->columns);
    packer p = {.low = tc_splat(r->low),
                .high = tc_splat(r->high),
                .zero = (int16_t)(y.zero + tc_sign_flip(y.type)),
                .flip = tc_sign_flip(y.type)};
    TC_FOR (v, PACKED) {
        const int64_t channel = t->channel + (v * TC_LANES & (pitch - 1));
        p.scale[v] = from_sums ? tc_load(r->scale + channel) * factor : tc_splat(factor);
        p.bias[v] = from_sums ? tc_load(r->bias + channel) : tc_splat(0);
    }
    if (pitch == TC_LANES)
        pack_rows(from_sums, TC_LANES, r, p, *t, *at);
    else if (pitch == 2 * TC_LANES)
        pack_rows(from_sums, 2 * TC_LANES, r, p, *t, *at);
    else
        pack_rows(from_sums, 4 * TC_LANES, r, p, *t, *at);
}

/* ---- A tile ---------------------------------------------------------------------------------- */

static place place_of(const tc_requantizer *r, const tc_operands *o, const tc_sum_tile *t) {
    const tc_tensor *y = o->outputs[0], *residual = tc_operand(o, TC_IN_RESIDUAL),
                    *x_scale = tc_operand(o, TC_IN_X_SCALE);
    const int64_t size = r->form & TO_LEVELS ? 1 : sizeof(float),
                  residual_size = r->form & ADDS_LEVELS ? 1 : sizeof(float);
    place at = {.y = (uint8_t *)y->data + (t->pixel * tc_pitch(y) + t->channel) * size,
                .residual = y->data /* unless there is one */,
                .y_pitch = tc_pitch(y) * size,
                .x_scale = x_scale ? *(const float *)x_scale->data : 1};
    if (residual) {
        at.residual_pitch = tc_pitch(residual) * residual_size;
        at.residual = (const uint8_t *)residual->data + t->pixel * at.residual_pitch +
                      t->channel * residual_size;
    }
    return at;
}

void tc_finish_sums(const tc_requantizer *r, const tc_operands *o, const tc_sum_tile *t) {
    const tc_integer_conv_params *p = o->params;
    const place at = place_of(r, o, t);
    if (r->form == (SCALES | TO_LEVELS)) {
        pack_tile(true, at.x_scale, r, p->y, t, &at);
        return;
    }
    int rest = (r->form & ~(TO_LEVELS | ACTIVATES)) | (r->form & TO_LEVELS ? 0 : TO_OUTPUT);
    if (r->form & ACTIVATES) {
        const int later = TO_OUTPUT | (p->conv.epilogue.residual_last ? ADDS : 0);
        pass(rest & ~later, r, t, &at);
        tc_apply_unary(p->conv.epilogue.activation, (float *)t->sums, (float *)t->sums,
                       t->rows * tc_sum_pitch(t->columns));
        rest &= later;
    }
    if (rest) pass(rest, r, t, &at);
    if (r->form & TO_LEVELS)
        pack_tile(false, r->form & ACTIVATES ? 1 / p->y.scale : 1, r, p->y, t, &at);
}
