/* Requantization, of sums that are still in the first-level cache. The usual epilogues take one
 * pass in the output's own units. Any other activation runs on real numbers, between two. */
#include "engine/cpu/kernels/integer/finish.h"

#include "engine/cpu/kernels/integer/filters.h"
#include "engine/cpu/kernels/opcodes.h"

/* A form is the steps that a pass takes. */
enum {
    SCALES = 1,
    ROUNDS = 2,
    ADDS = 4,
    LEAKS = 8,
    TO_LEVELS = 16,
    TO_OUTPUT = 32,
    ACTIVATES = 64
};

static void total_filters(const void *argument TC_UNUSED, const tc_filters *filters,
                          int32_t *totals) {
    tc_total_filters(filters, totals);
}

static tc_status divide_vector(tc_setup *setup, size_t input, float divisor, const float **result) {
    const tc_tensor *vector = tc_operand(&setup->operands, input);
    const int64_t channels = tc_shape_last(&setup->operands.outputs[0]->shape);
    float *quotients;
    TC_NEW(quotients, setup->pool, (size_t)channels + TC_LANES);
    for (int64_t c = 0; vector && c < channels; c++)
        quotients[c] = ((const float *)vector->data)[c] / divisor;
    *result = quotients;
    return TERCEL_OK;
}

static float bound(float x, float low, float high) {
    return fminf(fmaxf(x, low), high);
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
    *r = (tc_requantizer){.form = (p->round.type ? ROUNDS : 0) | (adds ? ADDS : 0) |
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
    TC_TRY(divide_vector(setup, TC_IN_SCALE, p->round.type ? p->round.scale : unit, &r->scale));
    TC_TRY(divide_vector(setup, TC_IN_BIAS, p->round.type ? p->round.scale : unit, &r->bias));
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
    int32_t y_zero;
    float y_factor; /* after an activation */
} place;

TC_INLINE void finish_column(int form, const tc_requantizer *r, const tc_sum_tile *t, place at,
                             int64_t column, int64_t lanes) {
    const tc_vec scale = tc_load(r->scale + t->channel + column),
                 bias = tc_load(r->bias + t->channel + column);
    for (int64_t row = 0; row < t->rows; row++) {
        float *sums = (float *)t->sums + row * tc_round_up(t->columns, TC_LANES) + column;
        tc_vec v = tc_load(sums);
        if (form & SCALES) v = tc_fma(tc_to_floats((tc_ivec)v), scale, bias);
        if (form & ROUNDS)
            v = (tc_clamp(v, r->round_low, r->round_high) + TC_ROUNDER - TC_ROUNDER) *
                r->round_scale;
        if (form & ADDS) {
            const tc_ivec levels =
                tc_load_levels(at.residual + row * at.residual_pitch + column, lanes);
            v = tc_fma(tc_to_floats((levels ^ r->residual_flip) - r->residual_zero),
                       tc_splat(r->residual_scale), v);
        }
        if (form & LEAKS) v = tc_select(v < 0, v * r->slope, v);
        if ((form & TO_LEVELS) && !(form & SCALES)) v *= at.y_factor;
        if (form & TO_LEVELS)
            tc_store_levels(at.y + row * at.y_pitch + column,
                            tc_to_levels(v, r->low, r->high, at.y_zero), lanes);
        else if (form & TO_OUTPUT)
            tc_store_some((float *)(at.y + row * at.y_pitch) + column, v, lanes);
        else
            tc_store(sums, v);
    }
}

/* On copies, since the compiler must assume that a store of bytes changes anything else. */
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
        CASE(SCALES | TO_LEVELS);
        CASE(SCALES | ADDS | TO_LEVELS);
        CASE(SCALES | ROUNDS | ADDS | TO_LEVELS);
        CASE(SCALES | LEAKS | TO_LEVELS);
        CASE(SCALES | ROUNDS | LEAKS | TO_LEVELS);
        CASE(SCALES | ROUNDS | TO_LEVELS);
        CASE(SCALES | TO_OUTPUT);
        CASE(SCALES);
        CASE(TO_LEVELS);
    default: finish_tile(form, *r, *t, *at);
    }
#undef CASE
}

void tc_finish_sums(const tc_requantizer *r, const tc_operands *o, const tc_sum_tile *t) {
    const tc_integer_conv_params *p = o->params;
    const tc_tensor *y = o->outputs[0], *residual = tc_operand(o, TC_IN_RESIDUAL);
    const int64_t size = r->form & TO_LEVELS ? 1 : sizeof(float);
    place at = {(uint8_t *)y->data + (t->pixel * tc_pitch(y) + t->channel) * size,
                y->data /* unless there is a residual */, .y_pitch = tc_pitch(y) * size,
                .y_zero = p->y.zero};
    if (residual) {
        at.residual_pitch = tc_pitch(residual);
        at.residual = (const uint8_t *)residual->data + t->pixel * at.residual_pitch + t->channel;
    }
    const int output = r->form & TO_LEVELS ? TO_LEVELS : TO_OUTPUT;
    if (!(r->form & ACTIVATES)) {
        pass(r->form | output, r, t, &at);
        return;
    }
    const int last = output | (p->conv.epilogue.residual_last ? r->form & ADDS : 0);
    pass(r->form & ~(last | ACTIVATES), r, t, &at);
    tc_apply_unary(p->conv.epilogue.activation, (float *)t->sums, (float *)t->sums,
                   t->rows * tc_round_up(t->columns, TC_LANES));
    at.y_factor = 1 / p->y.scale;
    pass(last, r, t, &at);
}
