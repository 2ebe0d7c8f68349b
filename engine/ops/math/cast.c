/* Cast, CastLike and BitCast, between numbers of every width and text. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/params.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tc_status parse_rounding(tc_parse *p, void *params) {
    tc_cast_params *cast = params;
    cast->overflows = !tc_attribute_flag(p, "saturate", true);
    cast->rounding = (tc_power_rounding)tc_attribute_choice(p, "round_mode",
                                                            TC_CHOICES("up", "down", "nearest"));
    return TERCEL_OK;
}

/* Until opset 6, the type was given by its name. */
static tercel_type parse_type_name(tc_parse *p) {
    static const char *const names[] = {"FLOAT",  "UINT8",  "INT8",   "UINT16", "INT16",
                                        "INT32",  "INT64",  "STRING", "BOOL",   "FLOAT16",
                                        "DOUBLE", "UINT32", "UINT64", NULL};
    return (tercel_type)(TERCEL_FLOAT32 + tc_attribute_choice(p, "to", names));
}

static tc_status parse_type(tc_parse *p, void *params) {
    tc_require_attribute(p, "to");
    const tc_attribute *to = tc_node_attribute(p->node, "to");
    ((tc_cast_params *)params)->to = to && to->kind == TC_ATTRIBUTE_STRING
                                         ? parse_type_name(p)
                                         : tc_attribute_type(p, "to", TERCEL_UNDEFINED);
    return TERCEL_OK;
}

static tc_status parse_cast(tc_parse *p, void *params) {
    TC_TRY(parse_type(p, params));
    return parse_rounding(p, params);
}

static tc_status infer_cast(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    const tercel_type to = ((const tc_cast_params *)call->params)->to;
    const unsigned classes = x->type == to ? TC_ELEMENTS : TC_SCALARS | TC_STRINGS;
    TC_REQUIRE(tc_type_is(x->type, classes) && tc_type_is(to, classes), "%s cannot be cast to %s",
               tc_type_name(x->type), tc_type_name(to));
    tc_set_output(call, 0, to, x->shape);
    return TERCEL_OK;
}

enum { NUMBER_TEXT_BYTES = 40, DOUBLE_DIGITS = 17 };

/* With the fewest digits that read back as the same value. */
static void format_real(char *text, double value, bool is_double) {
    if (!isfinite(value)) {
        snprintf(text, NUMBER_TEXT_BYTES, "%s", isnan(value) ? "NaN" : value < 0 ? "-INF" : "INF");
        return;
    }
    /* With fewer digits than this, 100 would come out as 1e+02. */
    const double magnitude = fabs(value);
    int digits = magnitude >= 1 && magnitude < 1e16 ? (int)log10(magnitude) + 1 : 1;
    for (; digits <= DOUBLE_DIGITS; digits++) {
        snprintf(text, NUMBER_TEXT_BYTES, "%.*g", digits, value);
        if (is_double ? strtod(text, NULL) == value : strtof(text, NULL) == (float)value) return;
    }
}

static tc_status numbers_to_text(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    tercel_string *strings = call->outputs[0]->data;
    for (int64_t i = 0, count = tc_count(x); i < count; i++) {
        char text[NUMBER_TEXT_BYTES] = "";
        if (tc_type_is(x->type, TC_REALS))
            format_real(text, tc_real_at(x, i), x->type == TERCEL_FLOAT64);
        else if (x->type == TERCEL_UINT64)
            snprintf(text, sizeof text, "%" PRIu64, (uint64_t)tc_integer_at(x, i));
        else
            snprintf(text, sizeof text, "%" PRId64, tc_integer_at(x, i));
        strings[i].size = strlen(text);
        TC_TRY_MEMORY(strings[i].data = tc_pool_text(call->payload, text, strings[i].size));
    }
    return TERCEL_OK;
}

static double round_to_power_of_two(double value, tc_power_rounding rounding) {
    if (!isfinite(value) || value == 0) return value;
    int exponent;
    const double fraction = frexp(fabs(value), &exponent); /* from 0.5 to just under 1 */
    const bool up = rounding == TC_POWER_ROUND_UP
                        ? fraction > 0.5
                        : rounding == TC_POWER_ROUND_NEAREST && fraction >= 0.75;
    return ldexp(up ? 1 : 0.5, exponent);
}

static bool is_narrow_integer(tercel_type type) {
    return tc_type_is(type, TC_INTEGERS) && tc_type_bits(type) < 8;
}

/* ONNX leaves a float that is out of range open. Its tests expect 0 of the narrow integers. */
static double zero_if_out_of_range(tercel_type type, double value) {
    const double count = 1 << tc_type_bits(type),
                 least = tc_type_is(type, TC_SIGNED) ? -count / 2 : 0;
    return value > least - 1 && value < least + count ? value : 0;
}

static void store_number(const tc_cast_params *cast, const tc_tensor *y, int64_t i, double value) {
    if (y->type == TERCEL_FLOAT8E8M0) value = round_to_power_of_two(value, cast->rounding);
    if (is_narrow_integer(y->type)) value = zero_if_out_of_range(y->type, value);
    if (tc_type_is(y->type, TC_MINIFLOATS))
        ((uint8_t *)y->data)[i] = (uint8_t)tc_narrow_float_encode(y->type, value, !cast->overflows);
    else
        tc_set_real(y, i, value);
}

static tc_status text_to_numbers(const tc_call *call) {
    const tercel_string *strings = call->inputs[0]->data;
    const tc_tensor *y = call->outputs[0];
    for (int64_t i = 0, count = tc_count(y); i < count; i++) {
        char *text = tc_pool_text(call->scratch, strings[i].data, strings[i].size), *end,
             *integer_end;
        TC_TRY_MEMORY(text);
        const double real = strtod(text, &end);
        const int64_t integer = y->type == TERCEL_UINT64 ? (int64_t)strtoull(text, &integer_end, 10)
                                                         : strtoll(text, &integer_end, 10);
        if (integer_end == end && tc_type_is(y->type, TC_INTEGERS))
            tc_set_integer(y, i, integer);
        else
            store_number(call->params, y, i, real);
        while (end != text && isspace((unsigned char)*end)) end++;
        TC_REQUIRE(end != text && end == text + strings[i].size,
                   "element %" PRId64 " is '%.40s', which is not a number", i, text);
    }
    return TERCEL_OK;
}

/* The host program's locale may use a decimal comma, and models never do. */
static tc_status convert_text(const tc_call *call) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return TC_FAIL(TERCEL_ERROR_MEMORY, "out of memory for the C locale");
    const locale_t theirs = uselocale(plain);
    const tc_status status =
        call->inputs[0]->type == TERCEL_STRING ? text_to_numbers(call) : numbers_to_text(call);
    uselocale(theirs);
    freelocale(plain);
    return status;
}

static tc_status run_cast(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t count = tc_count(x);
    if ((x->type == TERCEL_STRING) != (y->type == TERCEL_STRING)) return convert_text(call);
    if ((x->type != y->type && tc_type_is(y->type, TC_MINIFLOATS)) ||
        (tc_type_is(x->type, TC_REALS) && is_narrow_integer(y->type)))
        for (int64_t i = 0; i < count; i++) store_number(call->params, y, i, tc_real_at(x, i));
    else
        tc_convert(x->type, x->data, y->type, y->data, count);
    return TERCEL_OK;
}

static tc_status expand_cast(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    const tercel_type from = x->tensor.type, to = ((const tc_cast_params *)site->params)->to;
    if (from == to)
        site->outputs[0] = x;
    else if (to == TERCEL_FLOAT32 && (from == TERCEL_UINT8 || from == TERCEL_INT8))
        site->outputs[0] = tc_emit_unary(b, TC_COPY, x);
    return TERCEL_OK;
}

static tc_status expand_cast_like(tc_builder *b, const tc_site *site) {
    tc_cast_params cast = *(const tc_cast_params *)site->params;
    cast.to = site->inputs[1]->tensor.type;
    site->outputs[0] = TC_EMIT(b, TC_ONNX_Cast, &cast, site->inputs[0]);
    return TERCEL_OK;
}

static tc_status infer_bit_cast(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    const tercel_type to = ((const tc_cast_params *)call->params)->to;
    const unsigned classes = TC_SCALARS | TC_COMPLEX;
    TC_REQUIRE(tc_type_is(x->type, classes) && tc_type_is(to, classes) &&
                   tc_type_bits(x->type) == tc_type_bits(to),
               "the bits of %s cannot be read as %s", tc_type_name(x->type), tc_type_name(to));
    tc_set_output(call, 0, to, x->shape);
    return TERCEL_OK;
}

static tc_status run_bit_cast(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    if (y->type == TERCEL_BOOL) /* which must hold 0 or 1 */
        tc_convert(TERCEL_UINT8, x->data, TERCEL_BOOL, y->data, tc_count(x));
    else
        memmove(y->data, x->data, tc_bytes(x));
    return TERCEL_OK;
}

#define CAST(name, opset, input_count, ...)                                                        \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {input_count, input_count},                \
                .outputs = {1, 1}, .params_size = sizeof(tc_cast_params), __VA_ARGS__)

CAST(Cast, 1, 1, .parse = parse_cast, .infer = infer_cast, .run = run_cast, .expand = expand_cast);
CAST(CastLike, 15, 2, .parse = parse_rounding, .expand = expand_cast_like);
CAST(BitCast, 26, 1, .parse = parse_type, .infer = infer_bit_cast, .run = run_bit_cast);
