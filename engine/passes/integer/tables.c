/* A layer's levels take only 256 values. So whatever is computed from them alone, element by
 * element, is a table: a quantized SiLU is one lookup, with the roundings inside it included. */
#include "engine/passes/integer/integer.h"

enum { MOST_TERMS = 12 };

typedef struct term {
    const tc_value *value;
    float numbers[TC_LEVEL_COUNT]; /* for each byte that the layer may give */
} term;

typedef struct tabulation {
    term terms[MOST_TERMS];
    size_t count;
    const tc_value *source;
    tc_integer_layer layer; /* that makes it, and gives levels */
} tabulation;

static float level_of_byte(tercel_type type, uint8_t byte) {
    return type == TERCEL_INT8 ? (float)(int8_t)byte : (float)byte;
}

static float quantized(tc_levels levels, float x) {
    if (isnan(x)) return (float)levels.nan;
    const float steps = rintf(x / levels.scale);
    return fminf(fmaxf(steps, tc_steps_below(levels)), tc_steps_above(levels)) + (float)levels.zero;
}

static float dequantized(tc_levels levels, float level) {
    return (level - (float)levels.zero) * levels.scale;
}

static float applied(tc_activation f, float a, float b) {
    return (float)tc_apply_opcode(f.code, a, b, f.alpha, f.beta);
}

/* A layer that has already taken in a rounding and an activation gives them back. */
static bool tabulate_layer(tabulation *t, term *result) {
    tc_integer_layer *l = &t->layer;
    if (t->source || !tc_match_integer_layer(result->value, l)) return false;
    const bool has_levels = tc_is_level_type(l->params.y.type);
    const tc_activation f = l->params.conv.epilogue.activation;
    if (!has_levels) {
        if (!l->params.round.type || l->inputs[TC_IN_RESIDUAL]) return false;
        l->params.y = l->params.round;
        l->params.round = (tc_levels){0};
        l->params.conv.epilogue = (tc_epilogue){0};
    }
    const tc_value *table = l->inputs[TC_IN_TABLE_OF_LEVELS];
    for (int i = 0; i < TC_LEVEL_COUNT; i++) {
        const float level = table ? (float)tc_real_at(&table->tensor, i)
                                  : level_of_byte(l->params.y.type, (uint8_t)i);
        result->numbers[i] = has_levels ? level : applied(f, dequantized(l->params.y, level), 0);
    }
    t->source = result->value;
    return true;
}

static const float *tabulate(tabulation *t, const tc_value *value);

static bool tabulate_operation(tabulation *t, const tc_operation *o, float *numbers) {
    const float *a = tabulate(t, o->a), *b = a && o->b ? tabulate(t, o->b) : a;
    for (int i = 0; b && i < TC_LEVEL_COUNT; i++) numbers[i] = applied(o->f, a[i], b[i]);
    return b != NULL;
}

static bool tabulate_conversion(tabulation *t, const tc_node *node, float *numbers) {
    const tc_levels levels = *(const tc_levels *)node->params;
    const float *x = tabulate(t, node->inputs[0]);
    for (int i = 0; x && i < TC_LEVEL_COUNT; i++)
        numbers[i] = (tc_node_is(node, TC_PRIM_Quantize) ? quantized : dequantized)(levels, x[i]);
    return x != NULL;
}

static bool fill(tabulation *t, term *result) {
    const tc_value *value = result->value;
    tc_operation operation;
    if (tc_match_scalar(value, result->numbers)) {
        for (int i = 1; i < TC_LEVEL_COUNT; i++) result->numbers[i] = result->numbers[0];
        return true;
    }
    if (tc_match_operation(value, &operation))
        return tabulate_operation(t, &operation, result->numbers);
    if (TC_NODE_IS_ANY(value->producer, TC_PRIM_Quantize, TC_PRIM_Dequantize))
        return tabulate_conversion(t, value->producer, result->numbers);
    return tabulate_layer(t, result);
}

static const term *find_term(const tabulation *t, const tc_value *value) {
    for (size_t i = 0; i < t->count; i++)
        if (t->terms[i].value == value) return &t->terms[i];
    return NULL;
}

/* NULL unless the value depends on nothing but one layer's levels. */
static const float *tabulate(tabulation *t, const tc_value *value) {
    const term *known = find_term(t, value);
    if (known || t->count == MOST_TERMS) return known ? known->numbers : NULL;
    term *result = &t->terms[t->count++];
    result->value = value;
    return fill(t, result) ? result->numbers : NULL;
}

/* Otherwise the layer would have to run twice. The first term is the result. */
static bool is_self_contained(const tabulation *t) {
    for (size_t i = 1; i < t->count; i++) {
        if (t->terms[i].value->constant) continue;
        TC_FOR_USES (use, t->terms[i].value)
            if (use->node->output_count != 1 || !find_term(t, use->node->outputs[0])) return false;
    }
    return t->terms[0].value->use_count == 1;
}

tc_value *tc_absorb_table(tc_builder *b, const tc_value *x, tc_levels levels) {
    tabulation t = {.count = 0};
    const float *numbers = tabulate(&t, x);
    if (!numbers || !t.source || !is_self_contained(&t)) return NULL;
    /* The layer's levels take the table's type, which flips their highest bit if it is another. */
    const int flip = t.layer.params.y.type == levels.type ? 0 : TC_LEVEL_COUNT / 2;
    t.layer.params.y = tc_levels_as(t.layer.params.y, levels.type);
    tc_value *table = tc_emit_constant(b, levels.type, TC_SHAPE(TC_LEVEL_COUNT), NULL);
    for (int i = 0; b->status == TERCEL_OK && i < TC_LEVEL_COUNT; i++)
        tc_set_real(&table->tensor, i ^ flip, quantized(levels, numbers[i]));
    t.layer.inputs[TC_IN_TABLE_OF_LEVELS] = table;
    return tc_emit_integer_layer(b, &t.layer, x);
}
